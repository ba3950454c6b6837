#!/usr/bin/env bats
# What the launcher sets up for GPU core dumps.
# shellcheck disable=SC2016,SC2154  # inner shells expand the quoted text; bats sets $stderr
load ../lib/common
load ../lib/launcher

# Writes a file where the driver would, from another working folder, and prints the process id.
DUMP='cd /; umask 0; echo dump >"${CUDA_COREDUMP_FILE//%p/$$}"; echo $$'

setup() {
    enter_empty_folder
    use_fake_driver
    unset "${!CUDA_COREDUMP_@}" "${!CUDA_ENABLE_@}"
}

teardown() {
    [[ -z ${shared-} ]] || rm -r "$shared"
}

@test "deep mode asks for a small dump, and is silent on a healthy program" {
    run -0 --separate-stderr "$CUTRACE" --mode deep -- sh -c '"$@" >/dev/null && env' - "${ALLOCATE[@]}" 3
    [[ -z $stderr && -z $(find . "$TMPDIR" -mindepth 1) ]]
    grep ^CUTRACE_OPTIONS=mode=deep, <<<"$output"
    grep -x CUDA_ENABLE_COREDUMP_ON_EXCEPTION=1 <<<"$output"
    grep '^CUDA_COREDUMP_GENERATION_FLAGS=.*skip_global_memory.*skip_constbank_memory' <<<"$output"
    [[ $output != *skip_abort* ]]
}

@test "a driver that may not know the flags is asked for a small dump in the old way" {
    require_mount_namespace
    [[ -d /proc/driver ]] || skip "needs /proc/driver to mount on"
    old_way_with() {
        unshare --mount sh -c 'mount -t tmpfs none /proc/driver && mkdir /proc/driver/nvidia &&
            echo "NVRM version: NVIDIA UNIX x86_64 Kernel Module  $0" >/proc/driver/nvidia/version &&
            exec "$@"' "$1" "$CUTRACE" --mode deep -- sh -c 'echo "$CUDA_ENABLE_LIGHTWEIGHT_COREDUMP"'
    }
    [[ $(old_way_with 535.183.01) == 1 && $(old_way_with 550.54.14) == "" ]]
    [[ -e /sys/module/nvidia || $(old_way_with unreadable) == 1 ]]
}

@test "other modes leave the dump variables alone" {
    CUDA_COREDUMP_FILE=mine run -0 "$CUTRACE" -o t -- env
    [[ $(grep '^CUDA_.*COREDUMP' <<<"$output") == CUDA_COREDUMP_FILE=mine && ! -e t/dumps ]]
}

@test "a dump lands in the trace, for its owner only, whatever the trace is called" {
    for trace in t 'a b/100%p' "$(printf '%0200d/' 1 2 3 4 5 6)t"; do
        run -0 --separate-stderr "$CUTRACE" --mode deep -o "$trace" -- \
            bash -c "((\${#CUDA_COREDUMP_FILE} < 1000)) && { $DUMP; }"
        [[ $(cat "$trace/dumps/$output.core") == dump ]]
        [[ $(stat -c %a "$trace/dumps/$output.core") == 600 ]]
        [[ $(jq -r .mode "$trace/manifest.json") == deep ]]
    done
}

@test "a dump moves with a temporary trace that is kept" {
    run -1 --separate-stderr "$CUTRACE" --mode deep -- bash -c "$DUMP; exec \"\$@\" >/dev/null" - \
        "$BUILD/programs/fault" load
    [[ $(cat cutrace-bash-*/dumps/"$output".core) == dump ]]
}

@test "the user's dump settings are overridden, in one line" {
    CUDA_COREDUMP_GENERATION_FLAGS=skip_abort CUDA_ENABLE_CPU_COREDUMP_ON_EXCEPTION=0 \
        CUDA_ENABLE_COREDUMP_ON_EXCEPTION=1 run -0 --separate-stderr "$CUTRACE" --mode deep -- env
    [[ $output != *skip_abort* && $output != *CPU_COREDUMP* ]]
    [[ $(grep overrides <<<"$stderr") == "cutrace: --mode deep overrides your \
CUDA_COREDUMP_GENERATION_FLAGS, CUDA_ENABLE_CPU_COREDUMP_ON_EXCEPTION" ]]
}

@test "dumps stay out of shared memory even when TMPDIR is there" {
    shared=$(mktemp -d -p /dev/shm)
    TMPDIR=$shared run -0 --separate-stderr "$CUTRACE" --mode deep -- printenv CUDA_COREDUMP_FILE
    [[ $output == /*/dumps/%p.core && $output != /dev/shm/* ]]
}
