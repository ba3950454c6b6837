#!/usr/bin/env bats
# --relay, with a real lttng-relayd on loopback.
# shellcheck disable=SC2154,SC2016  # bats and the helpers set variables; the command expands the rest
load ../lib/common
load ../lib/verdict
load ../lib/jobs

teardown() {
    touch go
    stop_relay
}

WAIT='while [ ! -e go ]; do sleep 0.05; done'

relay_shows() {
    "$CUTRACE" report relay 2>&1 | grep -qF -- "$1"
}

is_mirrored() {
    diff -r --exclude=index "$1" relay/cutrace/*
}

@test "the relay's folder holds the same trace, and gives the same verdict" {
    start_relay
    trace --relay "$relay_url" -o local -- fault store
    proves_planted
    is_mirrored local
    merge relay
    report_has '.complete and [.findings[].culprits[].launch] == [$planted]'
    [[ $output == *"fault.c:"* ]]
    babeltrace2 relay | grep -q cutrace_flow:
}

@test "healthy runs are silent, keep nothing here, and never replace each other on the relay" {
    start_relay
    for program in "healthy basic" "healthy basic" true; do
        run -0 --separate-stderr "$CUTRACE" --relay "$relay_url/team/a" -- \
            sh -c "$PRINT_TRACE_FOLDER; exec $program"
        [[ -z $stderr && ${lines[0]} == /* && ! -e ${lines[0]} ]]
    done
    [[ -z $(find . -maxdepth 1 -name 'cutrace-*') ]]
    merge relay/cutrace/team
    report_has '.verdict == "healthy" and .complete and (.traces | length) == 3'
}

@test "ranks with no shared disk are merged on the relay" {
    start_relay
    run mpi mpirun -n 3 "$CUTRACE" --relay "$relay_url" -- rank fault 1
    [[ $(count_in 'error[' "$output") == 1 ]]
    eventually bash -c '(($(find relay -name symbols.json | wc -l) == 3))'
    merge relay
    report_has '[.findings[] | select(.severity == "error") | [.id, .process.rank]] == [["kernel-fault", 1]]'
    report_has '[.processes[].rank] == [0, 1, 2]'
}

@test "a fault reaches the relay while the job runs, and the rest after cutrace is killed" {
    start_relay
    mkdir work && cd work
    "$CUTRACE" --relay "$relay_url" -- \
        sh -c "cd ..; $PRINT_TRACE_FOLDER >folder; fault store; $WAIT" >/dev/null 2>&1 3>&- &
    cd ..
    eventually relay_shows 'launch 107 of 200'
    kill -KILL $!
    touch go
    [[ -s folder ]]
    eventually test ! -e "$(<folder)"
    relay_shows 'fault.c:'
    [[ -n $(find relay -name symbols.json) ]]
}

@test "stuck work shows on the relay while it lasts, and not afterwards" {
    start_relay
    "$CUTRACE" --relay "$relay_url" -- hang spin >/dev/null 3>&- &
    local launcher=$!
    eventually relay_shows 'error[hang]'
    touch go
    wait $launcher
    merge relay
    report_has '.verdict == "healthy" and .complete'
}

@test "flow files that --max-size drops are emptied on the relay" {
    start_relay
    run -0 "$CUTRACE" --relay "$relay_url" --max-size 16M -o local -- \
        sh -c 'stress launches 1000; until [ -n "$(find relay -name "flow_*" -size +0)" ]; do sleep 0.05; done
               stress launches 300000'
    [[ -n $(find relay -name 'flow_*' -empty) ]]
    find local/ctf relay -name 'flow_*' -empty -delete
    is_mirrored local
}

@test "an unreachable relay is named, and the trace is kept" {
    choose_relay_ports
    run -0 --separate-stderr "$CUTRACE" --relay "$relay_url" -- healthy basic
    [[ $stderr == *"relay $relay_url"*"Connection refused; the trace is kept in cutrace-healthy-"* ]]
    merge cutrace-healthy-*
    report_has '.verdict == "healthy" and .complete and .processes[0].launches > 0'
}

@test "a relay that dies loses nothing, and its part of the trace is not called healthy" {
    start_relay
    "$CUTRACE" --relay "$relay_url" -- sh -c "healthy basic; $WAIT; fault store" 2>err 3>&- &
    local launcher=$!
    eventually bash -c '[[ -n $(find relay -name "*.page" -size +0) ]]'
    stop_relay
    touch go
    wait $launcher || true
    grep 'cannot stream to the relay.*the trace is kept in cutrace-sh-' err
    merge cutrace-sh-*
    report_has '.complete and .findings[0].id == "kernel-fault"'
    merge relay
    ((status == 3))
}

@test "a relay that is restarted gets the whole trace" {
    start_relay
    "$CUTRACE" --relay "$relay_url" -o local -- sh -c "healthy basic; $WAIT; healthy basic" \
        2>err 3>&- &
    local launcher=$!
    eventually bash -c '[[ -n $(find relay -name "state_*" -size +0) ]]'
    stop_relay
    start_relay
    touch go
    wait $launcher
    [[ ! -s err ]]
    is_mirrored local
}

@test "a bad URL is refused before the command starts" {
    for url in host tcp://host net:// net://host:0 net://host:70000 net://host/../up 'net://a b'; do
        run -125 "$CUTRACE" --relay "$url" -- touch ran
        [[ $output == *"--relay takes net://HOST"* && ! -e ran ]]
    done
}
