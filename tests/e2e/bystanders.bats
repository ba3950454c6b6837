#!/usr/bin/env bats
# An error that a program survived is not blamed for a failure that plainly lies elsewhere.
# shellcheck disable=SC2016  # the ranks' shells expand these
load ../lib/common
load ../lib/verdict
load ../lib/jobs

shortage_is() {
    report_has "[.findings[] | select(.id == \"out-of-memory\") | .severity] == [\"$1\"]"
}

@test "an allocation stays an error if its own process then fails" {
    trace -- frugal fails
    shortage_is error
}

@test "an interrupt does not make it one" {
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
