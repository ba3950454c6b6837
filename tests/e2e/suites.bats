#!/usr/bin/env bats
# Launches and errors are given to their tests, under the real runners.
# shellcheck disable=SC2154,SC2030,SC2031  # bats sets $output and $stderr; each test is a subshell
load ../lib/common
load ../lib/verdict

SUITES=$ROOT/tests/programs/suites

setup() {
    cd "$BATS_TEST_TMPDIR" || return
    use_fake_driver
    LD_LIBRARY_PATH+=:$BUILD/programs
    # Only a call that waits is told of a fault, however slow the machine.
    export FAKE_CUDA_NOTICE_MS=600000 PYTHONDONTWRITEBYTECODE=1
}

require_pytest() {
    /usr/bin/python3 -c 'import pytest, xdist' || skip "needs python3-pytest and python3-pytest-xdist"
}

# pytest_class CLASS [CUTRACE OPTION...] [-- PYTEST OPTION...]
pytest_class() {
    local class=$1 options=()
    shift
    while (($#)) && [[ $1 != -- ]]; do
        options+=("$1")
        shift
    done
    require_pytest
    cp "$SUITES/under_pytest.py" s.py
    T=s.py::Test$class::test_
    trace "${options[@]}" -- /usr/bin/python3 -m pytest -q --tb=no -rN -p no:cacheprovider \
        "s.py::Test$class" "${@:2}"
}

# blames TEST FIRST_TO_SEE VICTIM_COUNT
blames() {
    only_error kernel-fault "[.test, .tests, .first_seen.test, .victim_count] ==
        [\"$1\", [\"$1\"], \"$2\", $3] and (.victims | length) == $3"
}

noted() {
    report_has "any(.findings[0].notes[]; contains(\"$1\"))"
}

@test "pytest: the test that launched the fault, the first to see it, and the victims" {
    pytest_class Fault
    blames "${T}culprit" "${T}first" 7
    only_error kernel-fault ".certainty == \"proven\" and .victims[-1] == \"${T}getter\" and
        .details.later_tests_without_error == null"
    [[ $output == *"7 failed, 14 passed"* && $stderr == *"follow from this one, which reached 7 tests"* ]]
}

@test "pytest: late in a long suite, which leaves few of its tests in the state channel" {
    BEFORE=700 AFTER=210 pytest_class Fault -o trace
    blames "${T}culprit" "${T}first" 212
    babeltrace2 trace/ctf >events
    (($(grep -c ':test_change:' events) > 3 * 900))
    (($(grep -c ':test:' events) < 1024 + 2 * 220))
}

@test "pytest: light mode" {
    pytest_class Fault --mode light
    blames "${T}culprit" "${T}first" 7
}

@test "xdist: the worker's tests" {
    pytest_class Fault -- -n 2 --dist loadscope
    blames "${T}culprit" "${T}first" 7
}

@test "pytest: a fault in a teardown, and a later test that never asks the driver" {
    pytest_class Fixture
    blames "${T}culprit" "${T}first" 1
    report_has '.findings[0].details | .test_phase == "teardown" and .later_tests_without_error == "1"'
}

@test "pytest: candidates from two tests blame neither, unless the address picks one" {
    pytest_class Rivals --marks off
    only_error kernel-fault ".certainty == \"likely\" and .test == \"${T}culprit\""
    FAKE_CUDA_FAULT_RECORD=none pytest_class Rivals --marks off
    only_error kernel-fault ".certainty == \"candidates\" and .test == null and
        (.tests | sort) == [\"${T}culprit\", \"${T}innocent\"] and .victims == [\"${T}first\"]"
    noted "different tests"
}

@test "pytest: an error that is counted once lists every test that provoked it" {
    pytest_class OnPurpose
    report_has "[.findings[] | [.id, .tests, .victims]] == [
        [\"launch-rejected\", [\"${T}refused[a]\", \"${T}refused[b]\", \"${T}refused[c]\"], []],
        [\"out-of-memory\", [\"${T}memory\", \"${T}memory_elsewhere\"], []]]"
}

@test "suppressing one test leaves the same error in another" {
    printf '%s\n' 'test=*test_refused?a?' 'test=*test_memory*' >some
    pytest_class OnPurpose --suppress some
    report_has '[.findings[].id] == ["launch-rejected"]'
    printf '%s\n' 'test=*test_refused*' 'test=*test_memory*' >all
    pytest_class OnPurpose --suppress all
    report_has '.verdict == "healthy" and .findings == []'
}

@test "pytest: a test that clears the environment and launches from a thread" {
    pytest_class Environment
    blames "${T}culprit" "${T}culprit" 0
}

@test "pytest: a process that a test starts" {
    pytest_class Child
    blames "${T}culprit" "${T}culprit" 0
}

@test "pytest: the test survives a SIGKILL, though it never called the driver" {
    pytest_class Killed
    only_error process-killed ".test == \"${T}killed\""
}

@test "pytest: a healthy suite is silent" {
    pytest_class Healthy
    ((status == 0))
    [[ -z $stderr ]]
    report_has '.verdict == "healthy" and .complete and .findings == []'
}

@test "an error in every test of a long suite stops filling the state channel, and says so" {
    trace -o trace -- python3 "$SUITES/long_suite.py" errors 6000
    only_error launch-rejected '.count == 6000 and (.tests | length == 4097 and .[-1] == "(unknown test)")'
    (($(babeltrace2 trace/ctf | grep -c ':test_error:') == 4097))
}

@test "victims past the list are counted, and a long name is cut at a whole character" {
    trace -- python3 "$SUITES/long_suite.py" victims 9000
    only_error kernel-fault '.victim_count == 9000 and .test == "culprit" + "é" * 508'
}

@test "threads launch while the environment changes" {
    trace -- python3 "$SUITES/long_suite.py" race 2000
    blames racing racing 0
}

unittest_classes() {
    trace "${OPTIONS[@]}" -- "${PYTHON:-/usr/bin/python3}" "$SUITES/under_unittest.py" "$@"
}

@test "unittest: inherited and generated methods, on each Python" {
    local tried=0 PYTHON
    for PYTHON in /usr/bin/python3 "${PYENV_ROOT:-$HOME/.pyenv}"/versions/3.1[0-5].*/bin/python3; do
        [[ -x $PYTHON ]] || continue
        unittest_classes Innocent Guilty
        blames __main__.Guilty.test_b_inherited __main__.Guilty.test_c_first 5
        report_has '.findings[0].victims[-1] == "__main__.Guilty.test_e_2"'
        unittest_classes InTearDownClass
        blames __main__.InTearDownClass.tearDownClass __main__.InTearDownClass.tearDownClass 0
        tried=$((tried + 1))
    done
    ((tried)) || skip "needs Python"
}

@test "unittest: light mode" {
    OPTIONS=(--mode light)
    unittest_classes Innocent Guilty
    blames __main__.Guilty.test_b_inherited __main__.Guilty.test_c_first 5
}

@test "unittest: setUp, setUpClass, another thread and a deep stack" {
    unittest_classes Deep
    blames __main__.Deep.test_b_culprit __main__.Deep.test_c_first 1
    unittest_classes InSetUp
    blames __main__.InSetUp.test_only __main__.InSetUp.test_only 0
    report_has '.findings[0].details.test_phase == "setup"'
    unittest_classes InSetUpClass
    blames __main__.InSetUpClass.setUpClass __main__.InSetUpClass.test_only 1
    unittest_classes InThread
    blames __main__.InThread.test_b_culprit __main__.InThread.test_c_first 1
}

GOOGLETEST=/usr/src/googletest/googletest

# googletest_program NAME OPTION...
googletest_program() {
    [[ -d $GOOGLETEST ]] || skip "needs libgtest-dev"
    PROGRAM=$BATS_FILE_TMPDIR/$1
    [[ -x $PROGRAM ]] || c++ -pthread -I"$ROOT" "$SUITES/under_googletest.cc" "${@:2}" \
        "$BUILD/programs/libsuite.so" -o "$PROGRAM"
}

googletest() {
    trace "${OPTIONS[@]}" -- "$PROGRAM" "--gtest_filter=Before.*:$1:After.*"
}

@test "GoogleTest: static and stripped, with plain, typed and parameterised names" {
    googletest_program static -s -Wl,--gc-sections -lgtest
    googletest 'Plain.*'
    blames Plain.HasANameTooLongForASmallString After.First 2
    googletest 'Typed*'
    blames Typed/1.Scatters After.First 2
    trace -- "$PROGRAM" '--gtest_filter=Small*'
    blames Small/Sized.Scatters/1 Small/Sized.Scatters/2 1
}

@test "GoogleTest: a suite's set-up, a thread, light mode, and calls before and after the tests" {
    googletest_program static -s -Wl,--gc-sections -lgtest
    googletest 'Fixture.*'
    blames Fixture After.First 2
    OPTIONS=(--mode light)
    CALL_EARLY=1 googletest 'Thread.*'
    blames Thread.Faults After.First 2
    FAULT_LATE=1 FAKE_CUDA_NOTICE_MS=0 googletest None
    only_error kernel-fault '.test == null and .victims == []'
}

@test "GoogleTest: shared, with the old string ABI and no RTTI" {
    local flags=(-D_GLIBCXX_USE_CXX11_ABI=0 -fno-rtti)
    [[ -d $GOOGLETEST ]] || skip "needs libgtest-dev"
    c++ "${flags[@]}" -s -shared -fPIC -I$GOOGLETEST $GOOGLETEST/src/gtest-all.cc -o libgtest.so
    googletest_program shared "${flags[@]}" "$PWD/libgtest.so"
    googletest 'Plain.*'
    blames Plain.HasANameTooLongForASmallString After.First 2
}

configure() {
    command -v ctest >/dev/null || skip "needs cmake"
    cmake -S "$SUITES/cmake" -B "build folder" -DPROGRAMS="$BUILD/programs" >/dev/null
}

@test "CTest: each process has its test, in parallel, through shells and an exec" {
    configure
    trace -- ctest --test-dir "build folder" -j 4
    report_has '[.findings[] | {key: .culprits[0].kernel | sub("\\(.*"; ""), value: .tests | sort}] |
        from_entries == {scatter: ["store (wild) \"one\""], gather: ["through_exec"],
            guard: ["through_shell"], check: ["variable_assert"], unpack: ["variable_misaligned"],
            tally: ["twin_a or twin_b"], stage: ["folder_here", "folder_root"]}'
}

@test "CTest: with cutrace inside the test, and GoogleTest inside that" {
    command -v ctest >/dev/null || skip "needs cmake"
    googletest_program static -s -Wl,--gc-sections -lgtest
    echo "add_test(inner [==[$CUTRACE]==] --json report.json -- $PROGRAM --gtest_filter=Thread*)" \
        >more.cmake
    echo 'include("more.cmake") # as gtest_discover_tests does' >CTestTestfile.cmake
    ctest
    report_has '.findings[0] | .test == "Thread.Faults" and .details.started_by_test == "inner"'
}

julia_scenario() {
    local folder
    folder=$("$ROOT/scripts/fetch-test-libraries" julia 2>&1) || skip "${folder%%$'\n'*}"
    JULIA_DEPOT_PATH=$BATS_FILE_TMPDIR/depot: trace "${OPTIONS[@]}" -- "$folder/julia/bin/julia" \
        --startup-file=no -O0 "$SUITES/under_julia.jl" "$1"
}

@test "Julia: nested testsets" {
    julia_scenario alone
    blames "arrays/size 2" arrays/first 2
    report_has '.findings[0].victims[1] == "arrays/spawned ✓"'
}

@test "Julia: a task that a testset spawns, in light mode, and a launch after the last testset" {
    OPTIONS=(--mode light)
    julia_scenario task
    blames tasks/culprit tasks/first 1
    julia_scenario outside
    only_error kernel-fault '.test == null and .first_seen.test == null'
}

@test "Julia: Distributed workers" {
    julia_scenario workers
    blames "sorting/size 3" sorting/first 2
}

@test "any other runner gets the process and its command line" {
    trace -- sh -c "$BUILD/programs/fault store 107; exit 3"
    only_error kernel-fault '.test == null and .tests == [] and .command[1:] == ["store", "107"]'
    [[ $stderr == *"fault store 107"* ]]
}
