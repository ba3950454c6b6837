#!/usr/bin/env bats
# The archive, unpacked somewhere awkward on a machine without LTTng.
# shellcheck disable=SC2016  # inner shells expand the quoted text
load ../lib/common
load ../lib/launcher

# Outside bats' own folder, which other users cannot enter.
setup_file() {
    SHARED=$(mktemp -d)
    export SHARED BUNDLE="$SHARED/a b:c/cutrace"
    chmod 755 "$SHARED"
    mkdir -m 755 "${BUNDLE%/*}"
    version=$("$CUTRACE" --version)
    tar -C "${BUNDLE%/*}" -xf "$BUILD/${version/ /-}-x86_64.tar.xz"

    install -m 755 "$BUILD/fake/libcuda.so.1" "$SHARED"
    cc -x c - -x none -o "$SHARED/app" "$SHARED/libcuda.so.1" -Wl,-rpath,"$SHARED" -g <<'END'
int cuInit(unsigned), cuDevicePrimaryCtxRetain(void **, int), cuCtxSetCurrent(void *);
int cuMemFree_v2(unsigned long long);
int main(void)
{
    void *context;
    cuInit(0);
    cuDevicePrimaryCtxRetain(&context, 0);
    cuCtxSetCurrent(context);
    return cuMemFree_v2(8) ? 3 : 0;
}
END
    chmod 755 "$SHARED/app"
}

teardown_file() {
    find "/dev/shm/cutrace-links-$EUID" -lname "$SHARED/*" -delete || true
    rm -rf "$SHARED"
}

setup() {
    cd "$(mktemp -d "$SHARED/work.XXXXXX")" || return
    chmod 777 .
}

# Runs a command in a mount namespace where the system's LTTng and Babeltrace are unusable.
without_system_tracing() {
    unshare --mount bash -ec '
        shopt -s nullglob
        lib=$(pkg-config --variable=libdir lttng-ctl)
        for file in /usr/bin/lttng* "$lib"/lib{lttng,babeltrace,urcu,unwind,glib-2,xml2,jansson,dw}*; do
            [[ -L $file || ! -f $file ]] || mount --bind /dev/null "$file"
        done
        for folder in "$lib"/{lttng,babeltrace2} /usr/share/xml/lttng /dev/shm; do
            mount -t tmpfs none "$folder"
        done
        exec "$@"' bash "$@"
}

diagnoses() {
    run -3 "$@" "$BUNDLE/bin/cutrace" -o t --json r.json -- "$SHARED/app"
    [[ ${lines[-1]} == "trace: t" ]]
    jq -e '.complete and .findings[0].id == "api-error"' r.json
}

@test "it works for the user who unpacked it" {
    diagnoses env
}

@test "a missing part is named" {
    cp -a "$BUNDLE" copy
    for part in lttng/session.xsd lttng/lttng-consumerd lttng/lttng-sessiond libcutrace-daemon.so; do
        rm "copy/lib/cutrace/$part"
        run -0 copy/bin/cutrace -- true
        [[ $output == *"installation is incomplete: $PWD/copy/lib/cutrace/$part"* ]]
    done
}

@test "a process that outlives the run can still start programs" {
    mkfifo go out
    "$BUNDLE/bin/cutrace" -- sh -c '(read -r _ <go; /bin/echo hi >out 2>&1) &' >log 2>&1 3>&-
    echo >go
    [[ $(timeout 20 cat out) == hi ]]
}

@test "a folder for links that others may change is not used" {
    require_mount_namespace
    run -0 unshare --mount sh -ec 'mount -t tmpfs none /dev/shm
        mkdir -m 777 "/dev/shm/cutrace-links-$(id -u)"
        exec "$0" -- printenv LD_PRELOAD' "$BUNDLE/bin/cutrace"
    [[ $output == /dev/shm/cutrace.*/lib/*/libcutrace-preload.so ]]
}

@test "it works for an ordinary user with no LTTng installed" {
    require_mount_namespace
    diagnoses without_system_tracing setpriv --reuid 54321 --regid 54321 --clear-groups env -i
    [[ $(stat -c %u t) == 54321 ]]
}

@test "it works for root below a folder that only root may enter" {
    require_mount_namespace
    diagnoses without_system_tracing bash -c 'chmod 700 "$SHARED"; "$@"; s=$?; chmod 755 "$SHARED"; exit $s' bash
}

@test "the user's LD_LIBRARY_PATH does not replace its libraries" {
    mkdir broken
    for library in "$BUNDLE"/lib/cutrace/runtime/lib{glib,xml2,lttng,lzma,babeltrace}*; do
        echo broken >"broken/${library##*/}"
    done
    diagnoses env LD_LIBRARY_PATH="$PWD/broken"
}

@test "the traced program gets no search path, and no library under a public name" {
    use_fake_driver
    "$BUNDLE/bin/cutrace" -- "$PYTHON" -c 'import ctypes, os
ctypes.CDLL("libcuda.so.1").cuInit(0)
print(os.environ["LD_LIBRARY_PATH"], open("/proc/self/maps").read(), sep="\n")' >seen
    [[ $(head -n 1 seen) == "$LD_LIBRARY_PATH" ]]
    run -1 grep -E 'liblttng|libunwind' seen
    mapfile -t loaded < <(grep -o "$BUNDLE/.*" seen | sort -u)
    [[ ${loaded[*]} == *lttng-ust.so* ]]
    for library in "${loaded[@]}"; do
        name=$(patchelf --print-soname "$library" 2>/dev/null || true)
        [[ $name != lib* || $name == libcutrace-* ]]
    done
}

@test "it has the licences, and no part of glibc" {
    for package in lttng-tools lttng-ust babeltrace2 glib; do
        grep -q "^[a-z]*$package" "$BUNDLE/share/sources.txt"
    done
    while read -r package _; do
        [[ $(find "$BUNDLE/share/licenses/$package" -name recipe -prune -o -type f -size +0 -print) ]]
    done <"$BUNDLE/share/sources.txt"
    [[ -s $BUNDLE/share/licenses/common-licenses/LGPL-2.1 ]]
    [[ -z $(find "$BUNDLE" -name 'libc.so*' -o -name 'libm.so*' -o -name 'ld-linux*') ]]
}

@test "it has the manual, the completion and a relay that runs" {
    [[ -s $BUNDLE/share/man/man1/cutrace.1 && -s $BUNDLE/share/doc/cutrace/docs/use.md ]]
    [[ -s $BUNDLE/share/bash-completion/completions/cutrace ]]
    run -0 "$BUNDLE/lib/cutrace/lttng/lttng-relayd" --version
    [[ $output == 2.* ]]
}
