#!/usr/bin/env bats
# Real Julia on the fake driver. CUTRACE_TEST_JULIA names another than the one that is fetched.
# shellcheck disable=SC2016,SC2154  # jq has variables; bats sets $stderr
load ../lib/common
load ../lib/verdict

PROGRAMS=$ROOT/tests/programs/julia

# The scenario's traceback is the lines that its comments number, and then the wrapper's entry.
has_its_lines() {
    local julia=${CUTRACE_TEST_JULIA-} folder numbers
    if [[ ! $julia ]]; then
        folder=$("$ROOT/scripts/fetch-test-libraries" julia 2>&1) || skip "${folder%%$'\n'*}"
        julia=$folder/julia/bin/julia
    fi
    # Like the driver, it has no lines of its own.
    objcopy --strip-debug "$BUILD/programs/libsuite.so" libsuite.so
    LD_LIBRARY_PATH=$PWD:$LD_LIBRARY_PATH JULIA_DEPOT_PATH=$BATS_FILE_TMPDIR/depot: \
        JULIA_LOAD_PATH=$PROGRAMS/packages/Wrapper/x1Y2z:@stdlib \
        trace -- "$julia" --startup-file=no --threads=2 "$PROGRAMS/lines.jl" "$1"
    numbers=$(grep -on "$1 [0-9]" "$PROGRAMS/lines.jl" | sort -k2 | cut -d: -f1 | paste -sd,)
    proves_planted "(.culprits[0] | [.traceback[].line] == [$numbers, 7] and .site.line == [$numbers][-1]
        and (.site.file | endswith(\"/lines.jl\")) and all(.traceback[]; .language == \"julia\"))"
    [[ $stderr == *'Wrapper.jl:7 in launch '*' status = unchecked_launch()'* && $stderr != *boot.jl* ]]
}

@test "Julia: compiled and inlined functions, under the script's line and above a package's" {
    has_its_lines function
    [[ $stderr == *' in top-level scope '*' train(3)'*' in scale '*' Wrapper.launch()'* ]]
    [[ $stderr == *"first reported by cuStreamSynchronize at lines.jl:$(wc -l <"$PROGRAMS/lines.jl")"* ]]
}

@test "Julia: a task on another thread" {
    has_its_lines task
}

@test "Julia: a package's macro at the top level, which is interpreted" {
    has_its_lines top
}

@test "Julia: the line inside nested testsets" {
    has_its_lines testset
}
