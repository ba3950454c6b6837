#!/usr/bin/env bats
# However a program reaches or leaves the driver, it runs as it would have, and nothing is hidden.
# shellcheck disable=SC2016,SC2154  # jq has variables; bats sets $stderr
load ../lib/common
load ../lib/verdict

is_unknown() {
    report_has '.verdict == "unknown" and all(.findings[]; .severity != "error")'
}

# Copies a library that the recorder needs into ./other, with one of its imports renamed.
with_other_import() {
    local path
    path=$(ldd "$BUILD/lib/cutrace/libcutrace-recorder.so" | awk -v name="$1" '$1 == name { print $3 }')
    mkdir other
    LC_ALL=C sed "s/\\x00$2\\x00/\\x00$3\\x00/" "$path" >"other/$1"
    run -1 cmp -s "$path" "other/$1"
}

@test "a thread that jumps out of a sync is recorded on" {
    for next in same deeper alternate exit; do
        trace -- awkward jump-from-sync $next
        proves_planted
    done
}

@test "a jump out of a sync leaves a healthy program healthy" {
    is_undisturbed awkward jump-from-sync healthy
}

@test "a jump out of a call that queues work is a gap, and later faults are found" {
    trace -- awkward jump-from-copy healthy
    [[ $status == 0 && $output == "counted: 3" && $stderr == *"jumped out of a call"*cuMemcpyDtoH* ]]
    is_unknown
    trace -- awkward jump-from-copy
    report_has '.findings[0] | .id == "kernel-fault" and any(.culprits[]; .launch == $planted)'
}

@test "a thread that throws out of a sync is recorded on" {
    command -v c++ >/dev/null || skip "needs a C++ compiler"
    c++ -pthread -I"$ROOT" -I"$(<"$BUILD/gen/cuda-include")" -o throws \
        "$ROOT/tests/programs/safety/throws_from_sync.cc" \
        "$BUILD"/obj/tests/programs/core/{support,host}.o "$BUILD/fake/libcuda.so.1"
    trace -- ./throws
    proves_planted
}

@test "a thread that is cancelled in a sync is recorded while it cleans up" {
    trace -- awkward cancelled
    proves_planted
}

@test "a call from a signal handler does not end the call that it interrupts" {
    trace -- awkward nested-call
    proves_planted '.first_seen.call == "cuStreamSynchronize"'
}

@test "an exit from a signal handler makes no check, and unconfirmed work is then unknown" {
    for handler in plain deep opaque alternate; do
        trace -- awkward exit-in-handler $handler
        [[ $status == 0 ]]
        is_unknown
        report_has '[.findings[].id] == ["unfinished-work"]'
        run -1 grep -q 'was still running when' report.json
    done
}

@test "an exit through code without unwind data is checked" {
    trace -- awkward exit-opaquely
    proves_planted
}

@test "the stored report of a silent unknown does not call the run healthy" {
    trace -o kept -- awkward late-fault exit
    run -3 "$CUTRACE" report kept
    [[ $output == *$'\nunknown: '*$'\ntrace: kept' && $output != *healthy* ]]
}

@test "work that outlasts the check at an exit, an exec or a release is unknown" {
    for ending in exit exec release; do
        trace --error-exitcode 9 -- awkward late-fault $ending
        [[ $status == 0 && -z $stderr ]]
        is_unknown
        report_has '[.findings[].id] == ["unfinished-work"]'
    done
}

@test "16 KiB of stack are enough for the first call, an error, a fault and an exit" {
    for how in "small-thread sync" "small-thread exit" "small-thread only-exit" "small-coroutine sync"; do
        # shellcheck disable=SC2086
        awkward $how
        # shellcheck disable=SC2086
        trace -- awkward $how
        [[ $status == 0 ]]
        proves_planted
        [[ $how == *only-exit ]] || report_has '.findings[0].culprits[0] | tostring | test("do_everything")'
    done
}

@test "a library's constructor may wait for the thread that makes the first call" {
    printf '#include <dlfcn.h>\nint main(int n, char **v) { return !dlopen(v[n - 1], RTLD_NOW); }' >open.c
    cc open.c -o plain
    cc open.c -o linked -Wl,--no-as-needed "$BUILD/fake/libcuda.so.1"
    for program in plain linked; do
        trace -- ./$program "$BUILD/programs/waits_in_constructor.so"
        proves_planted
    done
}

@test "and still may if the recorder cannot be loaded" {
    printf '#include <dlfcn.h>\nint main(int n, char **v) { return !dlopen(v[n - 1], RTLD_NOW); }' >open.c
    cc open.c -o plain
    mkdir broken
    cp -a "$BUILD"/{bin,lib} broken
    : >broken/lib/cutrace/libcutrace-recorder.so
    CUTRACE=$PWD/broken/bin/cutrace trace -- ./plain "$BUILD/programs/waits_in_constructor.so"
    [[ $status == 0 && $stderr == *"cannot load the recorder"* ]]
    is_unknown
}

@test "a library's constructor may wait for a thread whose call fails before there is a driver" {
    printf '#include <dlfcn.h>\nint main(int n, char **v) { return !dlopen(v[n - 1], RTLD_NOW); }' >open.c
    cc open.c -o plain
    FAKE_NVML_INIT=9 trace -- ./plain "$BUILD/programs/fails_in_constructor.so"
    [[ $status == 0 && $output == "result: 9" ]]
    report_has '.complete and [.findings[].id] == ["nvml-unavailable"]'
}

@test "a child of _Fork does not write to its parent's record" {
    trace -- awkward fork-without-handlers
    [[ $status == 0 && $stderr == *"after _Fork or clone"* ]]
    is_unknown
}

@test "captures begun by new and by unknown entry points stay valid" {
    for call in cuStreamBeginRecaptureToGraph cuFutureRecord; do
        is_undisturbed awkward new-capture-call $call
        CUDA_DEVICE_MAX_CONNECTIONS=1 is_undisturbed awkward new-capture-call $call
    done
}

@test "an error is not hidden behind thousands of suppressed ones" {
    echo 'kernel=probe_*' >probes.supp
    trace --suppress probes.supp -- awkward many-refusals 4200
    only_error launch-rejected
    [[ $stderr == *"real_work was launched"* ]]
}

@test "a fault is not hidden behind more suppressed ones than are described" {
    echo 'kernel=scatter*' >scatter.supp
    trace --suppress scatter.supp -- awkward many-faults 256
    [[ $stderr == *"more faults than"* ]]
    report_has '.verdict != "healthy" and .complete == false'
}

@test "CUDA_LOG_FILE gets the program's lines and none of the recorder's" {
    CUDA_LOG_FILE=plain.log awkward refuse-once
    CUDA_LOG_FILE=traced.log trace -- awkward refuse-once
    [[ -s plain.log ]]
    diff <(cut -d']' -f3- plain.log) <(cut -d']' -f3- traced.log)
}

@test "a driver that counts a kernel's parameters is not asked for one too many" {
    trace -- awkward hear-log
    [[ $output == *"has no parameter"* ]]
    FAKE_CUDA_VERSION=13020 trace -- awkward hear-log
    [[ $output != *"has no parameter"* ]]
    proves_planted '(.culprits[0].args | length) == 2'
}

@test "an LTTng-UST that starts in another way is not started, and is a gap" {
    with_other_import liblttng-ust.so.1 sleep pause
    trace -- env LD_LIBRARY_PATH="$PWD/other:$LD_LIBRARY_PATH" rough alone
    [[ $status == 0 && $output == "$(rough alone)" && $stderr == *"not one that cutrace knows"* ]]
    is_unknown
}

@test "a libunwind that uses its pipe in another way is not used, and the verdict stands" {
    with_other_import libunwind.so.8 syscall strncmp
    trace -- env LD_LIBRARY_PATH="$PWD/other:$LD_LIBRARY_PATH" fault store 107
    proves_planted
}
