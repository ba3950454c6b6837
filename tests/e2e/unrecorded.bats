#!/usr/bin/env bats
# Runs that cannot be recorded, cannot start or are killed: none may pass for a healthy one.
# shellcheck disable=SC2016,SC2154  # inner shells expand the quoted text; bats sets $stderr
load ../lib/common
load ../lib/launcher
load ../lib/jobs

setup() {
    enter_empty_folder
    use_fake_driver
    PATH=$BUILD/programs:$PATH
    FILES=(--json r.json --junit r.xml)
}

teardown() {
    touch go
    [[ -z ${public-} ]] || rm -rf "$public"
}

# limited 'ULIMIT OPTIONS' COMMAND...
limited() {
    timeout 60 bash -c 'ulimit $0; exec "$@"' "$@"
}

leave_passing_reports() {
    "$CUTRACE" "${FILES[@]}" -- true
    [[ $(jq -r .verdict r.json) == healthy ]]
    cp r.json passing.json
    cp r.xml passing.xml
}

restore_passing_reports() {
    cp passing.json r.json
    cp passing.xml r.xml
}

# Both files say unknown, for a reason that has these words.
reports_are_unknown() {
    jq -e --arg cause "$1" '.verdict == "unknown" and any(.gaps[]; contains($cause))' r.json
    "$ROOT/tests/lib/reports/validate.py" r.json
    [[ $(xmllint --xpath 'string(//testcase/error)' r.xml) == *"$1"* ]]
}

@test "a run that cannot start does not leave the last run's passing reports" {
    leave_passing_reports
    run -127 "$CUTRACE" "${FILES[@]}" -- ./missing
    reports_are_unknown "cannot run ./missing"

    echo id=none >typo
    for options in "--mode heavy" --frobnicate "-o ." "--suppress typo" "--relay host"; do
        restore_passing_reports
        # shellcheck disable=SC2086
        run -125 "$CUTRACE" $options "${FILES[@]}" -- true
        reports_are_unknown "was not run"
    done
}

@test "a wrong command line changes no file that is not a report" {
    echo 'print(1)' >train.py
    run -125 "$CUTRACE" --junit new.xml --json train.py
    [[ $(<train.py) == 'print(1)' && ! -e new.xml ]]
}

@test "a killed cutrace does not leave the last run's passing reports" {
    leave_passing_reports
    run -137 "$CUTRACE" "${FILES[@]}" -- sh -c 'kill -KILL $PPID'
    reports_are_unknown "cutrace was killed"
}

@test "a rank that starts late leaves another rank's failure in their shared report" {
    leave_passing_reports
    run -1 as_task 0 3 "$CUTRACE" -o job "${FILES[@]}" -- fault store
    as_task 1 3 "$CUTRACE" -o job "${FILES[@]}" -- true
    [[ $(jq -r .verdict r.json) == failed ]]
}

@test "a healthy rank that waits for its turn at a shared report leaves the failure there" {
    # Stands for a rank that is in the middle of writing.
    exec 8>>r.json
    flock 8
    as_task 0 2 "$CUTRACE" --json r.json -- touch ended 3>&- 8>&- &
    healthy=$!
    as_task 1 2 "$CUTRACE" --json r.json -- fault store >/dev/null 2>err 3>&- 8>&- &
    faulty=$!
    eventually grep -q kernel-fault err
    eventually test -e ended
    [[ ! -s r.json ]]
    exec 8>&-
    wait "$healthy"
    wait "$faulty" || (($? == 1))
    [[ $(jq -r .verdict r.json) == failed ]]
}

@test "under a tight limit the command runs unrecorded, and every output says unknown" {
    for limit in "-n 40" "-f 100"; do
        rm -rf t
        run -7 --separate-stderr limited "$limit" "$CUTRACE" -o t "${FILES[@]}" -- \
            sh -c 'echo "ran $LD_PRELOAD"; exit 7'
        [[ $output == "ran " && $stderr == "cutrace: the command is not recorded: "*ulimit* ]]
        reports_are_unknown "not recorded"
        [[ $(jq .exit.code r.json) == 7 ]]
        run -3 "$CUTRACE" report t
        [[ $output == *"not recorded"* ]]
    done
    run -0 limited "-n 40" "$CUTRACE" "${FILES[@]}" -- true
    run -125 limited "-n 40" "$CUTRACE" --error-exitcode 9 -- true
    run -127 limited "-n 40" "$CUTRACE" -- ./missing
    # Our own message cannot be written, and the signal for that is not the command's.
    limited "-f 0" "$CUTRACE" -- true 2>err
}

@test "under any limit on address space the command runs, and is never wrongly healthy" {
    ! ldd "$CUTRACE" | grep -q libasan || skip "AddressSanitizer needs terabytes of addresses"
    for kib in 60000 100000 150000 200000 300000 500000; do
        run -1 limited "-v $kib" "$CUTRACE" --json r.json -- fault store
        [[ $output == *planted* ]]
        jq -e '.verdict != "healthy"' r.json
    done
    jq -e '.verdict == "failed" and .complete' r.json
}

@test "under any limit on processes the command runs" {
    ((EUID == 0)) || skip "needs root, to become a user with no other processes"
    public=$(mktemp -d /tmp/unrecorded.XXXXXX)
    cp -r "$BUILD/bin" "$BUILD/lib" "$public"
    chmod -R a+rwX "$public"
    cd "$public"
    for count in 1 2 3 5 12; do
        TMPDIR=$public run -7 setpriv --reuid 54340 --regid 54340 --clear-groups \
            prlimit --nproc="$count" bin/cutrace "${FILES[@]}" -- sh -c 'exit 7'
        reports_are_unknown "not recorded"
    done
}

@test "with a part of the installation missing, the command runs unrecorded" {
    cp -r "$BUILD/bin" .
    run -0 bin/cutrace "${FILES[@]}" -- touch ran
    [[ -e ran ]]
    reports_are_unknown "installation is incomplete"
}

@test "a preload that the loader cannot use never gives a healthy run" {
    cp -rL "$BUILD/bin" "$BUILD/lib" .
    for damage in "truncate -s 0" rm; do
        $damage lib/cutrace/*/libcutrace-preload.so
        run -125 bin/cutrace --error-exitcode 9 "${FILES[@]}" -- sh -c 'fault store; exit 0'
        reports_are_unknown "installation is incomplete"
        run -1 bin/cutrace doctor
        [[ $output == *"libcutrace-preload.so"*"install cutrace again"* ]]
    done
}

@test "an unrecorded rank makes its job unknown, whichever rank ends last" {
    for output in "-o job" ""; do
        # shellcheck disable=SC2086
        as_task 0 2 prlimit --nofile=40 "$CUTRACE" $output "${FILES[@]}" -- true
        # shellcheck disable=SC2086
        as_task 1 2 "$CUTRACE" $output "${FILES[@]}" -- true
        reports_are_unknown "not recorded"
    done
}
