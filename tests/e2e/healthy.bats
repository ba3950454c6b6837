#!/usr/bin/env bats
# Healthy CUDA programs: the same output and status as without cutrace, and no report.
load ../lib/common
load ../lib/verdict

@test "launches, memory of every kind, and several contexts" {
    for scenario in basic memory contexts; do
        is_undisturbed healthy "$scenario"
        report_has '.processes[0].launches > 0'
    done
}

@test "errors that the program recovers from" {
    is_undisturbed healthy allocator
    is_undisturbed healthy autotuner
    is_undisturbed loader library-names
}

@test "captures, graph updates, default streams, special launches and resets" {
    for scenario in capture graph-update per-thread launch-kinds reset; do
        is_undisturbed healthy "$scenario"
    done
}

@test "special launches are undisturbed in deep mode, where graphs run with marks inside" {
    for scenario in capture graph-update; do
        plain=$(healthy "$scenario")
        trace --mode deep -- healthy "$scenario"
        [[ $status == 0 && $output == "$plain" ]]
        report_has '.verdict == "healthy"'
    done
}

@test "work still running at exit is left behind, with a note" {
    trace -- healthy exit-running
    [[ $status == 0 && $output == "$(healthy exit-running)" && -z $stderr && -z $(find . -name 'cutrace-*') ]]
    report_has '.verdict == "unknown" and .complete'
    report_has '[.findings[] | [.id, .severity]] == [["unfinished-work", "note"]]'
}

@test "marks do not hold up a stream that releases another" {
    is_undisturbed stress release 64 16
    CUDA_DEVICE_MAX_CONNECTIONS=1 is_undisturbed stress release 4
    is_undisturbed healthy green
}

@test "marks leave room in the queue behind a wait that the host releases" {
    is_undisturbed stress deep-queue 900
}

@test "a mapped flag that is no exception" {
    is_undisturbed exception converged 8
    is_undisturbed exception converged 48
    is_undisturbed exception info never
}

@test "every one of 100,000 launches is counted" {
    trace -- stress launches 100000
    report_has '.verdict == "healthy" and .processes[0].launches == 100000'
}

@test "more streams than the progress page has slots" {
    is_undisturbed stress streams 5000
}

@test "many threads, and forks while they launch" {
    is_undisturbed stress threads
    is_undisturbed stress forks
}

@test "errno and a pending dlerror survive the first driver call" {
    is_undisturbed loader manners
}

@test "a driver that is not loaded looks absent, and one that is loaded again is hooked again" {
    is_undisturbed loader absent
    is_undisturbed loader reload
    report_has '.processes[0].launches > 0'
}

@test "an entry point newer than the headers works, and is recorded" {
    is_undisturbed loader future
    trace -o t -- loader future
    "$CUTRACE" log t | grep cuFutureCall
}

@test "getters are counted, and listed with --all-calls" {
    trace -o counted -- healthy basic
    run -0 "$CUTRACE" log counted
    [[ $output != *cuDeviceGet* ]]
    "$CUTRACE" log --summary counted | grep cuDeviceGet
    trace --all-calls -o listed -- healthy basic
    "$CUTRACE" log listed | grep cuDeviceGet
}
