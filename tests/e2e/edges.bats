#!/usr/bin/env bats
# Things that programs do around CUDA calls, and that a tracer can get wrong.
load ../lib/common
load ../lib/verdict

@test "a frame whose size changes between launches" {
    is_undisturbed edges frame-sizes
}

@test "a launch is no cancellation point" {
    is_undisturbed edges cancel
    ((status == 0))
}

@test "exit from a signal handler skips the exit check, which could deadlock there" {
    trace -- edges exit-in-handler
    [[ $status == 0 && -z $output$stderr ]]
    report_has '.verdict == "unknown" and .complete'
    report_has '[.findings[].title | test("ends with unconfirmed work")] == [true]'
}

@test "marks leave room behind an event that follows a blocking host function" {
    is_undisturbed edges gate-through-event
    [[ $output == *"in time"* ]]
}

@test "dladdr finds a driver function in the driver" {
    is_undisturbed edges where-is-driver
    [[ $output == "cuInit in $BUILD/fake/libcuda.so.1" ]]
}

@test "a fault on a worker thread, in an exit handler that runs after the exit check" {
    trace -- edges late-worker
    proves_planted
}

@test "a fault that an exec would have hidden" {
    trace -- edges exec-after-fault
    proves_planted '.when == "unreported"'
}

@test "the default streams of 1,200 threads that have ended are no suspects" {
    trace -- edges ended-threads
    proves_planted
}

@test "work that a destroyed context left unfinished stays a suspect" {
    trace -- edges destroyed-context
    lists_planted kernel-fault
}

@test "a node runs the function that it was last given" {
    trace -- edges node-function
    only_error kernel-fault '[.culprits[].kernel] == ["scatter(int*, long)"]'
}

@test "deep mode's marks prove the node" {
    trace --mode deep -- causes graph-data
    only_error kernel-fault '.certainty == "proven" and (.culprits[0].kernel | startswith("lookup"))'
}
