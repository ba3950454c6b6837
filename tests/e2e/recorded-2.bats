#!/usr/bin/env bats
# Traces of format 2, recorded on an H100 like those of recorded.bats, and as lasting.
load ../lib/common
load ../lib/recorded

setup_file() {
    tar -C "$BATS_FILE_TMPDIR" -xf "$ROOT/tests/fixtures/traces-2.tar.xz"
}

@test "every trace opens whole, in report and in log" {
    all_open_whole
}

@test "the test that launched the fault, the first that saw it, and the victims" {
    for trace in D1-pytest D1-xdist; do
        gives $trace kernel-fault "$(proven 9)"' and (.test | endswith("::test_b_culprit")) and
            (.first_seen.test | endswith("::test_c_first")) and .victim_count == 201'
    done
    gives D1-xdist kernel-fault '.process.worker == "gw0"'
}

@test "a worker that is killed, and one that crashes in the driver" {
    gives D3-worker process-killed true SIGKILL "the last was cuMemAlloc"
    gives D4-load process-crashed true "SIGSEGV during cuModuleLoadData" compute_52
}

@test "a hang at SIGTERM, and one whose work finished later" {
    gives D5-signal-standard hang "$(proven 21)" "5 operations queued" cudaDeviceSynchronize
    gives D5-goes-on hang "$(proven 21)" "the work finished in the end"
}

@test "the rank that failed under torchrun, and its GPU" {
    gives D6-outside kernel-fault '[.processes[].rank] == [2] and (.gpu | startswith("GPU-"))' \
        "job.py:18 in main"
}

@test "a storm has four candidates on each stream, and its rows list every launch" {
    gives storm-3000 kernel-fault '.culprits[0].launch == 23336 and (.culprits | length) == 32'
    "$CUTRACE" log storm-3000 | grep -o '= 0, launch [0-9]*' | cut -d' ' -f4 | sort -n >"$BATS_TEST_TMPDIR/listed"
    launches=$("$CUTRACE" report --format json storm-3000 | jq '.processes[0].launches')
    seq "$launches" | diff - "$BATS_TEST_TMPDIR/listed"
}
