#!/usr/bin/env bats
# Reports while the command lives on, --on-error, and `cutrace report` with no trace named.
# shellcheck disable=SC2016,SC2154,SC2034  # jq and inner shells expand; the helpers share variables
load ../lib/common
load ../lib/verdict
load ../lib/jobs

SERVER=(/usr/bin/python3 "$ROOT/tests/programs/live/server.py")

setup() {
    cd "$BATS_TEST_TMPDIR" || return
    export XDG_CACHE_HOME=$PWD/cache
    use_fake_driver
    LD_LIBRARY_PATH+=:$BUILD/programs
    PATH=$BUILD/programs:$PATH
}

teardown() {
    touch go next
    wait
}

start() {
    "$CUTRACE" --json report.json "$@" >out 2>err 3>&- &
    launcher=$!
}

finish() {
    touch go
    status=0
    wait "$launcher" || status=$?
    stderr=$(<err) planted=$(sed -n 's/^planted: launch //p' out)
    echo "$stderr"
}

has_printed() {
    (($(grep -c 'the command is still running' err) >= ${1:-1}))
}

has_failed() {
    jq -e '.verdict == "failed"' "${1:-report.json}" >/dev/null 2>&1
}

@test "a fault that the program survives is printed and written at once, and not again" {
    start --junit report.xml -- "${SERVER[@]}" work fault sync until-go work work
    eventually grep -qs '<failure type="kernel-fault"' report.xml
    report_has '.verdict == "failed" and (.complete | not) and .findings[0].fault.access == "write"'
    [[ $(<err) == *"$(jq -r '.findings[0].text' report.json)"*'the command is still running' ]]
    finish
    ((status == 0))
    proves_planted '.follow_on == 2'
    [[ $(count_in 'error[' "$stderr") == 1 && $(count_in '-->' "$stderr") == 1 ]]
    [[ ${stderr#*still running} == *'earlier: the kernel-fault'*'2 later '*"trace: $(echo cutrace-*)" ]]
    grep -q 'error\[kernel-fault\]' report.xml
}

@test "an idle program's fault has its code and cause, and the end adds who was told" {
    start -- "${SERVER[@]}" work fault until-go sync
    eventually has_failed
    report_has '.findings[0] | .when == "unreported" and .error.code == 700 and .fault.argument == 0'
    finish
    proves_planted '.when == "running" and .first_seen.call == "cuStreamSynchronize" and .follow_on == 0'
    [[ $(count_in 'error[' "$stderr") == 1 ]]
    [[ $stderr == *'has not been told yet'*'earlier: '*'first reported by cuStreamSynchronize'* ]]
}

@test "an assertion in an idle program is heard too, and is no hang" {
    start --hang-timeout 0.3 -- "${SERVER[@]}" work assert until-go
    eventually has_printed
    finish
    proves_planted '.error.code == 710'
    [[ $stderr != *'no progress'* && $(grep -c '^trace: ' err) == 1 ]]
}

@test "a worker's crash is reported at once, and a worker's second fault in one line" {
    start --on-error 'echo >>called' -- "${SERVER[@]}" worker-work-crash until-next \
        worker-fault-sync until-again worker-fault-sync until-go
    eventually has_printed
    grep -q 'error\[process-crashed\]' err
    touch next
    eventually has_printed 2
    touch again
    eventually has_printed 3
    finish
    [[ $(count_in 'error[' "$stderr") == 2 && $stderr == *'kernel-fault above has now occurred 2 times'* ]]
    [[ $(wc -l <called) == 3 ]]
}

@test "a suppressed fault is not announced" {
    echo id=kernel-fault >rules
    start --suppress rules --on-error 'touch called' -- \
        "${SERVER[@]}" work fault sync ready until-go
    eventually test -e ready
    sleep 1
    finish
    [[ $stderr == 'suppressed: 1 finding (kernel-fault)' && ! -e called ]]
}

@test "a stream gets only the final report" {
    "$CUTRACE" --json /dev/stdout -- "${SERVER[@]}" fault sync until-go >out 2>err 3>&- &
    launcher=$!
    eventually has_printed
    finish
    [[ $(grep -c '"verdict"' out) == 1 ]]
}

@test "--on-error gets the report, can end the command, and is not run again at the end" {
    cat >restart <<'END'
echo "$1|$2|${CUTRACE_PAGES-}" >>calls
cp "$2" copy.json
echo to-standard-output
kill "$CUTRACE_COMMAND_PID"
END
    trace --on-error 'sh restart "two words"' -- "${SERVER[@]}" work fault until-go
    ((status == 143))
    proves_planted
    IFS='|' read -r first path pages <calls
    [[ $(wc -l <calls) == 1 && $first == 'two words' && ! -e $path && -z $pages ]]
    has_failed copy.json
    [[ $output != *to-standard-output* && $stderr == *to-standard-output* ]]
}

@test "--on-error is awaited for an error at the end, and its failure changes no status" {
    trace --on-error 'sleep 0.3; echo "${CUTRACE_COMMAND_PID-ended}" >pid; ! cp -t .' -- causes rejected
    ((status == 0))
    has_failed cutrace-report-*.json
    [[ $(<pid) == ended && $stderr == *'cutrace: --on-error: '*' 1' ]]
    trace --on-error 'touch called' -- healthy basic
    [[ ! -e called && -z $stderr ]]
    run -125 "$CUTRACE" --on-error ' ' -- true
}

@test "a hang past its timeout is written and given to --on-error once" {
    start --hang-timeout 0.3 --on-error 'jq -r ".findings[0].id" >>called' -- hang spin
    eventually test -s called
    has_failed
    finish
    [[ $(<called) == hang ]]
}

@test "of ranks with the same fault one tells at once, with or without a shared folder" {
    for folder in '' --output=job; do
        rm -rf go called report.json cutrace-job-*
        for rank in 0 1 2; do
            steps=(work fault sync until-go)
            ((rank)) || steps=(work until-go)
            as_task $rank 3 "$CUTRACE" $folder --json report.json --on-error 'echo >>called' -- \
                "${SERVER[@]}" "${steps[@]}" >/dev/null 2>"err-$rank" 3>&- &
        done
        eventually test -e called
        has_failed
        sleep 0.7
        touch go
        wait
        cat err-?
        [[ $(cat err-? | grep -c 'error\[') == 1 && $(wc -l <called) == 1 ]]
        [[ $(cat err-? | grep -c 'for all of them, run cutrace report') == 1 ]]
        has_failed
    done
}

@test "report reads the folder's latest trace, also while its run goes on" {
    run -2 "$CUTRACE" report
    [[ $output == *'this folder has no trace'* ]]
    trace -- causes rejected
    trace -o later -- fault assert
    mkdir other
    echo '{}' >other/manifest.json
    run -1 --separate-stderr "$CUTRACE" report
    [[ $stderr == 'cutrace report: reading later, of `fault assert`, which ended '*' ago' ]]
    [[ $output == *assertion*'trace: later' ]]
    start -- "${SERVER[@]}" fault sync ready until-go
    eventually test -e ready
    run -1 --separate-stderr "$CUTRACE" report
    [[ $output == *' before the start of '*'still going'* ]]
    run -2 env -C other "$CUTRACE" report
    finish
    run -1 "$CUTRACE" report
    [[ $output == *"trace: $(echo cutrace-python3-*)" ]]
    trace -o other/elsewhere -- fault trap
    run -1 "$CUTRACE" report
    [[ $output == *'/other/elsewhere' ]]
}

@test "report says how old the latest trace is, and that a later run left none" {
    trace -- healthy basic
    [[ ! -e cache ]]
    trace -- fault assert
    touch -d '-190 minutes' cutrace-fault-*/manifest.json
    run -1 --separate-stderr "$CUTRACE" report
    [[ $stderr == "cutrace report: reading $(echo cutrace-fault-*)"', of `fault assert`, which ended 3 hours ago' ]]
    mkdir other
    env -C other "$CUTRACE" -- true
    run -1 --separate-stderr "$CUTRACE" report
    [[ $stderr == *'3 hours ago' ]]
    trace -- env API_TOKEN=hunter2hunter2 healthy basic
    run -1 --separate-stderr "$CUTRACE" report
    [[ $stderr == *'not the last run here: `env '*' healthy basic` began '*' ago, and has no trace'* ]]
    run -1 grep -r hunter2 cache
    run -1 --separate-stderr "$CUTRACE" report --redact
    [[ $stderr == *'not the last run here: a command began'* && $stderr != *'fault assert'* ]]
    trace --keep-in other -- fault trap
    run -1 --separate-stderr "$CUTRACE" report
    [[ $stderr == *'/other/cutrace-fault-'*', of `fault trap`'* && $stderr != *'not the last'* ]]
}

@test "an analysis during the run, which may be killed, keeps its files with the run's own" {
    export TMPDIR=$PWD/tmp
    mkdir tmp && touch -d @1000 tmp
    start -- "${SERVER[@]}" fault sync until-go
    eventually has_printed
    [[ $(stat -c %Y tmp) == 1000 ]]
    finish
    [[ -z $(ls -A tmp) ]]
}
