#!/usr/bin/env bats
# Traces of format 3, recorded on an H100 like those of recorded.bats, and as lasting.
load ../lib/common
load ../lib/recorded

setup_file() {
    tar -C "$BATS_FILE_TMPDIR" -xf "$ROOT/tests/fixtures/traces-3.tar.xz"
}

@test "every trace that has all its files opens whole, in report and in log" {
    cd whole
    all_open_whole
}

@test "the counters name the launch, and the fault record its argument and line" {
    gives whole/wild-store kernel-fault "$(proven 115)"' and .evidence == ["counters", "fault-record"]' \
        "wrote 1.0 TiB before the start of \`data\`" "writes at faults.cu:20"
    gives whole/light kernel-fault "$(proven 127)" "writes at faults.cu:20"
    gives whole/misaligned kernel-fault "$(proven 45)" "at byte 2305 of \`data\`" faults.cu:39
    gives whole/shared kernel-fault "$(proven 95)" "outside its shared memory" faults.cu:45
}

@test "an offset that wrapped in Triton, and a tensor that was dropped" {
    gives whole/triton-wrap kernel-fault "$(proven 4)" "wrapped in 32 bits" mistakes_triton.py:14
    gives whole/dropped-tensor kernel-fault "$(proven 15)" "made and dropped at memory.py:66"
}

@test "the nodes of a graph that could have faulted are shown together" {
    gives whole/graph kernel-fault '[.culprits[].node // empty] == [range(105; 114)]' \
        "its node 105 and 8 more"
}

@test "in a compiled graph, the kernel that has the assertion's line leads" {
    run -1 "$CUTRACE" report without-calls/compiled-graph
    [[ $output == *"triton_poi_fused_add_index_relu_1 probably failed"*"table[rows]"* ]]
    [[ $output != *dropped* ]]
}

@test "a leak, a refused descriptor, and a crash on a destroyed event" {
    gives whole/leak out-of-memory true "3.5 GiB in 62 tensors from leak at memory.py:24"
    gives whole/tensor-map api-error true "must be aligned to 16 bytes"
    gives whole/stale-event stale-handle '.details.signal == "SIGSEGV"' refusals.cu:88
}

@test "ranks that disagree, and a hang in lazy loading, need no list of calls" {
    run -1 "$CUTRACE" report without-calls/mismatch
    [[ $output == *"error[collective-mismatch]"*"collective 10"*"collectives.py:35 in log_metrics"* ]]
    run -1 "$CUTRACE" report without-calls/lazy-loading
    [[ $output == *"error[hang]"*"probably for lazy loading"*reported.cu:129* ]]
}
