#!/usr/bin/env bats
# A faulting kernel's lines and names, from the recorder to the report. The unit test has real cubins.
# shellcheck disable=SC2154  # bats sets $stderr
load ../lib/common
load ../lib/verdict

PAST_THE_END=$(((64 << 18) + 1024))

write_source() {
    cat >copy.cu <<'END'
extern "C" __global__ void copy(int *from, int *to, long at)
{
    int value = *from;
    *from = 0;
    to[at] = value;
}
END
}

@test "the line and the names come from code that the program has freed, and stay in the trace" {
    write_source
    trace -o kept -- compiled "$PAST_THE_END"
    only_error kernel-fault
    [[ $stderr == *"the kernel writes at copy.cu:5"$'\n'* && $stderr == *"at = $PAST_THE_END"* ]]
    rm copy.cu
    run "$CUTRACE" report kept
    [[ $output == *"the kernel writes at copy.cu:5"$'\n'* && $output == *"at = $PAST_THE_END"* ]]
    run ! grep -r 'mad\.lo' kept
}

@test "a healthy run's trace has nothing of its device code" {
    trace -o kept -- compiled 0
    report_has '.verdict == "healthy"'
    [[ ! -e kept/device_code.json ]]
}

@test "damaged facts about device code cost the line, and not the verdict" {
    trace -o kept -- compiled "$PAST_THE_END"
    truncate -s 40 kept/device_code.json
    run "$CUTRACE" report --all kept
    [[ $output == *"error[kernel-fault]"* && $output == *"device_code.json is damaged"* ]]
    [[ $output != *copy.cu* ]]
}
