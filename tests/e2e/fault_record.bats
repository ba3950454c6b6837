#!/usr/bin/env bats
# The kernel driver's record of a fault, and the systems that refuse it.
# shellcheck disable=SC2016,SC2154  # $planted is jq's; bats sets $stderr
load ../lib/common
load ../lib/verdict

@test "a wild access has its kind, its page and the argument that it came from" {
    for pair in load:read store:write atomic:atomic; do
        trace -- fault "${pair%:*}" 107
        proves_planted "(.fault | [.kind, .access, .exact, .argument, .offset, .cause]) ==
            [\"unmapped\", \"${pair#*:}\", false, 0, -4398046511104, \"index\"] and
            .evidence - [\"marks\"] == [\"counters\", \"fault-record\"]"
        [[ $stderr == *" 4.0 TiB before the start of "* && $stderr != *compute-sanitizer* ]]
    done
}

@test "the record is read in every mode, and when the program is never told" {
    for mode in light deep; do
        trace --mode $mode -- fault store 107
        only_error kernel-fault '.fault.access == "write" and .fault.address != null'
    done
    trace -- sticky unreported
    proves_planted '.when == "unreported" and .fault.argument == 0'
}

@test "a misaligned access and one outside shared memory have their exact place" {
    trace -- fault misaligned 107
    proves_planted '(.fault | [.kind, .exact, .argument, .offset]) == ["misaligned", true, 0, 5]'
    trace -- fault shared 107
    proves_planted '(.fault | [.kind, .address]) == ["shared-range", "0x400000"]'
}

@test "an assertion's text is in the report once, and the program's own output keeps it" {
    trace -- fault assert 107
    proves_planted '.fault.message == "index" and .fault.source[0].file == "kernels.ptx"'
    [[ $(grep -c 'assertion `index` failed at kernels.ptx:1' <<<"$stderr") == 1 ]]
    [[ $(grep -c 'Assertion `index` failed\.$' <<<"$stderr") == 1 ]]
}

@test "a fault after a reset does not get the earlier one's record" {
    trace -- sticky two-faults
    report_has '[.findings[] | [.error.code, .fault.access]] == [[700, "write"], [719, null]]'
}

@test "a system that refuses the address still gives the kind of access" {
    FAKE_CUDA_FAULT_RECORD=no-address trace -- fault store 107
    proves_planted '(.fault | [.access, .address, .argument]) == ["write", null, null]'
    [[ $stderr == *"wrote to unmapped memory (700)"* && $stderr == *compute-sanitizer* ]]
}

@test "without a record, or with one of another layout, the report says only where" {
    for system in none other-layout; do
        FAKE_CUDA_FAULT_RECORD=$system trace -- fault store 107
        proves_planted '.fault == null and .evidence - ["marks"] == ["counters"]'
        [[ $stderr == *"made an illegal memory access (700)"* && $stderr == *compute-sanitizer* ]]
    done
}

@test "a redacted report keeps the kind of fault, and no address or size" {
    trace -o kept -- fault store 107
    run -1 "$CUTRACE" report --redact --format json kept
    jq -e '.findings[0].fault | [.access, .argument, .address, .buffer] == ["write", 0, null, null]' <<<"$output"
}
