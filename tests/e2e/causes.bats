#!/usr/bin/env bats
# Failures that are not faults: each gives one error, and a program that recovers gives none.
load ../lib/common
load ../lib/verdict

rejects() {
    trace -- causes rejected "$1"
    only_error launch-rejected ".class == \"code\" and (.title | contains(\"$2\")) and
        [.details | .exceeded, .asked, .limit] == [\"$3\", \"$4\", \"$5\"]"
}

@test "a rejected launch gives the kernel, the value and the limit" {
    rejects threads scatter threads 2048 1024
    rejects bounds fill 'kernel threads' 512 256
    rejects zero-grid scatter grid.x 0 1
    rejects big-grid scatter grid.y 70000 65535
    rejects shared scatter 'shared memory' 100000 49152
    report_has '.findings[0].help[0] | contains("MaxDynamicSharedMemorySize, 100000")'
}

@test "a rejected launch is made up for only by one on the same buffers" {
    trace -- causes after-rejection careless
    only_error launch-rejected '.details.asked == "2048"'
    trace -- causes after-rejection tuner
    report_has '[.findings[] | [.id, .severity]] == [["launch-rejected", "warning"]]'
}

@test "running out of memory accounts for the GPU's memory" {
    trace -- causes out-of-memory
    only_error out-of-memory '.class == "resources" and (.details | del(.cause) | map_values(tonumber) |
        .asked > .free and .held > .asked and .free + .held + .held_elsewhere == .total)'
}

@test "a thread with no context is told which thread made one" {
    trace -- causes no-context
    only_error no-context '(.title | contains("main thread") | not) and
        any(.notes[]; contains("(the main thread) made a context on GPU 0, from gpu_open"))'
}

@test "a forked child is told where its parent initialised CUDA" {
    trace -- causes fork
    only_error fork-after-init 'any(.notes[]; contains("initialised it, from gpu_open"))'
}

@test "the call and thread that broke a capture are named" {
    trace -- causes capture
    only_error capture-invalidated '.follow_on > 0 and
        (.title | test("^cuMemAlloc in thread [0-9]+ broke")) and
        any(.notes[]; contains("(the main thread) began the capture in global mode")) and
        any(.help[]; contains("ThreadLocal"))'
}

@test "a hardware error names the GPU and blames no kernel" {
    for code in 214 220; do
        FAKE_CUDA_FAIL=cuCtxSynchronize:2:$code trace -- causes hardware
        only_error hardware-fault ".class == \"hardware\" and .error.code == $code and
            .culprits == [] and (tostring | test(\"GPU-[0-9a-f]{8}\"))"
    done
}

@test "any other failed call is explained" {
    trace -- causes bad-copy
    only_error api-error 'any(.notes[]; startswith("that means: ")) and
        any(.help[]; endswith("cutrace explain 1"))'
}

@test "a recovered error is a warning, even if the command fails later" {
    is_undisturbed healthy allocator
    is_undisturbed healthy autotuner
    for pair in allocator:out-of-memory autotuner:launch-rejected; do
        trace -- sh -c "healthy ${pair%:*}; exit 1"
        report_has "[.findings[] | [.id, .severity]] | unique == [[\"${pair#*:}\", \"warning\"]]"
    done
}
