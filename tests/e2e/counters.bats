#!/usr/bin/env bats
# The driver's progress counters, and the marks that stand in where they are missing or lie.
# shellcheck disable=SC2016,SC2154  # $planted is jq's; bats sets $stderr
load ../lib/common
load ../lib/verdict

BY_COUNTERS='.evidence | index("counters") and (index("marks") | not)'
BY_MARKS='.evidence | index("marks") and (index("counters") | not)'

@test "counters name the exact launch deep in a backlog, in every mode" {
    for mode in light standard deep; do
        trace --mode $mode -- stress backlog 700
        proves_planted "($BY_COUNTERS)"
    done
}

@test "the default streams have counters too" {
    for stream in legacy per-thread; do
        trace -- stress backlog 700 warm $stream
        proves_planted "($BY_COUNTERS)"
    done
}

@test "a stream that has the handle of a destroyed one is told from it" {
    for mode in light standard; do
        trace --mode $mode -- stress reused-handle
        (($(grep ^handle: <<<"$output" | sort -u | wc -l) < 4))
        proves_planted '.culprits[0].stream == 5'
    done
}

@test "a fault in a process's first backlog is exact, with a few marks to check the counters by" {
    trace -- stress backlog 700 cold
    proves_planted '(.evidence | index("counters"))'
}

@test "counters are found where another driver keeps them" {
    for stream in created legacy; do
        FAKE_CUDA_COUNTERS=moved trace -- stress backlog 700 warm $stream
        proves_planted "($BY_COUNTERS)"
    done
}

@test "marks take over where there are no counters, and with --marks on" {
    FAKE_CUDA_COUNTERS=none trace -- stress backlog 20
    proves_planted "($BY_MARKS)"
    trace --marks on -- stress backlog 20
    proves_planted "($BY_MARKS)"
    trace --marks on -- stress backlog 700
    lists_planted kernel-fault '(.culprits | length) <= 80'
}

@test "marks take over from counters that lie from the start" {
    for lie in stuck ahead; do
        FAKE_CUDA_COUNTERS=$lie trace -- stress backlog 5
        proves_planted "($BY_MARKS)"
        FAKE_CUDA_COUNTERS=$lie trace -- stress backlog 700 cold
        lists_planted kernel-fault
    done
}

@test "counters that begin to lie never prove another launch" {
    for lie in stops slips; do
        for position in 300 301; do
            FAKE_CUDA_COUNTERS=$lie trace -- stress backlog $position
            only_error kernel-fault '.certainty != "proven" or .culprits[0].launch == $planted'
        done
    done
}

@test "counters that leave a fault no culprit are not believed" {
    FAKE_CUDA_COUNTERS=stops trace -- stress backlog 300
    lists_planted kernel-fault 'any(.notes[]; contains("counters proved wrong"))'
}

@test "a faulting launch that its counter shows as ended is still the first suspect" {
    export FAKE_CUDA_COUNTERS=ends
    for position in 107 126 127 199 200; do
        for kind in misaligned store; do
            trace -- fault $kind $position
            lists_planted kernel-fault '.culprits[0].launch == $planted'
        done
    done
    for kind in misaligned shared assert trap; do
        trace -- fault $kind 107
        only_error kernel-fault '.certainty == "likely" and .culprits[0].launch == $planted'
    done
    trace -- fault misaligned 107
    only_error kernel-fault '.title | contains("at byte 5 of argument 0")'
    for kind in misaligned store; do
        trace -- fault $kind 200 waiting
        lists_planted kernel-fault '.culprits[0].launch == $planted'
    done
    for scenario in plain follow-on unreported; do
        trace -- sticky $scenario
        lists_planted kernel-fault
    done
}

@test "the PC or the code picks a launch that shows as ended over one that was running" {
    for kind in misaligned shared assert trap; do
        for position in 107 200; do
            FAKE_CUDA_COUNTERS=ends trace -- fault $kind $position busy
            lists_planted kernel-fault '.culprits[0].launch == $planted and .certainty != "proven"'
        done
    done
}

@test "of two running kernels, the one whose code can trap is blamed for a trap" {
    trace -- fault trap 107 busy
    only_error kernel-fault '.certainty == "likely" and .culprits[0].launch == $planted'
}

@test "a launch that shows as ended is blamed, and not the harmless copy behind it" {
    for kind in misaligned shared assert trap; do
        FAKE_CUDA_COUNTERS=ends trace -- fault $kind 200 copy
        only_error kernel-fault '[.certainty, [.culprits[].launch]] == ["likely", [$planted]]'
    done
}

@test "a launch of the same kernel that ended on another stream is no suspect" {
    for kind in misaligned shared assert trap store; do
        trace -- fault $kind 107 idle
        proves_planted
    done
}

@test "a process that is killed still tells which launch was running" {
    trace -- sh -c 'hang spin nothing & until [ -e ready ]; do sleep 0.05; done; sleep 2; kill -SEGV $!; wait $!'
    report_has '.findings | tostring | contains("wait_for") and contains("launch 4")'
}

@test "counters that a sync has caught lying are not used again" {
    FAKE_CUDA_COUNTERS=stops trace -- stress backlog 20 long
    proves_planted "($BY_MARKS)"
}

@test "overlapping launches give their chain, from the oldest" {
    trace -- stress backlog 700 warm created overlap
    lists_planted kernel-fault '(.culprits | length) <= 8 and all(.culprits[]; .launch >= $planted)'
}

@test "960 launches behind a waiting kernel finish in every mode, with counters or with marks" {
    for options in "--mode light" "--mode standard" "--mode deep" "--marks on" "--marks on --mode deep"; do
        # shellcheck disable=SC2086  # several words
        trace $options -- stress deep-queue 960 kernel
        ((status == 0))
    done
}

@test "so do replays of a graph, whose own marks would fill the driver's queue" {
    for replays_and_nodes in "960 9" "960 40" "30 1000" "2 9000"; do
        # shellcheck disable=SC2086  # two words
        trace -- stress graph-queue $replays_and_nodes
        ((status == 0))
    done
}

@test "no mark holds up the stream that releases the others" {
    for marks in auto on; do
        trace --marks $marks -- stress release-late 8
        ((status == 0))
        CUDA_DEVICE_MAX_CONNECTIONS=2 trace --marks $marks -- stress release-late 2
        ((status == 0))
    done
}

@test "a hang that marks could have caused says so" {
    trace --marks on --hang-timeout 0.3 --hang-kill -- stress deep-queue 1000 kernel
    only_error hang 'any(.notes[]; contains("may be the cause of this hang"))'
    trace --mode deep --hang-timeout 0.3 --hang-kill -- stress graph-queue 100 100
    only_error hang 'any(.notes[]; contains("may be the cause of this hang"))'
}
