#!/usr/bin/env bats
# Failing calls of the math libraries: a fake cuBLAS, and the real ones as far as they go with no GPU.
# shellcheck disable=SC2154  # bats sets $stderr
load ../lib/common
load ../lib/verdict

require_headers() {
    grep -q "\"$1" "$BUILD/gen/math_functions.c" || skip "needs the headers of $1"
}

use_real() {
    local file
    require_headers "$1"
    file=$(compgen -G "$(<"$BUILD/gen/cuda-include")/../lib*/lib$1.so" | head -n 1)
    [[ $file ]] || skip "needs a toolkit with $1"
    LD_LIBRARY_PATH+=:${file%/*}
    REAL=(python3 "$ROOT/tests/programs/math/real.py")
}

# The program prints the same as without cutrace, but for the times in a log.
traces_unchanged() {
    local plain
    plain=$("$@" 2>/dev/null | sed 's/^\[[^]]*\]//; s/\[[0-9]*\]//')
    trace -- "$@"
    [[ $(sed 's/^\[[^]]*\]//; s/\[[0-9]*\]//' <<<"$output") == "$plain" ]]
}

@test "calls that succeed get all their arguments, and those that return no status are left alone" {
    is_undisturbed blas healthy
    [[ $output == "0 0 6.25" ]]
}

@test "a refusal has the call, its sizes, the library's words and the line" {
    require_headers cublas
    traces_unchanged blas checked
    only_error library-error '.title == "cublasSgemm failed: lda is 16, and must be at least m, which is 128"
        and .error == {api: "cublas", code: 7, name: "CUBLAS_STATUS_INVALID_VALUE"}
        and .details.reason == "On entry to SGEMM  parameter number 8 had an illegal value"'
    [[ $stderr == *"transa = N, transb = T, m = 128, n = 32, k = 16, lda = 16, ldb = 32, ldc = 128"* ]]
    [[ $stderr == *"blas.c:$(grep -n 'return cublasSgemm_v2' "$ROOT/tests/programs/math/blas.c" | cut -d: -f1)"* ]]
}

@test "a refusal that the program ignores is an error, though the same function succeeds elsewhere" {
    require_headers cublas
    trace -- blas careless
    only_error library-error '.count == 5 and .details.argument == "lda"'
    [[ $status == 0 && $stderr == *"the program carried on"* ]]
}

@test "a search for an algorithm leaves no finding, however many shapes, and whatever fails later" {
    is_undisturbed blas search
    report_has '.findings == []'
    is_undisturbed blas search fail
    report_has '.findings == []'
}

@test "a fall back on another function is only in the JSON" {
    is_undisturbed blas fall-back
    report_has '[.findings[] | [.id, .severity, .incidental]] == [["library-error", "warning", true]]'
}

@test "work that was not supported, and that nothing can have replaced, is an error" {
    trace -- blas unsupported
    only_error library-error '.error.code == 15'
    [[ $status == 0 && $stderr == *"the program carried on"* ]]
}

# The letters are steps: other work; a kernel that is given the output or an input; a download of the
# output or an input; an upload to the output; a multiplication of the same inputs, or of others.
@test "work that was not supported is an error if its missing result is used" {
    require_headers cublas
    local source=$ROOT/tests/programs/math/blas.c
    trace -- blas go-on wdw
    only_error library-error '.error.code == 15'
    [[ $stderr == *"C was probably used with no result in it: it was copied, from go_on at blas.c:$(sed -n '/line: copied/=' "$source")"* ]]
    trace -- blas go-on wkwda
    only_error library-error '.error.code == 15'
    [[ $stderr == *"it was given to fill, from launch_with at support.c:"* ]]
}

@test "and stays a warning if that is not used, or if anything may have computed it" {
    require_headers cublas
    local steps
    for steps in w wsd wksd wod wakd wud wdiu; do
        trace -- blas go-on "$steps"
        report_has '.verdict == "healthy" and [.findings[].severity] == ["warning"]'
    done
}

@test "every leading dimension that is too small is named, and clean-up is no carrying on" {
    require_headers cublas
    trace -- blas all-too-small
    only_error library-error '.details.argument == "lda"'
    [[ $stderr == *"likewise, ldb is 8, and must be at least k, which is 16; ldc is 8"* ]]
    [[ $stderr != *"carried on"* ]]
}

@test "a search that at last finds nothing is one error, even if the program aborts" {
    trace -- blas search-in-vain
    report_has '[.findings[] | select(.id == "library-error") | [.severity, .error.code]] == [["error", 15]]'
    report_has '.findings[0].id == "library-error"'
}

@test "a status after a fault is its consequence" {
    trace -- blas after-fault
    lists_planted kernel-fault
    report_has 'all(.findings[]; .id != "library-error")'
    [[ $stderr == *"as a result, cublasSgemm returned CUBLAS_STATUS_EXECUTION_FAILED (13)"* ]]
}

@test "a handle that was not made for lack of memory, and its use, follow from that" {
    trace -- blas starved
    only_error out-of-memory '.follow_on == 2'
    [[ $stderr == *"as a result, cublasCreate returned CUBLAS_STATUS_ALLOC_FAILED (3)"* ]]
}

@test "a null handle is named" {
    require_headers cublas
    trace -- blas no-handle
    only_error library-error '.title == "cublasSgemm failed: the handle is NULL"'
}

@test "without the headers, the tables are empty and the build says why" {
    run -0 "$ROOT/scripts/generate_math_api.py" . cc .
    [[ $output == *"no usable headers of cuBLAS, cuBLASLt, cuDNN"*MATH_INCLUDE* ]]
    cc -Wall -Werror -I"$ROOT" -c math_functions.c math_declarations.c
    grep -q 'math_function_count = 0' math_functions.c
}

@test "cuSPARSE's reason is heard, and nothing more is printed" {
    use_real cusparse
    traces_unchanged "${REAL[@]}" sparse-refuses
    only_error library-error '.details.reason | startswith("dimension mismatch, ld (2) < rows (4)")'
    [[ $stderr == *real.py:* ]]
    [[ $stderr == *"rows = 4, cols = 5, ld = 2, valueType = R_32F, order = ORDER_COL"* ]]
}

@test "a log that the program or its user turns on is theirs alone" {
    use_real cusparse
    traces_unchanged "${REAL[@]}" sparse-logs-late
    [[ $output == *heard*"dimension mismatch"* ]]
    CUSPARSE_LOG_LEVEL=1 traces_unchanged "${REAL[@]}" sparse-refuses
    [[ $output == *"dimension mismatch"* && $stderr == *"own log is on"* ]]
}

@test "cuDNN's last error is reported, and the program still gets it once" {
    use_real cudnn
    traces_unchanged "${REAL[@]}" dnn-last-error
    only_error library-error '.details.argument == "n" and (.details.reason | contains("n <= 0"))'
    [[ $output == *"n <= 0"* ]]
}

@test "cuDNN's reason for not supporting something is heard, and its log stays the program's" {
    use_real cudnn
    traces_unchanged "${REAL[@]}" dnn-too-long
    only_error library-error '.details.reason | startswith("maxSeqLength >")'
    [[ $stderr == error* && $stderr == *"the 70000 in maxSeqLength is probably too large"* ]]
    traces_unchanged "${REAL[@]}" dnn-logs-late
    [[ $output == *"c_int(0), c_void_p(None), c_void_p(None)"*cudnnSetRNNDataDescriptor* ]]
}

@test "descriptors are shown by what they hold" {
    use_real cudnn
    trace -- "${REAL[@]}" dnn-shapes-differ
    only_error library-error
    [[ $stderr == *"{[8, 3, 32, 32] FLOAT}"*"{[16, 4, 3, 3] FLOAT}"* ]]
    [[ $stderr == *"padding [1, 1], stride [2, 2]"* ]]
}

@test "a descriptor of cuDNN's graph API comes with the sizes of its graph's tensors" {
    use_real cudnn
    trace -- "${REAL[@]}" dnn-graph-tensor
    only_error library-error '.details.reason'
    [[ $stderr == *"tensors = [8, 3, 32, 32] [16, 3, 5, 5]"* ]]
}
