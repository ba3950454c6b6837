#!/usr/bin/env bats
# Ranks that disagree or wait for each other, on the fake NCCL. Hangs take seconds, so each test
# runs its jobs side by side. For more random jobs: SEED=100 SCHEDULES=700 make test TESTS=...
# shellcheck disable=SC2016,SC2030,SC2031,SC2154  # jq expands; bats runs each test in a subshell
load ../lib/common

setup() {
    cd "$BATS_TEST_TMPDIR" || return
    use_fake_driver
    export LD_LIBRARY_PATH=$BUILD/fake/nccl:$LD_LIBRARY_PATH
    PATH=$BUILD/programs:$PATH
    started=()
}

teardown() {
    ((!${#started[@]})) || kill "${started[@]}" 2>/dev/null || true
}

# start NAME ARGUMENTS...: runs cutrace in the background, in a folder of that name.
start() {
    mkdir "$1"
    (cd "$1" && exec timeout 60 "$CUTRACE" -o t --json report.json "${@:2}" >out 2>err 3>&-) &
    started+=($!)
}

finish() {
    wait "${started[@]}" || true
    started=()
}

# has NAME ID CONDITION: that job has one finding on the screen, and the jq condition holds for it.
has() {
    cat "$1/err"
    jq -e --arg id "$2" '.verdict == "failed" and
        ([.findings[] | select(.incidental | not)] | length == 1) and (.findings[0] | .id == $id and
        (.collective as $call | [$call.groups[]?.ranks] as $ranks | '"${3:-true}"'))' "$1/report.json"
}

is_silent() {
    cat "$1/err"
    jq -e '.verdict == "healthy" and .complete and .exit.code == 0' "$1/report.json"
    [[ ! -s $1/err ]]
}

@test "every kind of communicator, a slow rank and a call that is made good are healthy" {
    start all -- collectives healthy 4
    start slow -- collectives slow 3 1500
    start non-blocking -- collectives non-blocking 2
    start recovers -- collectives refused 2 recovers
    FAKE_CUDA_DEVICES=sm_90,sm_90 start gpus -- collectives one-process
    finish
    for name in all slow non-blocking recovers gpus; do
        is_silent $name
    done
}

@test "a mismatch that completes is an error, and says what differs" {
    for what in operation count type root reduction; do
        start $what -- collectives differ 3 $what
    done
    start message -- collectives transfers 3 count
    start graph -- collectives graphs 3
    finish
    for what in operation count type root reduction; do
        has $what collective-mismatch ".details.differs == \"$what\" and .certainty == \"proven\" and
            \$call.sequence == 4 and \$ranks == [[2], [0, 1]] and
            all(\$call.groups[]; .site.function == \"differ\" and .state == \"finished\")"
    done
    grep -F 'rank 2 called ncclAllReduce(1024 int32, sum), from differ at collectives.c' type/err
    has message collective-mismatch '[$call.groups[] | [.ranks, .call, .count]] ==
        [[[1], "ncclSend", 1024], [[2], "ncclRecv", 2048]] and $call.sequence == 2'
    has graph collective-mismatch '$call.sequence == 7 and $ranks == [[2], [0, 1]] and
        all($call.groups[]; .in_graph)'
}

@test "a skipped call is the verdict, however the job ends" {
    start signal -- collectives skip 3
    WATCHDOG='comm' start abort --hang-timeout 1 -- collectives skip 3
    WATCHDOG=none start killed --hang-timeout 1 --hang-kill -- collectives skip 3
    UNRANKED=1 start unranked -- collectives skip 3 empty
    start leaves -- collectives absent 3 leaves
    WATCHDOG_MS=1500 start soon -- collectives absent 3 leaves
    start aborts -- collectives absent 3 aborts
    start alike -- collectives look-alike 3
    FAKE_CUDA_DEVICES=sm_90,sm_90 start gpus -- collectives one-process 2 forgets
    finish
    has soon collective-mismatch '$ranks == [[2], [0, 1]]'
    has alike collective-mismatch '$call.sequence == 10 and .details.parted_at == "6"'
    has aborts collective-mismatch 'any(.help[]; contains("output of rank 2 for the error"))'
    has gpus hang '$call.sequence == 3 and $ranks == [[1], [0]]'
    for name in signal abort killed unranked; do
        has $name collective-mismatch '$call.sequence == 4 and $ranks == [[2], [0, 1]] and
            [$call.groups[].site.function] == ["sum", "skip"]'
    done
    run ! grep -E 'slow rather|process-crashed' ./*/err
    grep -F 'rank 2 probably skipped the call at collectives.c:' killed/err
    grep -F 'with a count of 0, which NCCL skips' unranked/err
    has leaves collective-mismatch '$call.groups[0] | .ranks == [2] and .call == "ncclCommDestroy"'
}

@test "ranks that wait for each other in different calls are a mismatch" {
    start queued -- collectives crossed 3
    start synced -- collectives crossed 3 sync
    WATCHDOG='comm' start order -- collectives transfers 2 order
    start unpaired -- collectives transfers 3 unpaired
    finish
    for name in queued synced; do
        has $name collective-mismatch '.details.differs == "order" and $ranks == [[0, 1], [2]]'
    done
    has order collective-mismatch '[$call.groups[].call] == ["ncclRecv", "ncclRecv"]'
    has unpaired collective-mismatch '$call.groups[0] | .ranks == [2] and .call == "ncclRecv"'
}

@test "the rank that never arrives comes first, with where it was" {
    start sleeps -- collectives absent 3 sleeps
    start chain -- collectives chain 4 sleeps
    start init -- collectives never-joins 3 sleeps
    WATCHDOG='comm' start non-blocking -- collectives non-blocking 3 sleeps
    start python -- python3 "$ROOT/tests/programs/collectives/stuck_loading.py"
    finish
    has python hang '$ranks == [[1], [0]] and $call.groups[0].script_site.function == "next_batch"'
    for name in sleeps init non-blocking; do
        has $name hang '$ranks == [[2], [0, 1]] and .process.rank == 2 and
            ($call.groups[0] | .state == "absent" and .site.function == "go_astray")'
    done
    has chain hang '$ranks == [[3], [2]] and $call.communicator == 2'
    grep -F 'ranks 0-1 waited in turn, in ncclAllReduce' chain/err
}

@test "a wait that outlasts --hang-timeout and ends names the rank that came late" {
    WATCHDOG=none start late --hang-timeout 1 -- collectives slow 3 2500
    finish
    has late hang '$ranks == [[2]] and $call.sequence == 4 and .details.finished_after_seconds'
    run ! grep -F 'exited without' late/err
}

@test "a rank's own failure is the cause of the others' wait" {
    for how in killed fails faults spins; do
        start $how -- collectives absent 3 $how
    done
    start refused -- collectives refused 3
    finish
    local blamed='.process.rank == 2 and .details.ranks_hung == "0-1" and $call.sequence == 4'
    has killed process-killed "$blamed"
    has fails process-exited "$blamed"
    has faults kernel-fault "$blamed"
    has spins hang "$blamed and (.kernel | startswith(\"wait_for\"))"
    has refused library-error "$blamed and .details.nccl_error == \"no such type of element\""
}

@test "a call that every rank entered is no mismatch, and has NCCL's own text" {
    export FAKE_NCCL_BREAK=5
    start quiet -- collectives slow 3 0
    FAKE_NCCL_TELLS=1 WATCHDOG='comm' start told -- collectives slow 3 0
    FAKE_NCCL_BREAK_RANK=1 start one -- collectives slow 3 0
    finish
    has one hang '$call.sequence == 5 and $ranks == [[1], [0, 2]] and
        [$call.groups[].state] == ["started", "finished"]'
    for name in quiet told; do
        has $name hang '.class == "environment" and $call.sequence == 5 and $ranks == [[0, 1, 2]]'
    done
    grep -F 'the link to node7 went down' told/err
}

@test "the verdict comes for a live job, also from another host, and at an interrupt" {
    WATCHDOG=none start job -- collectives absent 3 sleeps
    reports_absentee() {
        "$CUTRACE" report "$1" 2>&1 | grep -F 'error[hang]: rank 2 kept ranks 0-1 waiting'
    }
    eventually reports_absentee job/t
    from_afar() {
        rm -rf copy && cp -a job/t copy && rm copy/pages && reports_absentee copy
    }
    eventually from_afar
    kill -TERM "${started[0]}"
    finish
    has job hang '.details.trigger == "signal" and $ranks == [[2], [0, 1]]'
}

@test "with a cutrace for each rank, one of them tells of the whole job" {
    run_job() {
        local name=$1 rank pids=()
        shift
        mkdir "$name" && cd "$name" || return
        for rank in 0 1 2; do
            RANK=$rank WORLD_SIZE=3 timeout 60 "$CUTRACE" "${PLACE:---output=job}" -- \
                collectives "$@" 2>>err 3>&- &
            pids+=($!)
        done
        wait -n "${pids[@]}" || kill "${pids[@]}" || true
        wait
    }
    run_job silent differ 3 count &
    started+=($!)
    run_job sleeps absent 3 sleeps &
    started+=($!)
    PLACE=--keep-in=traces run_job kept absent 3 sleeps &
    started+=($!)
    finish
    cat ./*/err
    run -1 "$CUTRACE" report kept/traces/cutrace-job-*
    [[ $output == "error[hang]: rank 2 kept ranks 0-1 waiting "* ]]
    rm -r kept
    [[ $(grep -o '^error.*' silent/err) == *"the ranks differ in the count of collective 4 "* ]]
    [[ $(grep -o '^error.*' sleeps/err) == "error[hang]: rank 2 kept ranks 0-1 waiting "* ]]
    (($(cat ./*/err | grep -c '^error') == 2))
    run ! grep -E 'for all of them|first finding in' ./*/err

    run -0 "$CUTRACE" report silent/job/rank-2
    [[ $output == healthy:*"job: this is only rank 2 of 3;"* ]]
    run -1 "$CUTRACE" report sleeps/job/rank-{0,1}
    [[ $output == *"has ranks 0-1, and also rank 2, which this report lacks"* ]]
    [[ $output != *"no stuck GPU work"* && $output != *"without hanging"* ]]
}

@test "a long run keeps its first mismatch, or at least where it lies" {
    export FAKE_NCCL_IDLE=1
    ODD_STEP=54321 start steady -- collectives long-run 2 300000
    VARYING=1 ODD_STEP=1000 start early -- collectives long-run 2 30000
    VARYING=1 ODD_STEP=29000 start late -- collectives long-run 2 30000
    VARYING=1 ODD_STEP=9000 start lost -- collectives long-run 2 30000
    VARYING=1 start equal -- collectives long-run 2 30000
    finish
    has steady collective-mismatch '$call.sequence == 54321'
    has early collective-mismatch '$call.sequence == 1000'
    has late collective-mismatch '$call.sequence == 29000'
    has lost collective-mismatch '.certainty == "likely" and $call.sequence < 9000'
    is_silent equal
}

@test "the page shows ranks against sequence numbers, and a redacted report no counts" {
    start job -- collectives differ 3 count
    finish
    run -1 "$CUTRACE" report --format html job/t
    [[ $output == *'<th scope="col">4</th>'* && $output == *'<th scope="row">ranks 0-1</th>'* ]]
    [[ $output == *'<td class="finished subject"><b>AllReduce</b> 512 float32, sum'* ]]
    run -1 "$CUTRACE" report --redact job/t
    [[ $output == *"rank 2 called ncclAllReduce"* && $output != *float32* ]]
}

@test "random jobs give the planted rank and call" {
    local first=${SEED:-0} total=${SCHEDULES:-21} seed id rank sequence
    for ((seed = first; seed < first + total; seed++)); do
        start "$seed" -- collective_schedule "$seed"
        ((${#started[@]} < 7)) || finish
    done
    ((!${#started[@]})) || finish
    for ((seed = first; seed < first + total; seed++)); do
        read -r _ id rank sequence <"$seed/out"
        echo "seed $seed: $id, rank $rank, call $sequence"
        if [[ $id == none ]]; then
            is_silent "$seed"
        else
            has "$seed" "$id" "\$call.sequence == $sequence and any(\$ranks[]; . == [$rank])"
        fi
    done
}
