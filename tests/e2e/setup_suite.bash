# bats finds this file by its name.

setup_suite() {
    :
}

# Every JSON report that the tests leave behind must fit the published schema.
teardown_suite() {
    "${BASH_SOURCE[0]%/*}/../lib/reports/validate.py" "$BATS_RUN_TMPDIR" >"$BATS_SUITE_TMPDIR/validation" || {
        sed 's/^/# /' "$BATS_SUITE_TMPDIR/validation"
        return 1
    }
}
