#!/usr/bin/env bats
# Open MPI and the relay across hosts whose clocks differ, and whose links fail.
# shellcheck disable=SC2154,SC2016  # bats sets $stderr; the ranks' shells expand the rest
load ../lib/common
load ../lib/verdict
load ../lib/jobs
load hosts

WAIT='for _ in $(seq 1200); do [ -e go ] || sleep 0.05; done'

setup_file() {
    start_network
}

teardown_file() {
    stop_hosts
}

teardown() {
    touch go
    mend_link node3
    stop_relay
}

mpirun_on_nodes() {
    mpi "$ENTER" head "${OUTSIDE[@]}" mpirun --mca plm_rsh_agent "$BATS_TEST_DIRNAME/rsh" \
        --mca oob_tcp_if_include 10.9.0.0/24 --mca plm_rsh_no_tree_spawn 1 --bind-to none \
        -x LD_LIBRARY_PATH -x PATH "$@"
}

start_relay_on_head() {
    mkdir relay
    LTTNG_HOME=$PWD LTTNG_RELAYD_HEALTH=$PWD/health "$ENTER" head sh -c \
        'echo $$ >relay.pid; exec lttng-relayd --output "$PWD/relay"' &>relay.log 3>&- &
    disown
    eventually on head sh -c 'ss -ltn | grep -q :5343'
    # shellcheck disable=SC2034  # for stop_relay
    relay_pid=$(<relay.pid)
}

relay_has() {
    [[ -n $(find relay -name "$1" -size +0) ]]
}

errors() {
    jq -c '[.findings[] | select(.severity == "error") | [.id, .process.rank, .process.host]]' report.json
}

@test "the rank that faults on one of two hosts is the cause, and is printed once" {
    run mpirun_on_nodes --host node2:2,node3:2 "$CUTRACE" -o job -- rank fault 3
    echo "$output"
    [[ $(count_in 'error[' "$output") == 1 && $output == *'this is rank 3 of 4'* ]]
    merge job
    [[ $(errors) == '[["kernel-fault",3,"node3"]]' ]]
    report_has '[.processes[].host] == ["node2", "node2", "node3", "node3"]'
}

@test "cutrace outside names the ranks of other hosts, and does not call the job healthy" {
    OUTSIDE=("$CUTRACE" --json report.json --)
    run -0 mpirun_on_nodes --host head:1,node3:2 healthy basic
    echo "$output"
    report_has '.verdict == "unknown" and any(.gaps[]; test("ranks 1-2"))'
}

@test "two causes are in their true order, though the first has a clock that is an hour ahead" {
    start_relay_on_head
    for way in --output=job --relay=net://head; do
        rm -f first
        run mpirun_on_nodes --host node2:1,node3:1 "$CUTRACE" $way -- sh -c '
            if [ "$OMPI_COMM_WORLD_RANK" = 0 ]; then fault assert; touch first
            else until [ -e first ]; do sleep 0.05; done; sleep 1.5; fault store; fi; true'
        echo "$output"
        if [[ $way == --output=* ]]; then merge job; else merge relay; fi
        [[ $(errors) == '[["kernel-fault",0,"node2"],["kernel-fault",1,"node3"]]' ]]
        report_has .complete
    done
    (($(jq .started job/rank-0/manifest.json) > $(jq .started job/rank-1/manifest.json) + 3500))
}

@test "a link that fails and comes back costs the relay nothing" {
    start_relay_on_head
    on node3 "$CUTRACE" --relay net://head -o local -- sh -c "healthy basic
        until [ -e cut ]; do sleep 0.05; done; fault store; $WAIT" >out 2>err 3>&- &
    local launcher=$!
    eventually relay_has '*.page'
    cut_link node3
    touch cut
    eventually grep -q 'still running' err
    # For longer than the sender waits for an answer.
    sleep 13
    mend_link node3
    touch go
    wait $launcher
    cat err
    [[ $(<err) != *relay* ]]
    sleep 1
    diff -r --exclude=index local relay/cutrace/*
}

@test "a link that stays down keeps the trace on its host, and the relay's part is not healthy" {
    start_relay_on_head
    on node3 "$CUTRACE" --relay net://head -- sh -c "healthy basic; $WAIT; fault store" \
        >out 2>err 3>&- &
    local launcher=$!
    eventually relay_has '*.page'
    cut_link node3
    touch go
    wait $launcher || true
    cat err
    grep -q 'error\[kernel-fault\]' err
    grep -q 'cannot stream to the relay.*the trace is kept in cutrace-sh-' err
    merge cutrace-sh-*
    report_has '.complete and .findings[0].id == "kernel-fault"'
    merge relay
    ((status == 3))
}
