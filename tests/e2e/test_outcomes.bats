#!/usr/bin/env bats
# An error that a passing test provoked is not blamed for a suite that fails elsewhere.
# shellcheck disable=SC2154,SC2030,SC2031  # bats sets $output and $stderr; each test is a subshell
load ../lib/common
load ../lib/verdict

SUITES=$ROOT/tests/programs/suites

setup() {
    cd "$BATS_TEST_TMPDIR" || return
    use_fake_driver
    LD_LIBRARY_PATH+=:$BUILD/programs
    export PYTHONDONTWRITEBYTECODE=1
}

blames_only_the_memory_test() {
    only_error out-of-memory '.test | endswith("memory")'
    [[ $stderr != *launch-rejected* ]]
}

judges_by_outcome() {
    FAILS=elsewhere trace -- "$@"
    ((status == 1))
    [[ $stderr != *'trace: '* ]]
    report_has '.verdict == "healthy" and
        [.findings[] | [.id, .incidental, (.test | endswith("provokes"))]] ==
        [["launch-rejected", true, true], ["out-of-memory", true, true]]'
    FAILS=memory trace -- "$@"
    blames_only_the_memory_test
}

@test "pytest, alone and under xdist" {
    /usr/bin/python3 -c 'import pytest, xdist' || skip "needs python3-pytest and python3-pytest-xdist"
    local pytest=(/usr/bin/python3 -m pytest -q -p no:cacheprovider "$SUITES/provoke_pytest.py")
    judges_by_outcome "${pytest[@]}"
    judges_by_outcome "${pytest[@]}" -n 1
}

@test "unittest, on each Python" {
    local python
    for python in /usr/bin/python3 "${PYENV_ROOT:-$HOME/.pyenv}"/versions/3.1[0-5].*/bin/python3; do
        [[ ! -x $python ]] || judges_by_outcome "$python" "$SUITES/provoke_unittest.py"
    done
}

@test "GoogleTest, where a test that exits has not passed" {
    [[ -d /usr/src/googletest ]] || skip "needs libgtest-dev"
    c++ -pthread -I"$ROOT" "$SUITES/provoke_googletest.cc" -lgtest_main -lgtest \
        "$BUILD/programs/libsuite.so" -o suite
    judges_by_outcome ./suite
    FAILS="exit" trace -- ./suite
    blames_only_the_memory_test
}

@test "Julia's testsets" {
    local folder
    folder=$("$ROOT/scripts/fetch-test-libraries" julia 2>&1) || skip "${folder%%$'\n'*}"
    export JULIA_DEPOT_PATH=$BATS_TEST_TMPDIR/depot:
    judges_by_outcome "$folder/julia/bin/julia" --startup-file=no -O0 "$SUITES/provoke_julia.jl"
}

@test "work in the handler of a Python exception does not show that the program went on" {
    local python script='import ctypes, sys
gpu = ctypes.CDLL("libsuite.so")
try:
    if gpu.suite_exhaust_memory():
        raise MemoryError
except MemoryError:
    if sys.argv[1] == "fatal":
        gpu.suite_work()
        raise
gpu.suite_work()
{}["learning_rate"]'
    for python in /usr/bin/python3 "${PYENV_ROOT:-$HOME/.pyenv}"/versions/3.1[0-5].*/bin/python3; do
        [[ -x $python ]] || continue
        trace -- "$python" -c "$script" fatal
        only_error out-of-memory
        trace -- "$python" -c "$script" caught
        report_has '.verdict == "healthy" and [.findings[].incidental] == [true]'
    done
}
