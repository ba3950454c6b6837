#!/usr/bin/env bats
# cutrace explain knows every finding id and every error code.
# shellcheck disable=SC2154  # bats sets $stderr
load ../lib/common

DOCUMENTED_IDS=(kernel-fault kernel-exception arch-mismatch ptx-too-new launch-rejected
    out-of-memory no-context fork-after-init capture-invalidated library-missing library-shadowed
    compiler-rejected driver-missing driver-stub driver-mismatch no-device profiler-conflict
    nvml-unavailable process-killed process-crashed hang hardware-fault api-error unfinished-work
    library-error process-exited)

# Sets $header, from the folder that the build used.
require_header() {
    header=${CUDA_INCLUDE:-$("$ROOT/scripts/install-deps" "$BUILD/deps" cuda)}/$1
    [[ -r $header ]] || skip "needs $1"
}

# check_codes API PATTERN: each enumerator is explained under its name and under its number.
check_codes() {
    local name number text count=0
    while read -r name number; do
        echo "$name $number"
        text=$("$CUTRACE" explain "$number")
        [[ $text == *"$name ($number, $1 API)"* ]]
        text=$("$CUTRACE" explain "${name,,}")
        [[ $text == *"$name ($number, $1 API)"*"What happened:"*Sticky:*cause:*"What to do:"* ]]
        if [[ $text == *"See also: cutrace explain "* ]]; then
            [[ " ${DOCUMENTED_IDS[*]} " == *" ${text##* } "* ]]
        fi
        count=$((count + 1))
    done < <(sed -En "s/^\s*($2)\s*=\s*([0-9]+).*/\1 \2/p" "$header")
    ((count > 80))
}

@test "with no argument it lists the ids, and each is explained" {
    local id
    run -0 "$CUTRACE" explain
    for id in "${DOCUMENTED_IDS[@]}"; do
        grep -q "^$id " <<<"$output"
        [[ $("$CUTRACE" explain "${id^^}") == "$id: "*means:*causes:*"What to do:"* ]]
    done
    [[ $("$CUTRACE" explain kernel-fault) == *Failing:*Corrected:* ]]
}

@test "no row of the table of kinds lacks a part of its explanation" {
    local id ids
    mapfile -t ids < <("$CUTRACE" explain | cut -d' ' -f1)
    ((${#ids[@]} == $(grep -c '^FINDING_KIND(' "$ROOT/analyzer/explain/finding_kinds.def")))
    for id in "${ids[@]}"; do
        run -0 "$CUTRACE" explain "$id"
        [[ $output == "$id: "[a-z]*means:*causes:*"What to do:"* ]]
    done
}

@test "every driver code in the installed header is explained" {
    require_header cuda.h
    check_codes driver 'CUDA_SUCCESS|CUDA_ERROR_\w+'
}

@test "every runtime code in the installed header is explained" {
    require_header driver_types.h
    check_codes runtime 'cudaSuccess|cudaError\w+'
}

@test "it says which errors are sticky" {
    local code
    for code in 226 700 702 710 716 719 911; do
        [[ $("$CUTRACE" explain $code) == *$'Sticky:\n  Yes.'* ]]
    done
    for code in 1 2 209 701 720 901; do
        [[ $("$CUTRACE" explain $code) == *$'Sticky:\n  No.'* ]]
    done
}

@test "a number with two meanings shows both, and a name only its own" {
    run -0 "$CUTRACE" explain 708
    [[ $output == *PRIMARY_CONTEXT_ACTIVE*"What to do"*SetOnActiveProcess*"What to do"* ]]
    run -0 "$CUTRACE" explain cudaErrorSetOnActiveProcess
    [[ $output != *PRIMARY_CONTEXT_ACTIVE* ]]
}

@test "a near miss gets a suggestion" {
    local pair
    for pair in kernel-falt:kernel-fault hnag:hang capture:capture-invalidated 722:721 \
        ILLEGAL_ADDRESS:CUDA_ERROR_ILLEGAL_ADDRESS cudaErrorIlegalAdress:cudaErrorIllegalAddress; do
        run -2 --separate-stderr "$CUTRACE" explain "${pair%:*}"
        [[ -z $output && $stderr == *"'${pair%:*}' is not"*"Did you mean '${pair#*:}'?"* ]]
    done
}

@test "a library's status leads to the finding that reports it" {
    run -2 "$CUTRACE" explain CUBLAS_STATUS_EXECUTION_FAILED
    [[ $output == *"cutrace explain library-error"* ]]
    run -2 "$CUTRACE" explain NVRTC_ERROR_COMPILATION
    [[ $output == *"cutrace explain compiler-rejected"* ]]
}

@test "anything else is refused, with no guess" {
    local topic
    for topic in '' CUBLAS_STATUS_NOT_INITIALIZED NVML_ERROR_NOT_SUPPORTED ncclInvalidValue \
        zzzzzz 5000 700x1234 99999999999999999999 $'\e[2J' "$(printf 'q%.0s' {1..999})"; do
        run -2 --separate-stderr "$CUTRACE" explain "$topic"
        [[ -z $output && $stderr == *"is not a finding id"* && $stderr != *mean* ]]
        [[ $stderr != *$'\e'* ]]
    done
    run -2 "$CUTRACE" explain 1 2
    [[ $output == *"one id or code"* ]]
}

@test "an output that cannot be written is an error" {
    # shellcheck disable=SC2016  # the inner shell expands it
    run -2 sh -c '"$0" explain 700 >/dev/full' "$CUTRACE"
    [[ $output == *"cannot write"* ]]
}
