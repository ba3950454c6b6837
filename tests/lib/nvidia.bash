# NVIDIA's real libraries, and help lines that can be run: `load nvidia`.
# shellcheck disable=SC2034,SC2154  # the variables are for the tests; bats sets $output

# Sets $NVIDIA to the folder that holds the parts, or skips the test.
require_libraries() {
    NVIDIA=$("$ROOT/scripts/fetch-test-libraries" "$@" 2>&1) || skip "${NVIDIA%%$'\n'*}"
}

tools() {
    trace -- python3 "$ROOT/tests/programs/core/tools.py" "$@"
}

# Runs the command that ends the first help line, in the test's own shell.
apply_help() {
    local help
    help=$(jq -er '.findings[0].help[0]' report.json)
    [[ $help == *": "* ]]
    eval "${help#*: }"
}

# The option that the first help line offers.
offered_option() {
    jq -er '.findings[0].help[0] | capture("pass (?<option>[^ ]+)$").option' report.json
}

succeeds_quietly() {
    ((status == 0))
    report_has '.verdict == "healthy" and .complete and .findings == []'
}

only_warning() {
    report_has ".verdict == \"healthy\" and .complete and
        ([.findings[] | [.severity, .id]] == [[\"warning\", \"$1\"]]) and (.findings[0] | ${2:-true})"
}
