#!/usr/bin/env bats
# Kernel faults and exceptions, through the real preload, LTTng and analyzer.
# shellcheck disable=SC2016,SC2154  # $planted is jq's; bats sets $stderr
load ../lib/common
load ../lib/verdict

@test "each kind of fault is proven, with its launch, its line and the call that noticed" {
    for kind in load:700:gather store:700:scatter atomic:700:tally shared:700:stage \
        assert:710:check misaligned:716:unpack trap:719:guard; do
        IFS=: read -r name code kernel <<<"$kind"
        trace -- fault "$name" 107
        ((status == 1 && planted == 107))
        proves_planted ".error.code == $code and .when == \"running\""
        report_has ".findings[0].culprits[0].kernel | startswith(\"$kernel(\")"
        report_has '.findings[0].culprits[0].stack | any((.file // "" | endswith("fault.c")) and .line > 0)'
        [[ $output == *"noticed: $(jq -r '.findings[0].first_seen.call' report.json) $code"* ]]
    done
}

@test "the first and last launches, and those on either side of a mark's wrap-around" {
    for position in 1 127 128 129 200; do
        trace -- fault store "$position"
        proves_planted
    done
}

@test "a launch that blocks is blamed for the fault that it returns" {
    CUDA_LAUNCH_BLOCKING=1 trace -- fault store 107
    proves_planted '.first_seen.call == "cuLaunchKernel"'
}

@test "a fault is still proven when later launches are the first to hear of it" {
    FAKE_CUDA_NOTICE_MS=0 trace -- fault store 3
    proves_planted
}

@test "a fault is still proven where marks must wait for the stream's next launch" {
    for position in 107 200; do
        CUDA_DEVICE_MAX_CONNECTIONS=1 trace -- fault store "$position"
        proves_planted
    done
}

@test "light mode narrows a fault to at most 16 launches" {
    trace --mode light -- fault store 107
    lists_planted kernel-fault '(.culprits | length) <= 16'
}

@test "without marks the suspects are the launches since the last sync, and the report says so" {
    trace --marks off -- fault store 107
    lists_planted kernel-fault '.certainty != "proven" and any(.notes[]; test("marks were off"))'
}

@test "a driver that refuses marks is named as the reason" {
    FAKE_CUDA_FAIL=cuMemHostRegister:1:801 trace -- fault store 107
    lists_planted kernel-fault '.certainty != "proven" and any(.notes[]; test("unavailable"))'
}

@test "900 later errors are counted in one finding" {
    trace -- sticky follow-on
    proves_planted '.follow_on == 900'
}

@test "beside a busy stream the true launch is among the candidates" {
    trace -- sticky busy-stream
    lists_planted kernel-fault '(.culprits | length) == 2'
}

@test "a fault first returned in clean-up" {
    for call in free:cuMemFree unload:cuModuleUnload stream:cuStreamDestroy; do
        trace -- sticky cleanup "${call%:*}"
        ((status == 0))
        proves_planted ".when == \"finalizer\" and .first_seen.call == \"${call#*:}\""
    done
}

@test "a fault that the program is never told of" {
    for ending in return destructor release _exit; do
        trace -- sticky unreported "$ending"
        ((status == 0))
        proves_planted '.when == "unreported"'
    done
}

@test "--error-exitcode turns a hidden fault into a failure" {
    trace --error-exitcode 9 -- sticky unreported return
    ((status == 9))
}

@test "an exception flag that a finalizer clears, in each layout" {
    for layout in global flag info; do
        trace -- exception "$layout" atexit
        ((status == 0))
        lists_planted kernel-exception '.when == "finalizer"'
    done
}

@test "the finalizer's sync runs on a worker thread" {
    trace -- exception info worker
    lists_planted kernel-exception '.when == "finalizer"'
}

@test "an exception at an ordinary sync is not put down to a finalizer" {
    trace -- exception info running
    lists_planted kernel-exception '.when == "running"'
}

@test "every way to reach the driver is hooked" {
    [[ -z ${SANITIZER-} ]] || skip "a sanitizer refuses RTLD_DEEPBIND"
    for route in dlsym 'proc-address legacy' 'proc-address per-thread' deepbind deepbind-only; do
        read -ra words <<<"$route"
        trace -- loader "${words[@]}"
        proves_planted
    done
}

@test "streams that finished, or that wait behind the fault, are no suspects" {
    for scenario in idle-streams waiting-stream; do
        trace -- sticky "$scenario"
        proves_planted
        CUDA_DEVICE_MAX_CONNECTIONS=1 trace -- sticky "$scenario"
        proves_planted
    done
}

@test "a destroyed stream is followed to its end" {
    trace -- sticky destroyed-stream
    lists_planted kernel-fault
}

@test "threads that share a stream keep their marks in order" {
    trace -- sticky threads
    proves_planted
}

@test "a fault in a forked and exec'd child is put down to that process" {
    trace -- sticky exec-child
    proves_planted ".process.pid == $(sed -n 's/^child: //p' <<<"$output")"
}

@test "a second fault after a reset is a second cause" {
    trace -- sticky two-faults
    report_has '[.findings[] | select(.severity == "error") | [.error.code, .certainty]] ==
        [[700, "proven"], [719, "proven"]]'
}

@test "nothing is proven under MPS" {
    CUDA_MPS_PIPE_DIRECTORY=/nonexistent trace -- fault store 107
    lists_planted kernel-fault '.certainty == "likely"'
}

@test "the same cause has the same fingerprint in another run, and another cause has not" {
    fingerprint() {
        trace -- fault "$@" >&2
        jq -r '.findings[0].fingerprint' report.json
    }
    first=$(fingerprint store 107)
    [[ $(fingerprint store 47) == "$first" && $(fingerprint load 107) != "$first" ]]
}

@test "a stored trace gives the run's own report, to stock Babeltrace too, after a move" {
    trace -o here -- fault store 107
    mv here "moved é"
    run -1 "$CUTRACE" report "moved é"
    [[ ${output%trace:*} == *"$(grep -e '-->' <<<"$stderr")"* ]]
    run -0 "$CUTRACE" log --kernel 'scatter*' "moved é"
    (($(grep -c scatter <<<"$output") == 10))
    command -v babeltrace2 >/dev/null || skip "needs the babeltrace2 command"
    (($(babeltrace2 "moved é/ctf" | grep -c cutrace_flow:launch) == 200))
}
