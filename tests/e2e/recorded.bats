#!/usr/bin/env bats
# Traces of format 1, recorded on an H100 by `make gpu-test GPU_TEST_FLAGS='--keep DIR'`. Every later
# release must read them whole, so they are added to but never recorded again.
load ../lib/common
load ../lib/recorded

setup_file() {
    tar -C "$BATS_FILE_TMPDIR" -xf "$ROOT/tests/fixtures/traces-1.tar.xz"
}

@test "every trace opens whole, in report and in log" {
    all_open_whole
}

@test "the launch, its line, and the call that noticed" {
    gives A1-blocking kernel-fault "$(proven 127)" "wild_store(float*, long)" "at faults.cu:93"
    gives A2 kernel-fault "$(proven 127) and .follow_on >= 900" "by cudaStreamSynchronize"
    gives A3 kernel-fault 'any(.culprits[]; .launch == 128)'
    gives A11-deepbind kernel-fault "$(proven 121)" gather_rows "at plugin.cu:"
}

@test "PyTorch, Triton, CuPy and JAX, at the script's own line" {
    gives A4-torch kernel-fault '.certainty == "proven"' gather "fault_torch.py:7 in score" aten::embedding
    gives A4-triton kernel-fault '.certainty == "proven"' shifted_copy "  fault_triton.py:"
    gives A4-cupy kernel-fault '.certainty == "proven"' shifted_fill "  fault_cupy.py:18"
    gives A4-jax kernel-fault '.certainty == "proven"' gather_rows "  fault_jax.py:40"
}

@test "code for another GPU, and PTX that is too new" {
    gives A5-older-runtime arch-mismatch true mismatch-older sm_80 code=sm_90
    gives A5-specific-cubin arch-mismatch true specific.cubin sm_100a
    gives A6-module ptx-too-new true 9.9 13.0
}

@test "faults in clean-up, never reported, and in an exception flag" {
    gives A8-memory kernel-fault "$(proven 128) and .when == \"finalizer\""
    gives A9-never-told kernel-fault "$(proven 128) and .when == \"unreported\""
    gives A10-word kernel-exception '.when == "finalizer" and any(.culprits[]; .launch == 121)'
    gives A10-info kernel-exception '.when == "finalizer" and any(.culprits[]; .launch == 121)'
}

@test "what the arguments point to, and graphs" {
    gives B1-struct kernel-fault "$(proven 102)" "byte 8 of argument 1 points to a 64 MiB buffer freed"
    gives B2 kernel-fault "$(proven 101)" "argument 1 is null" "an allocation of 4 TiB"
    gives B3 kernel-fault '.certainty == "likely"' "argument 1 of node 7 points to a 64 MiB buffer freed"
    gives B4 kernel-fault '.certainty == "candidates" and (.culprits | length) == 10' look_up
    gives B5 kernel-fault "$(proven 52)" "pooled buffer freed on stream"
}

@test "deep mode: the node, the source line and the thread" {
    gives B4-deep kernel-fault '.certainty == "proven"' "node 7 of 10" "look_up at causes.cu:28"
    gives B-deep-assert kernel-fault "$(proven 127)" faults.cu:24 "thread (77, 0, 0)"
    gives B-deep-store kernel-fault "$(proven 127)" faults.cu:19 "had already exited"
}

@test "causes that are not faults" {
    gives B6-registers launch-rejected true "1024 threads per block; its registers allow 384"
    gives B7 out-of-memory true "this process held"
    gives B8 no-context true "(the main thread) made a context"
    gives B9 fork-after-init true "initialised it"
    gives B10 capture-invalidated true cudaMalloc "global mode"
}

@test "errors that only the runtime and CUPTI see" {
    gives C6-set-device no-device '.error.api == "runtime"' "GPU 9"
    gives C8-two-copies profiler-conflict '.error.code == 39' "first client called cuptiSubscribe"
}

@test "healthy programs, with the errors that such programs get" {
    for trace in H* B-H3-*; do
        [[ $trace == H5 ]] || run -0 "$CUTRACE" report "$trace"
    done
}

@test "a kernel that was left running at exit makes the verdict unknown" {
    run -3 "$CUTRACE" report H5
    [[ $output == *"note[unfinished-work]"* && $output != *"error["* ]]
}
