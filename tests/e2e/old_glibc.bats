#!/usr/bin/env bats
# The bundle and the wheel, in a root that has glibc 2.28, libgcc_s and nothing else.
# shellcheck disable=SC2016,SC2154  # inner shells expand the quoted text; bats sets $output
load ../lib/common
load ../lib/wheel

TOOLS=$BUILD/deps/portable/compiler
# shellcheck disable=SC2034  # for diagnoses_example
PROGRAMS=/build

setup_file() {
    [[ $WHEEL == *manylinux_2_28* ]] || skip "needs the build for glibc 2.28"
    require_mount_namespace
    export OLD=$BATS_FILE_TMPDIR/root
    mkdir -p "$OLD"/{build,dev,proc,sys,work,tmp,usr/bin}
    chmod -R a+rX "$OLD"
    cp -a "$TOOLS"/*/sysroot/lib64 "$OLD"
    cp -L "$TOOLS/lib/libgcc_s.so.1" "$OLD/lib64"
    cp "$TOOLS"/*/sysroot/usr/bin/getconf "$OLD/usr/bin"
    cp -a "$BUILD"/portable/{fake,demo,programs} "$OLD/build"
    tar -C "$OLD" -xf "$BUILD"/cutrace-*-"$(uname -m)".tar.xz
    pip_into "$OLD/venv" --no-index "$WHEEL"
}

setup() {
    cd "$BATS_TEST_TMPDIR" || return
    chmod 777 .
}

old_cc() {
    "$TOOLS/bin/$(uname -m)-conda-linux-gnu-gcc" -D_GNU_SOURCE "$@"
}

# Runs a command there, in this test's folder, as the user $AS or an ordinary one.
in_old_root() {
    unshare --mount sh -ec 'mount --bind . "$OLD/work"
        mount --rbind /proc "$OLD/proc"
        mount --rbind /sys "$OLD/sys"
        mount --rbind /dev "$OLD/dev"
        mount -t tmpfs none "$OLD/dev/shm"
        mount -t tmpfs none "$OLD/tmp"
        exec env -i LD_LIBRARY_PATH=/build/fake PATH=/venv/bin:/build/programs:/usr/bin:/bin \
            unshare --root "$OLD" --wd /work --setuid "$0" --setgid "$0" "$@"' "${AS:-54321}" "$@"
}

@test "the root's glibc is 2.28" {
    run -0 in_old_root getconf GNU_LIBC_VERSION
    [[ $output == "glibc 2.28" ]]
}

@test "the bundle finds a fault" {
    diagnoses_example in_old_root /cutrace/bin/cutrace
}

@test "the wheel finds a fault, for a user and for root" {
    diagnoses_example in_old_root cutrace
    AS=0 diagnoses_example in_old_root cutrace
}

@test "each way of reaching the driver is recorded" {
    for route in dlsym proc-address deepbind deepbind-only; do
        run -1 in_old_root cutrace -- loader $route
        [[ $output == *"error[kernel-fault]: scatter("* ]]
    done
}

@test "errno and dlerror are as without cutrace" {
    for scenario in manners absent reload; do
        run -0 in_old_root cutrace -- loader $scenario
        [[ $output == "done" ]]
    done
    old_cc -x c - -x none "$OLD/build/fake/libcuda.so.1" -ldl -o pending <<'END'
#include <dlfcn.h>
#include <stdio.h>
int cuInit(unsigned);
int main(void)
{
    dlopen("libmissing.so", RTLD_NOW);
    cuInit(0);
    printf("%s, ", dlerror());
    printf("then %p\n", dlerror());
}
END
    run -0 in_old_root cutrace -- ./pending
    [[ $output == "libmissing.so: cannot open"* && $output == "$(in_old_root ./pending)" ]]
}

@test "a load that fails under RTLD_DEEPBIND is seen" {
    old_cc -shared -fPIC -x c - -ldl -o inner.so <<'END'
#include <dlfcn.h>
int bad(void) { return !dlopen("libcurand.so.77", RTLD_NOW) && dlerror(); }
END
    old_cc -x c - -ldl -o outer <<'END'
#include <dlfcn.h>
int main(void) { return ((int (*)(void))dlsym(dlopen("./inner.so", RTLD_NOW | RTLD_DEEPBIND), "bad"))(); }
END
    run -1 in_old_root cutrace -- ./outer
    [[ $output == *"error[library-missing]"*libcurand.so.77* ]]
}

@test "posix_spawn refuses a script without #!, as it does without cutrace" {
    old_cc -x c - -o spawns <<'END'
#include <spawn.h>
#include <stdio.h>
#include <unistd.h>
int main(int argc, char **argv)
{
    pid_t child;
    printf("%d ", posix_spawn(&child, argv[1], NULL, NULL, argv + 1, environ));
    printf("%d\n", posix_spawnp(&child, argv[1], NULL, NULL, argv + 1, environ));
}
END
    echo true | install /dev/stdin script
    run -0 in_old_root cutrace -- ./spawns ./script
    [[ $output == "8 8" ]] # ENOEXEC
}
