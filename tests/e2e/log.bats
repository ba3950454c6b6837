#!/usr/bin/env bats
# cutrace log, and paths that are no trace.
# shellcheck disable=SC2154  # bats sets $stderr
load ../lib/common
load ../lib/verdict

@test "launches are listed in order, with their kernel, geometry and number" {
    trace -o t -- fault store 107
    run -0 "$CUTRACE" log --call 'cuLaunch*' t
    [[ $(grep -o 'launch [0-9]*' <<<"$output" | cut -d' ' -f2) == "$(seq 200)" ]]
    grep 'scatter(int\*, long) <<<.*>>>) = 0, launch 107' <<<"$output"
}

@test "filters: errors, the last calls, a process, and stacks" {
    trace -o t -- fault store 107
    run -0 "$CUTRACE" log --errors t
    [[ ${lines[0]} == *CUDA_ERROR_ILLEGAL_ADDRESS* && $output != *"= 0"* ]]
    run -0 "$CUTRACE" log --last 3 t
    ((${#lines[@]} == 3))
    run -0 "$CUTRACE" log --pid 1 t
    [[ -z $output ]]
    "$CUTRACE" log --stacks --kernel 'scatter*' t | grep 'at fault.c:[0-9]'
}

@test "a killed process loses none of its last launches" {
    trace -o t -- stress killed 50
    ((status == 137))
    run -0 "$CUTRACE" log --call 'cuLaunch*' t
    [[ $(grep -o 'launch [0-9]*' <<<"$output" | cut -d' ' -f2) == "$(seq 50)" ]]
}

@test "a path that is no trace gets a clear error and exit 2" {
    touch file
    mkdir empty
    for command in report log; do
        for path in missing file empty; do
            run -2 --separate-stderr "$CUTRACE" "$command" "$path"
            [[ -z $output && $stderr == *"$path"* ]]
        done
    done
}

@test "an output that cannot be written is an error, but a reader that leaves is not" {
    trace -o t -- fault store 107
    # shellcheck disable=SC2016  # the inner shell expands it
    run -2 sh -c '"$0" log t >/dev/full' "$CUTRACE"
    [[ $output == *"cannot write the log: No space"* ]]
    "$CUTRACE" log t | true
    ((PIPESTATUS[0] == 0))
}

@test "the log calls the default stream what the report calls it" {
    trace -o t -- python3 -c 'from ctypes import CDLL, byref, c_void_p
cuda, context, module, kernel = CDLL("libcuda.so.1"), c_void_p(), c_void_p(), c_void_p()
cuda.cuInit(0)
cuda.cuDevicePrimaryCtxRetain(byref(context), 0)
cuda.cuCtxSetCurrent(context)
cuda.cuModuleLoadData(byref(module),
    b".version 8.0\n.target sm_80\n.address_size 64\n.visible .entry k()\n{\ntrap;\n}\n")
cuda.cuModuleGetFunction(byref(kernel), module, b"k")
cuda.cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, None, None, None)
cuda.cuCtxSynchronize()'
    [[ $stderr == *"launch 1 of 1, default stream"* ]]
    "$CUTRACE" log t | grep 'launch 1, stream [0-9]* (default stream)$'
    trace -o created -- fault store 107
    "$CUTRACE" log created | grep 'launch 107, stream [0-9]*$'
}

@test "a trace that is named twice counts once" {
    trace -o t -- fault store 107
    run -1 "$CUTRACE" report --format json t
    once=$output
    run -1 "$CUTRACE" report --format json t t ./t/
    [[ $output == "$once" ]]
}
