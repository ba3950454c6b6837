#!/usr/bin/env bats
# A trace from the fake driver on an emulated aarch64 machine, where LTTng aligns each field and
# pads to larger pages.
load ../lib/common
load ../lib/recorded

@test "a trace from aarch64 opens whole, with its fault and all its launches" {
    tar -xf "$ROOT/tests/fixtures/traces-aarch64.tar.xz"
    all_open_whole
    gives wild-store kernel-fault "$(proven 107)" "argument 1 is -1099511627776"
    (($("$CUTRACE" log wild-store | grep -c cuLaunchKernel) == 200))
}
