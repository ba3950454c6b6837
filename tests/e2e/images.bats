#!/usr/bin/env bats
# Device code that the GPU or the driver cannot use.
# shellcheck disable=SC2154  # bats sets $stderr
load ../lib/common
load ../lib/verdict

@test "code for other GPUs, by each route, names the code, the GPU and the flag" {
    for case in newer-gpu:data:compute_120 other-a:library:compute_100a older-cubin:library:sm_80 \
        newer-fatbin:data:_120; do
        IFS=: read -r code route held <<<"$case"
        trace -- arch "$code" "$route"
        only_error arch-mismatch '.class == "build" and any(.help[]; test("code=sm_90"))'
        [[ $stderr == *"$held"* && $stderr == *"sm_90"* ]]
    done
}

@test "an image that is loaded from a file is named by it" {
    for route in file library-file; do
        trace -- arch older-cubin "$route" solver.bin
        only_error arch-mismatch '.title | test("solver.bin")'
    done
}

@test "PTX newer than the driver gives both versions" {
    for route in data library; do
        trace -- arch newer-ptx "$route"
        only_error ptx-too-new
        [[ $stderr == *9.9* && $stderr == *13.0* ]]
    done
}

@test "the help selects the GPU that the code fits, and that fixes it" {
    export FAKE_CUDA_DEVICES=sm_80,sm_90
    trace -- arch only-sm_90a
    only_error arch-mismatch
    setting=$(jq -r '.findings[0].help[]' report.json | grep -o 'CUDA_VISIBLE_DEVICES=[[:alnum:]-]*')
    trace -- env "$(head -n 1 <<<"$setting")" arch only-sm_90a
    ((status == 0))
    report_has '.verdict == "healthy"'
}

@test "a loader that goes on to an image that fits has no error" {
    is_undisturbed arch fallback data
    report_has 'any(.findings[]; .id == "arch-mismatch" and .severity == "warning")'
}

@test "an error with no rule is an api-error" {
    trace -- causes bad-copy
    ((status == 0))
    only_error api-error '.error.code == 1 and (.first_seen.call | startswith("cuMemcpy"))'
}
