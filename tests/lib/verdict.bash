# Runs a program of tests/programs/core on the fake driver and checks its report: `load verdict`.
# shellcheck disable=SC2154  # bats sets $output, $stderr and $status

setup() {
    cd "$BATS_TEST_TMPDIR" || return
    use_fake_driver
    PATH=$BUILD/programs:$PATH
}

# Options for cutrace come first, then -- and the command.
trace() {
    run --separate-stderr timeout 120 "$CUTRACE" --json report.json "$@"
    printf '%s\n' "$output" "$stderr"
    # For teardown_suite, since the next run replaces it.
    [[ ! -f report.json ]] || cp report.json "$BATS_SUITE_TMPDIR/$BATS_SUITE_TEST_NUMBER-$((++reports_kept)).json"
    planted=$(sed -n 's/^planted: launch //p' <<<"$output" | head -n 1)
}

# The jq condition holds for the report. $planted is the launch that the program made faulty.
report_has() {
    jq -e --argjson planted "${planted:-null}" "$1" report.json >/dev/null || {
        echo "not true of the report: $1"
        return 1
    }
}

# There is exactly one error, with that id, and the condition holds for it.
only_error() {
    report_has '.verdict == "failed" and .complete'
    report_has "[.findings[] | select(.severity == \"error\")] | length == 1 and .[0].id == \"$1\""
    report_has ".findings[0] | ${2:-true}"
    [[ $stderr == *"error[$1]"* ]]
}

proves_planted() {
    only_error kernel-fault "[.certainty, [.culprits[].launch]] == [\"proven\", [\$planted]] and ${1:-true}"
}

lists_planted() {
    only_error "$1" "(any(.culprits[]; .launch == \$planted)) and
        (.certainty != \"proven\" or (.culprits | length) == 1) and ${2:-true}"
}

# The command gives the same output and status as without cutrace, and leaves no report or trace.
is_undisturbed() {
    run --separate-stderr timeout 120 "$@"
    local plain="$status|$output|$stderr"
    trace -- "$@"
    [[ "$status|$output|$stderr" == "$plain" ]]
    report_has '.verdict == "healthy" and .complete'
    [[ -z $(find . -name 'cutrace-*') ]]
}
