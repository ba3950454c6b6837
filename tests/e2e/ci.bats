#!/usr/bin/env bats
# What a CI job needs: JUnit, the schema, suppressions, redaction, and manners on a terminal.
# shellcheck disable=SC2154,SC2016  # bats sets $stderr; jq and inner shells expand their own $
load ../lib/common
load ../lib/verdict

setup_file() {
    mkdir "$BATS_FILE_TMPDIR/recorded"
    tar -C "$BATS_FILE_TMPDIR/recorded" -xf "$ROOT/tests/fixtures/traces-1.tar.xz"
    export RECORDED=$BATS_FILE_TMPDIR/recorded PYTHONDONTWRITEBYTECODE=1
}

xml_has() {
    [[ $(xmllint --xpath "boolean($1)" junit.xml) == true ]] || {
        echo "not true: $1" && cat junit.xml && false
    }
}

# Runs a shell command on a terminal of its own.
on_terminal() {
    env -u NO_COLOR TERM=xterm script -qec "$1" /dev/null </dev/null
}

@test "every recorded trace gives valid JSON and XML, and the same findings when redacted" {
    local facts='[.verdict, .complete, .exit, (.findings[] | .id, .severity, .certainty, .error, .count,
        (.culprits[] | .kernel, .launch, .site.function, .site.line), .first_seen.site.line, .dump.site.line)]'
    for trace in "$RECORDED"/*/; do
        name=$(basename "$trace")
        run "$CUTRACE" report --format json "$trace"
        echo "$output" >"$name.json"
        run "-$status" "$CUTRACE" report --format json --redact "$trace"
        echo "$output" >"$name.redacted.json"
        run "-$status" "$CUTRACE" report --format junit "$trace"
        xmllint --noout - <<<"$output"
        diff <(jq -c "$facts" "$name.json") <(jq -c "$facts" "$name.redacted.json")
    done
    run -0 "$ROOT/tests/lib/reports/validate.py" ./*.json
    run -1 grep -E '"/|/(tmp|usr|opt|home)/|GPU-[0-9a-f]|0x[0-9a-f]{9}' ./*.redacted.json
}

@test "the schema refuses a missing, a mistyped and an undeclared field" {
    "$CUTRACE" report --format json "$RECORDED/B1-struct" >good || true
    for change in 'del(.verdict)' '.findings[0].culprits[0].launch = "7"' '.findings[0].extra = 1'; do
        jq "$change" good >bad
        run -1 "$ROOT/tests/lib/reports/validate.py" good bad
        [[ ${lines[0]} == "bad: "* && ${lines[1]} == "1 of 2 reports are valid" ]]
    done
}

@test "JUnit: an error fails a case whose name is the same in every run" {
    trace --junit junit.xml -- fault store 107
    xml_has '//testsuite[@tests=1 and @failures=1 and @errors=0] and count(//testcase)=1'
    xml_has '//testcase[@classname="cutrace.kernel-fault" and @line>0]/failure[contains(., "launch 107")]'
    first=$(xmllint --xpath 'string(//testcase/@name)' junit.xml)
    trace --junit junit.xml -o kept -- fault store 107
    xml_has "//testcase/@name='$first'"
    run -1 "$CUTRACE" report --format junit kept
    [[ $output == "$(<junit.xml)" ]]
}

@test "JUnit: a healthy run passes, and an unknown verdict does not" {
    trace --junit junit.xml -- true
    xml_has '//testsuite[@tests=1 and @failures=0 and @errors=0] and count(//testcase/*)=0'
    cp -r "$RECORDED/H5" damaged
    rm -r damaged/pages
    find damaged/ctf -name 'state*' -type f -exec truncate -s 100 {} +
    echo 'id=*' >all
    run -3 "$CUTRACE" report --format junit --suppress all damaged
    echo "$output" >junit.xml
    xml_has '//testsuite[@tests=1 and @errors=1] and contains(//testcase/error, "incomplete: ")'
}

@test "JUnit goes into a pipe, and a bad destination stops the run before the command" {
    "$CUTRACE" --junit /dev/stdout -- true | cat >junit.xml
    xml_has '//testcase'
    echo id=hang >mine
    for options in "--junit no/such" "--junit same --json ./same" "--junit mine --suppress mine"; do
        # shellcheck disable=SC2086
        run -125 "$CUTRACE" $options -- touch started
    done
    [[ ! -e started && $(<mine) == id=hang ]]
}

@test "a suppressed error is counted in every output and does not fail the run" {
    echo 'kernel=scatter code=cudaErrorIllegalAddress' >expected
    trace -o kept --junit junit.xml --error-exitcode 9 --suppress expected -- sh -c 'fault store 107 2>&1; true'
    [[ $status == 0 && $stderr == "suppressed: 1 finding (kernel-fault)" ]]
    report_has '.verdict == "healthy" and .findings == [] and .suppressed == 1 and
        .suppressed_findings[0].details.suppressed_by == "expected:1"'
    xml_has '//testsuite[@tests=2 and @failures=0 and @skipped=1] and //skipped/@message="suppressed by expected:1"'
    for options in --format=text --format=html --redact; do
        run -0 "$CUTRACE" report "$options" --suppress expected kept
        [[ $output == *suppressed*"1 finding (kernel-fault)"* ]]
    done
    run -1 "$CUTRACE" report kept

    trace --error-exitcode 9 --suppress expected -- sh -c 'fault store 107; fault load 107; true'
    ((status == 9))
    only_error kernel-fault '.culprits[0].kernel | startswith("gather")'
    [[ $stderr == *"suppressed: 1 finding"* ]]
}

@test "a suppression for one test leaves the same error in another test or worker" {
    cp "$ROOT/tests/lib/reports/provoking.py" test_api.py
    echo 'test=test_on_purpose' >one
    echo 'code=1 test=test_api.py::test_by_*' >other
    for workers in 0 2; do
        trace -o "kept-$workers" --suppress one -- \
            /usr/bin/python3 -m pytest -q -p no:cacheprovider -n $workers test_api.py
        only_error api-error 'any(.tests[]; . == "test_api.py::test_by_mistake")'
        run -0 "$CUTRACE" report --suppress one --suppress other "kept-$workers"
    done
}

@test "a bad suppression is named, and the command is not started" {
    printf '# fine\r\nid=hang\r\nid=kernel-fualt\r\n' >typo
    run -125 "$CUTRACE" --suppress typo -- touch started
    [[ $output == 'cutrace: typo:3: "kernel-fualt" is no finding id; did you mean kernel-fault?' ]]
    [[ ! -e started ]]
    run -2 "$CUTRACE" report --suppress typo "$RECORDED/A2"
    [[ $output == *typo:3:* ]]
    for file in missing . /dev/zero; do
        run -125 "$CUTRACE" --suppress "$file" -- touch started
        [[ $output == *" $file"* && ! -e started ]]
    done
}

@test "--redact lets no planted secret through, in any format" {
    folder=$PWD/home/s3cret-user/s3cret\ project
    mkdir -p "$folder"
    cp "$BUILD/programs/causes" "$folder"
    cp -r "$BUILD/fake" "$folder/lib"
    cd "$folder"
    echo id=no-context >s3cret.supp
    LD_LIBRARY_PATH=$folder/lib:/s3cret CUDA_CACHE_PATH=/s3cret TOKEN=s3cret trace -o s3cret-trace -- sh -c '
        for cause in freed graph-freed rejected out-of-memory no-context capture hardware bad-copy; do
            "$PWD/causes" $cause s3cret-argument
        done' s3cret-word
    report_has '.findings | length >= 6'
    {
        echo s3cret
        jq -r '.processes[].host, (.findings[] | .gpu, .details.gpu_uuid, (.culprits[].args[] |
            .pointers[].address | select(length > 8) | .[2:])) | values' report.json
    } >secrets
    (($(sort -u secrets | wc -l) >= 4))
    for format in text json junit html; do
        run -1 "$CUTRACE" report --all --format "$format" --suppress s3cret.supp "$PWD/s3cret-trace"
        [[ $output == *s3cret* ]]
        run -1 "$CUTRACE" report --all --format "$format" --suppress s3cret.supp --redact "$PWD/s3cret-trace"
        [[ $output == *kernel-fault* && $output == *causes.c* && $output != *"$ROOT"* ]]
        run -1 grep -wFf secrets <<<"$output"
    done
}

@test "colour appears only on a terminal that wants it, and changes no word" {
    report="'$CUTRACE' report '$RECORDED/A2'"
    run -1 env TERM=xterm sh -c "$report"
    plain=$output
    [[ $plain != *$'\e'* ]]
    run -1 on_terminal "$report 2>/dev/null"
    [[ $output == $'\e[1;31merror[kernel-fault]\e[0m: '* ]]
    [[ $(sed 's/\x1b\[[0-9;]*m//g; s/\r$//' <<<"$output") == "$plain" ]]
    for setting in NO_COLOR=1 TERM=dumb; do
        run -1 on_terminal "$setting $report 2>/dev/null"
        [[ ${output//$'\r'/} == "$plain" ]]
    done
}

@test "the documented recipe passes, fails and leaves its files as it says" {
    mkdir ci
    sed -n '/^```sh$/,/^```$/{/^```/!p}' "$ROOT/docs/ci.md" >ci/gpu-tests.sh
    sed -n '/^# These tests provoke/,/^```$/{/^```/!p}' "$ROOT/docs/ci.md" >ci/cutrace.supp
    PATH=$BUILD/bin:$PATH
    for case in '0 true' '7 exit 7' '1 fault store 107; true'; do
        rm -f cutrace.*
        run "-${case%% *}" sh ci/gpu-tests.sh sh -c "${case#* }"
        xmllint --noout cutrace.xml
        grep -q '</html>' cutrace.html
    done
}
