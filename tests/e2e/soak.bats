#!/usr/bin/env bats
# What a long or a frantic run does to the recorder.
# shellcheck disable=SC2016  # the $ names are jq's

load ../lib/common
load ../lib/verdict

heap_after() {
    "$@" | sed -n 's/^heap: //p'
}

state_events() {
    babeltrace2 "$1" | grep -c ' cutrace_state:'
}

@test "the state channel and the recorder's memory stop growing" {
    local rounds added=()
    for rounds in 700 2100; do
        added+=($(($(heap_after "$CUTRACE" -o "t$rounds" -- soak $rounds) - $(heap_after soak $rounds))))
    done
    echo "bytes added: ${added[*]}; events: $(state_events t700) $(state_events t2100)"
    (($(state_events t700) == $(state_events t2100)))
    # Less than 16 bytes a round, which no record would fit into.
    ((added[1] - added[0] < 16 * 1400))
}

@test "a fault after hundreds of contexts and modules is explained like the first" {
    trace -- soak 600 fault
    proves_planted '.culprits[0].kernel == "scatter(int*, long)" and (.culprits[0].args | length) == 2'
    report_has '.findings[0].gpu | startswith("GPU-")'
}

@test "a fault in a storm of launches from eight threads is among the culprits" {
    local position
    for position in 3000 3001 3002 3003; do
        trace -- storm $position
        only_error kernel-fault '.culprits[0].grid[0] == 7777 and (.culprits | length) <= 8 * 4'
    done
}
