#!/usr/bin/env bats
# The recorder under ThreadSanitizer. tests/sanitize/run looks for its reports.
load ../lib/common
load ../lib/verdict

# ThreadSanitizer cannot start under every layout that the kernel may choose.
trace_in_each_mode() {
    local verdict=$1 mode
    shift
    for mode in light standard; do
        run setarch -R "$CUTRACE" --json report.json --mode "$mode" -- "$@"
        echo "$output"
        jq -e ".verdict == \"$verdict\" and (.processes | length) > 0" report.json
    done
}

@test "32 threads that launch, allocate and sync" {
    trace_in_each_mode healthy stress threads
}

@test "forks while threads launch" {
    trace_in_each_mode healthy stress forks
}

@test "per-thread default streams" {
    trace_in_each_mode healthy healthy per-thread
}

@test "a fault among threads that share a stream" {
    trace_in_each_mode failed sticky threads
}

@test "random schedules" {
    trace_in_each_mode failed schedule 1 12
}
