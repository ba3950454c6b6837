#!/usr/bin/env bats
# The project's own checks: the test runner's list of skips, and the layers.
load ../lib/common

setup() {
    cd "$BATS_TEST_TMPDIR" || return
}

# Runs a suite in which one test passes and one skips for that reason.
run_skipping() {
    printf '%s\n' '@test "passes" { true; }' "@test \"skips\" { skip '$2'; }" >suite.bats
    run env -i PATH="${PATH#"$BATS_LIBEXEC":}" CI="$1" "$ROOT/tests/run" suite.bats
}

# The check finds the problem in a tree with only that file and line; or none, if none is given.
layers_say() {
    rm -rf tree && mkdir -p "tree/${1%/*}" && echo "$2" >"tree/$1"
    run "$ROOT/scripts/check_layers.py" tree
    if (($# == 2)); then
        [[ $status == 0 && -z $output ]]
    else
        [[ $status == 1 && $output == "$1"*"$3"* ]]
    fi
}

@test "in CI a skip fails unless its reason is listed" {
    run_skipping true "needs Python 3.14t on PATH, in pyenv or in CUTRACE_TEST_PYTHONS"
    [[ $status == 0 && $output == *"1 passed, 0 failed, 1 skipped" ]]
    for reason in "needs cmake" ""; do
        run_skipping true "$reason"
        [[ $status == 1 && $output == *"(not in tests/allowed-skips)"*"1 failed, 0 skipped" ]]
    done
}

@test "outside CI a test may skip for any reason" {
    run_skipping "" "needs cmake"
    [[ $status == 0 && $output == *"1 passed, 0 failed, 1 skipped" ]]
}

@test "an include may only point down" {
    layers_say analyzer/rules/a.c '#include "analyzer/model/model.h"'
    layers_say analyzer/model/a.c '#include "analyzer/findings/finding.h"' "higher layer"
    layers_say cli/storage/a.c '#include "cli/run/child.h"' "higher layer"
    layers_say format/a.h '#include "common/text.h"' "may include only"
    layers_say preload/libc/a.c '#include "common/text.h"' "may include only"
    layers_say preload/a.c '#include "preload/recorder/map.h"' "only preload/recorder/ may"
    layers_say cli/run/a.c '#include <lttng/lttng.h>' "cli/lttng/ may"
    layers_say analyzer/read/a.c '#include <babeltrace2/babeltrace.h>' "analyzer/read/ctf/ may"
    layers_say analyzer/new/a.c '' "no place in LAYERS"
}

@test "a rule may not open a file" {
    layers_say analyzer/read/a.c 'int file = open(path, O_RDONLY);'
    layers_say analyzer/rules/a.c 'int file = open(path, O_RDONLY);' "calls open()"
    layers_say analyzer/rules/a.c '#include "analyzer/read/load.h"' "before the rules run"
}

@test "a folder may hold 25 modules" {
    mkdir -p tree/common && touch tree/common/{1..25}.{c,h}
    run -0 "$ROOT/scripts/check_layers.py" tree
    touch tree/common/26.c
    run -1 "$ROOT/scripts/check_layers.py" tree
    [[ $output == "common/: has 26 modules"* ]]
}
