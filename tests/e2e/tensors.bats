#!/usr/bin/env bats
# Tensors in PyTorch's allocator, and who holds the memory when it runs out.
# shellcheck disable=SC2154  # bats sets $stderr
load ../lib/common
load ../lib/verdict

PROGRAMS=$ROOT/tests/programs/tensors

# Options for cutrace are in $options.
script() {
    # shellcheck disable=SC2086
    LD_LIBRARY_PATH=$LD_LIBRARY_PATH:$BUILD/fake/torch PYTHONDONTWRITEBYTECODE=1 \
        PYTHONPATH=$ROOT/tests/fakes/torch/site-packages \
        trace ${options-} -- python3 "$PROGRAMS/tensors.py" "$@"
}

line() {
    grep -n " line: $1\$" "$PROGRAMS/${2:-tensors.py}" | cut -d: -f1
}

never_names() {
    run ! grep -qE "tensors.py:$(line "$1")\b|\"line\": ?$(line "$1")\b" report.json
}

# Makes a copy of the allocator that looks like another framework's.
pool_of() {
    mkdir "$1"
    cp "$BUILD/fake/torch/libc10_cuda.so" "$1/pool.so"
    export FAKE_TORCH_SILENT=1 FAKE_TORCH_LIBRARY=$PWD/$1/pool.so
}

@test "a stale address gets its own tensor's lines, however many have been there since" {
    for squatters in 0 9000; do
        script stale "$squatters"
        only_error kernel-fault "(.evidence | index(\"allocator\")) and (.fault.buffer |
            [.kind, .size, .allocation_site.line, .free_site.line, .release_site.line] ==
            [\"tensor\", 33554432, $(line made), $(line dropped), $(line released)])"
        [[ $stderr == *'read a dropped tensor'*'data_ptr() does not keep it alive'* ]]
        never_names first-owner
        never_names squatter
    done
}

@test "a temporary's address is not blamed on the block's first owner" {
    script stale-unused
    only_error kernel-fault
    [[ $stderr == *"made and dropped at tensors.py:$(line temporary)"* ]]
    never_names first-owner
}

@test "a dropped tensor that is still mapped is a hint for a failed assertion" {
    script stale-data
    only_error kernel-fault '.fault.kind == "assert"'
    [[ $stderr == *"made at tensors.py:$(line made) and dropped at tensors.py:$(line dropped)"* ]]
}

@test "an overrun is measured against the tensor that the launch had, in any thread" {
    for case in overrun in-thread; do
        script "$case"
        only_error kernel-fault ".fault | .cause == \"index\" and (.buffer |
            [.kind, .size, .allocation_site.line, .free_site] == [\"tensor\", 4096, $(line small), null])"
    done
}

@test "a graph's stale address gets the tensor that it was captured with" {
    script graph
    only_error kernel-fault ".fault.buffer |
        [.allocation_site.line, .free_site.line] == [$(line cache), $(line replaced)]"
    [[ $stderr == *'after the graph was captured'* ]]
}

@test "without a hook it is a pool block, and has no first owner" {
    pool_of cupy
    script stale 0
    only_error kernel-fault '(.evidence | index("allocator") | not) and
        (.fault.buffer | .allocator_block and .allocation_site == null)'
    [[ $stderr == *'pool block'* ]]
    never_names first-owner
}

@test "a leak gives the lines that hold the memory, largest first, and a plot" {
    options='-o trace' script leak
    only_error out-of-memory ".details.cause == \"leak\" and .count == 1 and .evidence == [\"allocator\"] and
        [.holders[] | [.site.line, .caller.line, .count, .growing]] ==
        [[$(line layer), $(line keep), 215, true], [$(line batch), null, 72, true], [$(line weights), null, 8, false]]"
    [[ $stderr == *"memory from tensors.py:$(line keep) kept growing"*'held: 53.8 GiB in 215 tensors'* ]]
    "$CUTRACE" report --format html trace >page.html || true
    [[ $(grep -c '<polygon class="band' page.html) == 3 ]]
    grep -q '&lt;listcomp&gt;\|leak at' page.html
    run "$CUTRACE" report --redact trace
    [[ $output == *'held: 53.8 GiB in 215 tensors'* && $output != *"$PROGRAMS"* ]]
}

@test "PyTorch's own limit is found with no failing call, also after many that it survived" {
    for case in limit recover-then-leak; do
        script "$case"
        only_error out-of-memory ".details.cause == \"leak\" and .holders[0].caller.line == $(line keep)"
        [[ $stderr == *'its own limit'*set_per_process_memory_fraction* ]]
    done
}

@test "a limit that the program recovers from is not shown" {
    for case in recover recover-then-fail; do
        script "$case"
        report_has '.verdict == "healthy" and ([.findings[].incidental] | unique) == [true]'
        [[ $stderr != *out-of-memory* ]]
    done
}

@test "one call of a deep model is no leak" {
    script deep
    only_error out-of-memory '.details.cause == "working-set" and (.holders[0].growing | not)'
}

@test "a cache in small pieces is fragmentation" {
    script fragments
    only_error out-of-memory '.details.cause == "fragmentation" and .holders[0].kind == "cache"'
    [[ $stderr == *expandable_segments:True* ]]
}

@test "a pool that starves another allocator is named with its setting" {
    script starve
    only_error out-of-memory '.details.cause == "pool" and (.help[0] | test("empty_cache"))'
    pool_of jaxlib
    script starve
    only_error out-of-memory '.details.cause == "pool" and (.help[0] | test("XLA_PYTHON_CLIENT_MEM_FRACTION"))
        and (.holders[0] | [.kind, .owner, .site] == ["pool", "JAX", null])'
}

@test "light mode counts tensors once, and names no line" {
    options='--mode light' script leak
    only_error out-of-memory '([.holders[].site] | all(. == null)) and
        ([.holders[].bytes] | add // 0) <= (.details.held | tonumber)'
}

@test "a leak in plain CUDA is told from the other users of one allocating function" {
    trace -- hoard leak
    only_error out-of-memory "[.holders[:3][] | [.caller.line, .growing]] == [[$(line lost hoard.c), true],
        [$(line table hoard.c), false], [$(line scratch hoard.c), false]]"
    [[ $stderr == *"help: free what hoard.c:$(line allocate hoard.c) (under hoard.c:$(line lost hoard.c)) allocates"* ]]
}

@test "a leak from the driver's pool is found beside large weights, and building layers is none" {
    trace -- hoard pooled
    only_error out-of-memory '.details.cause == "leak" and [.holders[:2][].growing] == [false, true]'
    trace -- hoard layers
    only_error out-of-memory '.details.cause == "working-set"'
}

@test "a forked child that drops a tensor gets no record" {
    script fork
    [[ $output == 0 ]]
    report_has '.verdict == "healthy" and .complete and (.processes | length) == 1'
}
