#!/usr/bin/env bats
# Interrupts, --hang-timeout, --hang-kill, and reports on a run that is still going.
# shellcheck disable=SC2016,SC2154,SC2034  # jq and inner shells expand; the helpers share variables
load ../lib/common
load ../lib/verdict
load ../lib/launcher

KILLING=(--hang-timeout 0.3 --hang-kill)
SPIN='[.certainty, [.culprits[].launch]] == ["proven", [$planted]]'

teardown() {
    touch go
    [[ -z ${launcher-} ]] || kill -- -"$launcher" 2>/dev/null || true
    [[ -z ${launcher-} ]] || kill -CONT -- -"$launcher" 2>/dev/null || true
    [[ -z ${stranger-} ]] || kill "$stranger"
}

# In a process group of its own, as a shell would, until the program is ready.
start() {
    set -m
    env --default-signal=INT "$CUTRACE" -o t --json report.json "$@" >out 2>err 3>&- &
    launcher=$!
    set +m
    eventually test -e ready
}

finish() {
    status=0
    wait "$launcher" || status=$?
    launcher='' stderr=$(<err) planted=$(sed -n 's/^planted: launch //p' out)
    echo "$stderr"
}

is_seen_stuck() {
    compgen -G 't/live/*.stall.gz' >/dev/null
}

has_printed() {
    (($(grep -c 'the command is still running' err) >= ${1:-1}))
}

afresh() {
    rm -rf t go ready report.json
}

no_hang() {
    report_has 'all(.findings[]; .id != "hang" and .severity != "error")'
}

@test "Ctrl-C and SIGTERM name the kernel, what is behind it, and who waits" {
    for signal in INT TERM; do
        afresh
        start -- hang spin
        eventually is_seen_stuck
        if [[ $signal == INT ]]; then kill -INT -- -"$launcher"; else kill "$launcher"; fi
        finish
        ((status == 128 + $(kill -l $signal)))
        only_error hang "$SPIN"' and .culprits[0].args[1].value == "60000000000" and
            any(.culprits[0].stack[]; .function == "plant_spin") and
            .first_seen.call == "cuStreamSynchronize" and
            any(.first_seen.stack[]; .function == "wait_by") and
            .details.queued_behind == "5" and (.details.stalled_seconds | tonumber) >= 1'
        report_has '.findings | length == 1'
        [[ $stderr == *"5 operations queued behind, first count("*"interrupted by SIG$signal"* ]]
        [[ $stderr =~ "(main) was waiting in cuStreamSynchronize at hang.c:"[0-9]+" for " ]]
        [[ $(grep -c 'error\[' err) == 1 && ! -e t/live ]]
    done
    run -1 "$CUTRACE" report t
    [[ $output == "$stderr" ]]
}

@test "a program that survives the signal is reported at once, and cleared if its work finishes" {
    HANG_HANDLES_SIGNALS=1 start -- hang spin
    kill -INT -- -"$launcher"
    eventually has_printed
    grep 'error\[hang\]: wait_for' err
    kill -INT -- -"$launcher"
    eventually has_printed 2
    touch go
    finish
    ((status == 0))
    report_has '.verdict == "healthy"'
}

@test "a program that polls, and exits on the signal, leaves a hang" {
    for mode in standard light; do
        afresh
        HANG_HANDLES_SIGNALS=1 start --mode $mode -- hang spin poll
        eventually is_seen_stuck
        kill "$launcher"
        finish
        ((status == 1))
        lists_planted hang '.first_seen.call == "cuStreamQuery"'
    done
}

@test "Python stuck in a sync is reported with its tests and lines" {
    start -- /usr/bin/python3 -B -m pytest -q -p no:cacheprovider "$ROOT/tests/programs/hangs/test_stuck.py"
    kill -INT -- -"$launcher"
    eventually has_printed
    kill "$launcher"
    finish
    only_error hang '(.test | endswith("::test_leaves_a_wait")) and
        (.first_seen.test | endswith("::test_waits"))'
    [[ $stderr == *"waiting in cuCtxSynchronize at test_stuck.py:"* ]]
}

@test "a signal that reaches only the program still leaves a hang" {
    start -- sh -c 'hang spin & echo $! >pid; wait $!'
    eventually is_seen_stuck
    kill "$(<pid)"
    finish
    only_error hang "$SPIN"' and .details.trigger == "end"'
}

@test "interrupting work that progresses says what was running, and is no hang" {
    start -- hang backlog 500
    kill "$launcher"
    finish
    no_hang
    report_has '.findings[0] | .id == "unfinished-work" and (.culprits[0].kernel | test("wait_for"))'
    [[ $stderr == *"was in flight when the process ended, after SIGTERM"* ]]
}

@test "interrupting a program that idles with a stream at a wait is no hang" {
    start -- hang value nobody
    eventually is_seen_stuck
    kill "$launcher"
    finish
    no_hang
}

@test "--hang-timeout prints, lets the program go on, and keeps the finding" {
    start --hang-timeout 0.3 -- hang spin
    eventually has_printed
    grep 'error\[hang\]: wait_for' err
    run ! grep incomplete err
    touch go
    finish
    ((status == 0))
    grep -x 'counted: 8' out
    only_error hang "$SPIN"' and .details.finished_after_seconds and .details.waiting_threads == "1"'
    [[ $stderr == *"the work finished in the end"* ]]
}

@test "every way of waiting shows a hang, with marks and without" {
    for way in event context copy; do
        trace "${KILLING[@]}" --marks off -- hang spin $way
        lists_planted hang '.certainty == "candidates" and .details.waiting_threads == "1"'
    done
    trace "${KILLING[@]}" --mode light -- hang spin
    lists_planted hang '(.culprits | length) <= 16'
    trace "${KILLING[@]}" -- hang spin stream 12
    only_error hang "$SPIN"
    CUDA_LAUNCH_BLOCKING=1 trace "${KILLING[@]}" -- hang spin
    only_error hang '(.culprits[0].kernel | test("wait_for")) and .first_seen.call == "cuLaunchKernel"'
    trace "${KILLING[@]}" -- hang spin nobody
    lists_planted hang '.certainty == "likely" and .first_seen == null'
}

@test "a hang is traced through events, and to waits, host functions and graphs" {
    trace "${KILLING[@]}" -- hang chain
    only_error hang "$SPIN"' and any(.notes[]; test("waits for an event on stream"))'
    trace "${KILLING[@]}" -- hang value
    only_error hang '[.culprits[].call] == ["cuStreamWaitValue32"] and .details.queued_behind == "2"'
    trace "${KILLING[@]}" -- hang host-function
    only_error hang '[.culprits[].call] == ["cuLaunchHostFunc"]'
    trace "${KILLING[@]}" -- hang graph
    only_error hang '[.culprits[].kind] == ["graph"]'
    trace "${KILLING[@]}" -- hang beside
    only_error hang "$SPIN"
}

@test "finished work that nothing has confirmed is never a hang" {
    for options in '--mode light -- hang idle 1' '--marks off -- hang idle 1' '-- hang idle 12'; do
        read -ra words <<<"$options"
        trace --hang-timeout 0.5 --hang-kill "${words[@]}"
        [[ $status == 0 && -z $stderr ]]
        no_hang
    done
}

@test "a long wait behind work that keeps finishing is never a hang" {
    for options in --marks=on --marks=off; do
        trace --hang-timeout 1 --hang-kill "$options" -- hang backlog 80
        [[ $status == 0 && -z $stderr ]]
        no_hang
    done
}

# Stopping the program stops the fake GPU too, so its marks stand still.
@test "the time for which a program is stopped does not count" {
    for who in job program; do
        afresh
        start --hang-timeout 1 --hang-kill -- bash -c '(echo $BASHPID >pid; exec hang steady); exit'
        target=-$launcher
        [[ $who == job ]] || target=$(<pid)
        kill -STOP -- "$target"
        sleep 2
        kill -CONT -- "$target"
        touch go
        finish
        [[ $status == 0 && -z $stderr ]]
    done
}

@test "marks that a fault has stopped are no hang" {
    trace "${KILLING[@]}" -- hang fault seen
    ((status == 1))
    proves_planted
    trace --hang-timeout 0.3 -- hang fault unseen
    proves_planted
}

@test "--hang-kill ends the command's tree, and nothing else" {
    sleep 60 3>&- &
    stranger=$!
    trace "${KILLING[@]}" -- bash -c 'trap "" TERM; setsid sleep 60 & echo $! >>pids
        (setsid hang idle 1 60000 & echo $! >>pids)
        until [[ -e ready ]]; do sleep 0.05; done; hang spin; touch went-on'
    ((status == 137))
    only_error hang "$SPIN"
    mapfile -t pids <pids
    eventually all_ended "${pids[@]}"
    [[ ! -e went-on ]] && has_state "$stranger" S
}

@test "a suppressed hang is neither printed nor killed" {
    echo 'id=hang kernel=wait_for*' >rules
    start "${KILLING[@]}" --suppress rules -- hang spin
    eventually test -e t/symbols.json
    touch go
    finish
    ((status == 0))
    [[ $stderr != *'error[hang]'* ]]
}

@test "in deep mode --hang-kill has the driver write a dump, and finds the graph's node" {
    trace "${KILLING[@]}" --mode deep -o t -- hang graph
    only_error hang '[.culprits[].node] == [2] and any(.notes[]; test("wrote no core dump"))'
    [[ -z $(find . -type p -o -name 'core*') ]]
}

# The dump is of `kernels/hang stuck sync` on an H100, with the driver's own cubins blanked.
@test "the dump that --hang-kill asks for names the spinning line, and is no fault" {
    tar -xf "$ROOT/tests/fixtures/spin-dump.tar.xz"
    FAKE_CUDA_COREDUMP=spin.core trace "${KILLING[@]}" --mode deep -- hang spin
    only_error hang '.dump.exception == "still running"'
    [[ $stderr == *"running: 64 of 64 threads in spin at hang.cu:12, such as block ("* ]]
}

@test "an idle program that is interrupted after a fault has that fault, and no hang" {
    start -- hang fault unseen 60000
    sleep 2
    kill "$launcher"
    finish
    only_error kernel-fault '.when == "unreported" and [.culprits[].launch] == [$planted]'
    report_has '.findings | length == 1'
}

@test "so does one on a system whose record of the fault cannot be read" {
    FAKE_CUDA_FAULT_RECORD=other-layout start --hang-timeout 1 -- hang fault unseen 60000
    sleep 2
    kill "$launcher"
    finish
    only_error kernel-fault '.error.code == 700 and [.culprits[].launch] == [$planted]'
    [[ $stderr != *'no progress'* ]]
}

@test "where a fault cannot be heard, work that nobody waits for is unknown, and still killed" {
    FAKE_CUDA_FAULT_RECORD=none trace "${KILLING[@]}" -- hang fault unseen 60000
    ((status == 137))
    no_hang
    report_has '.verdict == "unknown" and [.findings[].culprits[].launch] == [$planted]'
    [[ $stderr == *'is either still running or has faulted'* ]]
    FAKE_CUDA_FAULT_RECORD=none trace "${KILLING[@]}" -- hang spin
    only_error hang "$SPIN"
}

@test "the driver's own dump of a fault is neither printed as a hang nor killed" {
    tar -xf "$ROOT/tests/fixtures/dumps.tar.xz" store.core
    for kill in '' --hang-kill; do
        FAKE_CUDA_FAULT_RECORD=none FAKE_CUDA_COREDUMP=store.core FAKE_CUDA_COREDUMP_MS=2000 \
            trace --hang-timeout 0.3 $kill --mode deep -- hang fault seen
        only_error kernel-fault '.dump != null'
        [[ $status == 134 && $stderr != *'no progress'* ]]
    done
}

@test "a dump that --hang-kill asked for, and that shows a fault, is that fault's" {
    tar -xf "$ROOT/tests/fixtures/dumps.tar.xz" store.core
    FAKE_CUDA_COREDUMP=store.core trace "${KILLING[@]}" --mode deep -- hang spin
    only_error kernel-fault '.dump != null'
}

@test "a run that is ended during the driver's dump has a fault, or is unknown with no fault record" {
    tar -xf "$ROOT/tests/fixtures/dumps.tar.xz" store.core
    local slow=(FAKE_CUDA_COREDUMP=store.core FAKE_CUDA_COREDUMP_MS=30000 timeout 3 hang fault seen)
    trace --mode deep -- env "${slow[@]}"
    report_has '[.findings[] | select(.severity == "error") | .id] == ["kernel-fault"]'
    trace --mode deep -- env FAKE_CUDA_FAULT_RECORD=none "${slow[@]}"
    no_hang
    report_has '.verdict == "unknown"'
    [[ $stderr == *'may have had a fault, but '*'is cut short'* ]]
}

@test "a stall that cannot be stored is still killed, and is not healthy" {
    start --hang-timeout 2 --hang-kill -- bash -c 'hang spin &
        until page=$(compgen -G "$CUTRACE_PAGES/*.page"); do sleep 0.01; done
        mkdir "${page%.page}-1.stall.gz.new"; wait'
    finish
    ((status == 137))
    [[ $stderr == *'is stuck, and cannot be described: Is a directory'* ]]
    report_has '.verdict != "healthy" and (.complete | not)'
}

@test "report shows stuck work in a run that is still going, also on another host" {
    start -- hang spin
    eventually test -e t/symbols.json
    eventually is_seen_stuck
    planted=4
    run -1 "$CUTRACE" report --format json t
    echo "$output" >report.json
    report_has "(.complete | not) and (.findings | length == 1) and (.findings[0] | $SPIN)"

    # Another host has neither this one's shared memory nor its programs.
    mkdir elsewhere
    cp -r t/{manifest.json,symbols.json,ctf,live} elsewhere
    grep plant_spin elsewhere/symbols.json
    run -1 "$CUTRACE" report elsewhere
    [[ $output == *"error[hang]: wait_for("*"waiting in cuStreamSynchronize at hang.c:"* ]]

    touch go
    finish
    [[ $status == 0 && -z $stderr ]]
    run -0 "$CUTRACE" report t
}

@test "a damaged record of a stall is a gap" {
    trace "${KILLING[@]}" -o t -- hang spin
    jq 'del(.files)' t/manifest.json >manifest && mv manifest t/manifest.json
    for cut in -40 100 0; do
        truncate -s "$cut" t/pages/*.stall.gz
        run "$CUTRACE" report t
        [[ $output == *"incomplete: a record of stalled work in process "*" is damaged"* ]]
    done
}
