#!/usr/bin/env bats
# Destroyed handles, and the arrays and descriptors of refused calls.
# shellcheck disable=SC2016,SC2154  # jq has variables; bats sets $stderr
load ../lib/common
load ../lib/verdict

# "arguments.c:N", for the line with that mark.
place() {
    echo "arguments.c:$(sed -n "/ line: $1 /=" "$ROOT/tests/programs/arguments/arguments.c")"
}

names_stream_history() {
    [[ $stderr == *"destroyed by cuStreamDestroy, from destroyed_stream at $(place stream-destroyed)"* ]]
    [[ $stderr == *"made in destroyed_stream at $(place stream-made)"* ]]
}

@test "a call that fails on a destroyed stream says where that was made and destroyed" {
    local how
    for how in launch launch-ex getter end-capture destroy sync; do
        trace -- arguments stream "$how"
        only_error stale-handle '.error.code == 400 and .details.handle_kind == "stream"'
        report_has '.findings | length == 1'
        names_stream_history
    done
    [[ $stderr == *"cuStreamSynchronize was given a destroyed stream"*"$(place stream-used)"* ]]
}

@test "a crash of the driver on a destroyed stream is a stale handle, and is in the program's call" {
    export FAKE_CUDA_STALE=crash
    local how
    for how in launch:cuLaunchKernel getter:cuStreamIsCapturing destroy:cuStreamDestroy \
        sync:cuStreamSynchronize; do
        trace -- arguments stream "${how%:*}"
        ((status == 139))
        only_error stale-handle ".first_seen.call == \"${how#*:}\" and .details.signal == \"SIGSEGV\""
        report_has '.findings | length == 1'
        names_stream_history
        [[ $stderr == *"fake libcuda: crashing in ${how#*:}"* ]]
    done
}

@test "an event that another thread destroyed is found among a call's several handles" {
    trace -- arguments event
    only_error stale-handle '.details.handle_kind == "event"'
    [[ $stderr == *"cuEventElapsedTime was given"*"$(place event-destroyed), in thread "* ]]
}

@test "a destroyed context is a stale handle" {
    trace -- arguments context
    only_error stale-handle '.details.handle_kind == "context"'
    [[ $stderr == *"by cuCtxDestroy, from stale_context at $(place context-destroyed)"* ]]
    trace -- arguments current
    only_error stale-handle '.error.code == 709'
    [[ $stderr == *"cuMemAlloc was called in a destroyed context"*"$(place current-destroyed), in thread "* ]]
}

@test "a stream ends with its context, and destroying it then at exit does no harm" {
    trace -o trace -- arguments reset use
    only_error stale-handle
    [[ $stderr == *"with its context, by cuDevicePrimaryCtxReset, from after_reset at $(place reset)"* ]]
    is_undisturbed arguments reset release
}

@test "an address that the driver has reused for a live stream is not stale" {
    trace -- arguments reused
    only_error api-error
}

@test "a call on an unloaded module, or on its function, says where that was unloaded" {
    local how
    for how in find:module unload:module getter:function node:function launch:function; do
        trace -- arguments module "${how%:*}"
        only_error stale-handle ".details.handle_kind == \"${how#*:}\""
        [[ $stderr == *"by cuModuleUnload, from stale_module at $(place module-unloaded)"* ]]
        [[ $stderr == *"made in stale_module at $(place "${how#*:}-made")"* ]]
    done
    [[ $stderr == *"cuLaunchKernel was given an unloaded function"*"unloaded with its module"* ]]
    FAKE_CUDA_STALE=crash trace -- arguments module launch
    only_error stale-handle '.details.signal == "SIGSEGV"'
    [[ $stderr == *"fake libcuda: crashing in cuLaunchKernel"* ]]
    trace -- arguments module reset
    only_error stale-handle
    [[ $stderr == *"function was unloaded with its context"*"$(place module-reset)"* ]]
}

@test "a library takes its kernels and their functions with it" {
    local kind
    for kind in library kernel function; do
        trace -- arguments library "$kind"
        only_error stale-handle ".details.handle_kind == \"$kind\""
        [[ $stderr == *"by cuLibraryUnload, from stale_library at $(place library-unloaded)"* ]]
    done
}

@test "a destroyed graph or executable graph is stale, until a capture gets its address" {
    trace -- arguments graph launch
    only_error stale-handle '.details.handle_kind == "executable graph"'
    [[ $stderr == *"$(place exec-destroyed)"*"made in stale_graph at $(place exec-made)"* ]]
    trace -- arguments graph instantiate
    only_error stale-handle '.details.handle_kind == "graph"'
    [[ $stderr == *"$(place graph-destroyed)"*"made in stale_graph at $(place graph-made)"* ]]
    trace -- arguments graph reused
    only_error api-error '.first_seen.call == "cuGraphAddEmptyNode"'
}

@test "a second free names the first, and another bad free does not" {
    trace -- arguments freed
    only_error stale-handle '.details.handle_kind == "buffer"'
    [[ $stderr == *"cuMemFree was given a freed buffer"*"freed by cuMemFree"*"$(place first-free)"* ]]
    trace -- arguments freed inside
    only_error api-error
}

@test "a second destruction that a successful program ignores is only a warning" {
    trace -- arguments twice
    report_has '.verdict == "healthy" and [.findings[] | .id, .severity] == ["stale-handle", "warning"]'
}

@test "the newest destroyed handles are kept when there are too many" {
    trace -- arguments many
    only_error stale-handle
}

@test "a refused tensor map shows its arrays and the broken rule, and the help fixes it" {
    trace -o trace -- arguments tensor-map 2002
    only_error api-error '.details.argument == "globalStrides[0]" and .details.value == "2002"'
    [[ $stderr == *"globalStrides[0] is 2002, and must be a multiple of 16"* ]]
    [[ $stderr == *"globalDim={1001, 512}, globalStrides={2002}, boxDim={64, 64}"* ]]
    [[ $stderr =~ help:\ make\ globalStrides\[0\]\ ([0-9]+) ]]
    is_undisturbed arguments tensor-map "${BASH_REMATCH[1]}"
}

@test "a refused descriptor shows its fields" {
    FAKE_CUDA_FAIL=cuGraphAddKernelNode:1:1 trace -- arguments kernel-node
    only_error api-error '.details.argument == "blockDimX"'
    [[ $stderr == *"nodeParams={gridDimX=4, gridDimY=1, gridDimZ=1, blockDimX=64, blockDimY=32"* ]]
}
