#!/usr/bin/env bats
# Why a kernel faulted: its arguments, its graph, its Python line and the next step.
# shellcheck disable=SC2016,SC2154  # $planted is jq's; bats sets $stderr
load ../lib/common
load ../lib/verdict

# The number of the one line of causes.c that holds the text.
line_of() {
    grep -nF "$1" "$ROOT/tests/programs/core/causes.c" | cut -d: -f1
}

@test "a freed buffer, given directly or in a struct, with where it was freed" {
    line=$(line_of 'cuMemFree(view.data)')
    for way in direct:0 struct:8; do
        trace -- causes freed "${way%:*}"
        proves_planted "(.culprits[0].args[0].pointers[0] | [.target, .offset, .buffer.free_site.line]) ==
            [\"freed\", ${way#*:}, $line]"
        [[ $stderr == *"argument 0 points to a 64 MiB buffer freed "*" earlier at causes.c:$line"* ]]
        [[ $stderr == *"that buffer was allocated at support.c:"* ]]
    done
}

@test "a null pointer is put down to the allocation that failed" {
    trace -- causes null
    proves_planted '[.culprits[0].args[].value] == ["null", "7"]'
    report_has '.findings | length == 1'
    [[ $stderr == *"the likely cause: an allocation of "*"causes.c:$(line_of 'cuMemAlloc(&table')"* ]]
}

@test "a bad index, a null pointer and a freed one are three causes, though one line launches all" {
    for record in '' none; do
        FAKE_CUDA_FAULT_RECORD=$record trace -- sh -c \
            'fault store 47; causes null; causes freed direct; causes freed direct; fault store 107'
        report_has '[.findings[] | [.count, .culprits[0].args[0].pointers[0].target]] ==
            [[2, "buffer"], [1, "null"], [2, "freed"]]'
        report_has '[.findings[].culprits[0].site.line] | unique | length == 1'
        jq -r '.findings[].fingerprint' report.json >"fingerprints-$record"
    done
    cmp fingerprints- fingerprints-none
}

@test "the node that holds a freed pointer leads its graph's kernels" {
    trace -- causes graph-freed
    only_error kernel-fault '.certainty == "likely" and [.culprits[].node] == [3, 1, 2, 4, 5]'
    report_has ".findings[0].culprits[0].replay.site.line == $(line_of 'NOTE(cuGraphLaunch')"
    [[ $stderr == *"argument 0 of node 3 points to a 64 MiB buffer freed "* ]]
}

@test "bad data in a small graph leaves its kernels as candidates, unless the fault's record tells" {
    trace -- causes graph-data
    only_error kernel-fault '.certainty == "likely" and .culprits[0].node == 3'
    FAKE_CUDA_FAULT_RECORD=none trace -- causes graph-data
    only_error kernel-fault '.certainty == "candidates" and ([.culprits[].node] | sort) == [1, 2, 3, 4, 5]'
    [[ $stderr == *"--mode deep"* ]]
}

@test "a free on another stream that overtakes the kernel" {
    trace -- causes async-free
    proves_planted '.culprits[0].args[0].pointers[0].target == "freed-early"'
    [[ $stderr == *"freed on stream "*" at causes.c:$(line_of 'cuMemFreeAsync(buffer')"* ]]
}

@test "an index unlike the kernel's earlier ones is pointed out, and the sanitizer skips those" {
    trace -- fault store 107
    proves_planted '[.culprits[0].args[] | [.type, .differs]] == [["int*", false], ["long", true]]'
    report_has '.findings[0].sanitizer_command ==
        "compute-sanitizer --kernel-name kns=scatter --launch-skip 106 --launch-count 1 fault store 107"'
}

@test "the sanitizer's command gives a shell the program's own words back" {
    word=$'it\'s $(a) "b"\n\\c é'
    FAKE_CUDA_FAULT_RECORD=none trace -- sh -c 'exec fault store 107' "$word"
    command=$(sed -n 's/^  help: .* run: \(compute-sanitizer \)/\1/p' <<<"$stderr")
    [[ $(bash -c "compute-sanitizer() { printf %s \"\${@: -1}\"; }; $command") == "$word" ]]
}

@test "a fault in a Python script names the script's lines" {
    python3 -c 'import sys; sys.exit(not (3, 10) <= sys.version_info[:2] <= (3, 15))' ||
        skip "needs python3 to be 3.10 to 3.15"
    mkdir site-packages
    cat >site-packages/framework.py <<'END'
import ctypes as c, sys
cuda, handle, module, kernel = c.CDLL("libcuda.so.1"), c.c_void_p(), c.c_void_p(), c.c_void_p()
cuda.cuInit(0)
cuda.cuDevicePrimaryCtxRetain(c.byref(handle), 0)
cuda.cuCtxSetCurrent(handle)
cuda.cuModuleLoad(c.byref(module), sys.argv[1].encode())
cuda.cuModuleGetFunction(c.byref(kernel), module, b"_Z7scatterPil")
def scatter():
    zero = c.c_uint64()
    cuda.cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, None, (c.c_void_p * 2)(*[c.addressof(zero)] * 2), None)
def wait():
    cuda.cuCtxSynchronize()
END
    printf '%s\n' 'import framework' 'def step():' '    framework.scatter()' 'step()' 'framework.wait()' >train.py
    PYTHONPATH=$PWD/site-packages trace -- python3 train.py "$ROOT/tests/programs/core/kernels.ptx"
    only_error kernel-fault '[.culprits[0].stack[] | select(.language == "python") | .function] ==
        ["scatter", "step", "<module>"]'
    [[ $stderr == *"train.py:3 in step"* && $stderr == *"at framework.py:12, under train.py:5"* ]]
}
