#!/usr/bin/env bats
# An error that a program survived is not blamed for a failure that plainly lies elsewhere.
# shellcheck disable=SC2016,SC2154  # the ranks' shells expand these
load ../lib/common
load ../lib/verdict
load ../lib/jobs

shortage_is() {
    report_has "[.findings[] | select(.id == \"out-of-memory\") | .severity] == [\"$1\"]"
}

@test "an allocation is an error if its process stops there" {
    trace -- frugal stops
    shortage_is error
}

@test "one that it went past is left to --all when the command fails" {
    trace -o trace -- frugal fails
    [[ $status == 1 && -z $stderr ]]
    shortage_is warning
    [[ $("$CUTRACE" report --all trace) == 'warning[out-of-memory]'* ]]
}

@test "a refused query is an error only if the failing program stopped there" {
    for query in descriptor attribute kernel; do
        is_undisturbed queries $query goes-on
    done
    for query in descriptor attribute kernel; do
        trace -- queries $query stops
        only_error api-error '.first_seen.site.file | endswith("queries.c")'
        trace -- queries $query aborts
        only_error api-error '.details.signal == "SIGABRT"'
    done
}

@test "a suppressed finding hides no other error that it would have explained" {
    trace -- queries memory stops
    only_error out-of-memory '.follow_on == 1'
    jq -r '"fingerprint=" + .findings[0].fingerprint' report.json >first
    trace --suppress first -- queries memory stops
    only_error out-of-memory
    report_has '.suppressed == 1'
    echo id=out-of-memory >both
    trace --suppress both -- queries memory stops
    only_error api-error '.error.code == 500'
}

@test "an interrupt does not make an allocation an error" {
    "$CUTRACE" --json report.json -- frugal waits 3>&- &
    eventually test -e ready
    kill $!
    wait $! || true
    shortage_is warning
}

@test "nor does the failure of another rank" {
    run mpi "$CUTRACE" --json report.json -- mpirun -n 2 sh -c '
        [ "$OMPI_COMM_WORLD_RANK" = 0 ] && exec frugal waits
        until [ -e ready ]; do sleep 0.05; done; exit 3'
    ((status == 3))
    shortage_is warning
}
