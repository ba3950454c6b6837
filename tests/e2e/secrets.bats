#!/usr/bin/env bats
# Secrets reach no trace and no output, and the rest of the user's text stays as it was.
# shellcheck disable=SC2016,SC2154  # inner shells expand the quoted text; bats sets $stderr
# shellcheck disable=SC2030,SC2031  # helpers share $output with their test
load ../lib/common
load ../lib/verdict
load ../lib/nvidia

# Every secret below has this in it.
SECRET=S3CRET

# With the cause left open, a report suggests running the command again.
export FAKE_CUDA_FAULT_RECORD=none

# Writes every output of the trace t into the working folder.
write_all_outputs() {
    local format
    for format in text json junit html; do
        "$CUTRACE" report --all --format "$format" t >"out.$format" 2>&1 || (($? == 1))
    done
    "$CUTRACE" log --stacks t >out.log 2>&1
    "$CUTRACE" export t >out.timeline 2>&1
}

nothing_holds_the_secret() {
    echo "$output$stderr" >out.run
    run -1 grep -rla "$SECRET" .
    [[ -z $(find . -name "*$SECRET*") ]]
}

@test "secrets in arguments, variables, scripts, URLs and test names are stored and shown nowhere" {
    CUDA_LICENSE_TOKEN=$SECRET-1 PYTEST_CURRENT_TEST="a.py::test_login[password=$SECRET-2] (call)" \
        trace -o t --junit report.xml -- env "HF_TOKEN=$SECRET-3" bash -c \
        "WANDB_API_KEY='$SECRET 4' fault store 7 --token $SECRET-5 \"\$@\"; exit 1" bash \
        "--api-key=$SECRET-6" "https://ann:$SECRET-7@example.org/data" \
        -H "Authorization: Bearer $SECRET-8" "hf_$SECRET$(printf %030d 9)" \
        --max-tokens 100 --tokenizer gpt2
    proves_planted
    [[ $stderr == *"--token '***' '--api-key=***' "*" --max-tokens 100 --tokenizer gpt2"* ]]
    write_all_outputs
    grep -qF 'test_login[password=***]' out.text
    nothing_holds_the_secret
}

@test "the value of a secret variable is masked under any option, and a plain word is not" {
    DB_PASSWORD=$SECRET-1 POSTGRES_PASSWORD=postgres TOKEN_COUNT=123456 trace -o t -- \
        fault store 7 -p "$SECRET-1" "-x$SECRET-1,$SECRET-1" -U postgres 123456
    proves_planted
    [[ $stderr == *"-p '***' '-x***,***' -U postgres 123456"* ]]
    write_all_outputs
    nothing_holds_the_secret
}

@test "a command that cannot run, or is refused, is quoted without its secrets" {
    run -127 --separate-stderr "$CUTRACE" --json report.json -- "HF_TOKEN=$SECRET" fault store
    [[ $stderr == *"cannot run HF_TOKEN=***"* ]]
    nothing_holds_the_secret
    trace "--token=$SECRET" -- true
    [[ $status == 125 ]]
    nothing_holds_the_secret
}

@test "a test's command under CTest, and one that changes user, stay out of the trace" {
    cp "$(type -P bash)" "$BATS_SUITE_TMPDIR/ctest"
    CTEST_INTERACTIVE_DEBUG_MODE=1 trace -o t -- "$BATS_SUITE_TMPDIR/ctest" -c \
        "sh -c 'fault store 7; exit 1' --token $SECRET
        setpriv --reuid 65534 true --token $SECRET; exit 1"
    report_has '.findings[0].id == "kernel-fault"'
    write_all_outputs
    nothing_holds_the_secret
}

@test "a compiler's options and log are stored without secrets" {
    require_libraries toolkit
    LD_LIBRARY_PATH=$NVIDIA/toolkit/lib:$LD_LIBRARY_PATH trace -o t -- \
        python3 "$ROOT/tests/programs/core/tools.py" compile libnvrtc.so "--api-key=$SECRET"
    only_error compiler-rejected
    output='' # the program prints its own arguments
    write_all_outputs
    nothing_holds_the_secret
}

@test "a trace from a cutrace that stored secrets is shown without them" {
    CUDA_LICENSE_TOKEX=$SECRET PYTEST_CURRENT_TEST="a.py::test_login[tokex=$SECRET] (call)" \
        trace -o t -- fault store 7 "--tokex=$SECRET"
    # Renames the values to secrets, in a trace that lacks the checksums which would object.
    jq 'del(.files) | .format = 2' t/manifest.json >edited
    mv edited t/manifest.json
    find t -type f -exec env LC_ALL=C sed -i 's/tokex/token/g; s/TOKEX/TOKEN/g' {} +
    rm report.json
    write_all_outputs
    grep -qF -- '--token=***' out.text
    run -1 grep -la "$SECRET" out.*
}

@test "the suggested command keeps every other byte" {
    words=(store 7 $'caf\xe9.dat' $'a\tb\n\e[0m' "it's" '##[error]x' '[[ATTACHMENT|/x]]' '' 'é\x41')
    # The command comes from the manifest under env, and from its own process under timeout.
    for wrapper in env "timeout 120"; do
        # shellcheck disable=SC2086
        trace -- $wrapper fault "${words[@]}"
        for command in "$(sed -n 's/^  help: .*run: compute-sanitizer//p' <<<"$stderr")" \
            "$(jq -r '.findings[0].sanitizer_command' report.json)"; do
            eval "given=($command)"
            [[ $(printf '%q ' "${given[@]: -${#words[@]}}") == "$(printf '%q ' "${words[@]}")" ]]
        done
    done
}

@test "no output passes on a command for a CI service" {
    text='##[error]a ##vso[task.complete] ##teamcity[b] [[ATTACHMENT|/c]]'
    PYTEST_CURRENT_TEST="::error::a.py::test[$text] (call)" trace -o t -- fault store 7 "$text"
    echo "$stderr" >out.run
    write_all_outputs
    grep -q teamcity out.timeline out.json out.text
    run -1 grep -E '##[a-z]*\[|\[\[ATTACHMENT\||^ *::' out.*
}
