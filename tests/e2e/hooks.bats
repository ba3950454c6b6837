#!/usr/bin/env bats
# Hooking a library from one table: tests/programs/hooks/table.c, linked into the preloaded object.
# shellcheck disable=SC2154  # bats sets $stderr
load ../lib/common

# The caller prints what it prints unhooked. The handlers' lines are left in $stderr.
run_hooked() {
    local folder=$BUILD/programs/hooks plain
    plain=$("$folder/caller" "$@")
    run -0 --separate-stderr "$CUTRACE" -- \
        env LD_PRELOAD="$folder/libcutrace-preload.so" "$folder/caller" "$@"
    [[ $output == "$plain" ]]
}

@test "handlers get floats and structs by value, and calls through the library's own PLT" {
    run_hooked
    diff - <(echo "$stderr") <<'END'
join id[127]=99 rank=3: 5
scale g=7 alpha=0.5 imaginary=9 beta=0.25
grow depth=4: 10
block size=-512 index=7
sampleAnyPitch in libsample.so: 114
END
}

@test "each copy's calls reach that copy, also when one is unloaded and loaded again" {
    cd "$BATS_TEST_TMPDIR"
    cp "$BUILD/programs/hooks/libsample.so" a.so
    cp a.so b.so
    run_hooked ./a.so -./b.so ./a.so -./b.so
    diff - <(echo "$stderr") <<'END'
sampleAnySerial in a.so: 1
sampleAnySerial in b.so: 1
sampleAnySerial in a.so: 2
sampleAnySerial in b.so: 1
END
}
