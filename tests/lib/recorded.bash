# Checks of stored traces, which setup_file has unpacked: `load recorded`.
# shellcheck disable=SC2154  # bats sets $output

setup() {
    cd "$BATS_FILE_TMPDIR" || return
}

# The trace has one error, with that id; the jq condition holds for it, and its text has the words.
gives() {
    local trace=$1 id=$2 condition=$3 word
    shift 3
    run -1 "$CUTRACE" report "$trace"
    echo "$output"
    for word in "error[$id]" "$@"; do
        [[ $output == *"$word"* ]]
    done
    run -1 "$CUTRACE" report --format json "$trace"
    jq -e ".complete and (.findings | map(select(.severity == \"error\")) |
        length == 1 and (.[0] | .id == \"$id\" and $condition))" <<<"$output"
}

proven() {
    echo ".certainty == \"proven\" and [.culprits[].launch] == [$1]"
}

all_open_whole() {
    local trace
    for trace in */; do
        "$CUTRACE" report --format json "$trace" | jq -e '.complete and (.processes | length) > 0'
        run -0 "$CUTRACE" log "$trace"
        [[ -n $output && $output != *incomplete:* ]]
    done
}
