#!/usr/bin/env bats
# Stacks carry the lines that Python itself sees. Runs on each interpreter on PATH, in pyenv and in
# CUTRACE_TEST_PYTHONS (paths, separated by colons).
load ../lib/common

PROGRAMS=$ROOT/tests/programs/core

setup_file() {
    local folder candidate version
    local describe='import os, sys, sysconfig
print("%d.%d%s %s" % (sys.version_info[0], sys.version_info[1],
    "t" if sysconfig.get_config_var("Py_GIL_DISABLED") else "", os.path.realpath(sys.executable)))'
    local -a folders candidates
    IFS=: read -ra folders <<<"$PATH"
    IFS=: read -ra candidates <<<"${CUTRACE_TEST_PYTHONS-}"
    for folder in "${folders[@]}" "${PYENV_ROOT:-$HOME/.pyenv}"/versions/*/bin; do
        [[ $folder == */shims ]] || candidates+=("$folder"/python3.{9..15}{,t})
    done
    for candidate in "${candidates[@]}"; do
        if [[ -x $candidate ]] && version=$("$candidate" -c "$describe"); then
            echo "$version"
        fi
    done | sort -u >"$BATS_FILE_TMPDIR/pythons"

    local -a build=(cc -pthread "$PROGRAMS/python_host.c"
        "$BUILD/fake/libcuda.so.1" -ldl)
    "${build[@]}" -shared -fPIC -o "$BATS_FILE_TMPDIR/host.so"
    "${build[@]}" -o "$BATS_FILE_TMPDIR/host"
}

setup() {
    use_fake_driver
    cd "$BATS_TEST_TMPDIR" || return
}

# Sets $pythons to the interpreters whose version matches the pattern.
require_python() {
    mapfile -t pythons < <(sed -En "s/^$1 //p" "$BATS_FILE_TMPDIR/pythons")
    ((${#pythons[@]})) || skip "needs Python $1 on PATH, in pyenv or in CUTRACE_TEST_PYTHONS"
}

record() {
    echo "running $*"
    rm -rf trace
    "$CUTRACE" -o trace -- "$@" >expected
}

record_case() {
    record "$1" "$PROGRAMS/python_lines.py" "$BATS_FILE_TMPDIR/host.so" "$2"
}

check() {
    python3 "$PROGRAMS/python_check.py" trace "$@" <expected
}

check_version() {
    local python name
    require_python "$1"
    for python in "${pythons[@]}"; do
        for name in lines main names reuse fork; do
            record_case "$python" "$name"
            check
        done
        record_case "$python" busy
        check busy
        # A thread that the exit stops inside an event can take the last flow events with it.
        record_case "$python" ending
        check anywhere
    done
}

@test "Python 3.10: own and main thread, names, reused code, fork, exit, busy main thread" {
    check_version 3.10
}

@test "Python 3.11: the same" {
    check_version 3.11
}

@test "Python 3.12: the same" {
    check_version 3.12
}

@test "Python 3.13: the same" {
    check_version 3.13
}

@test "Python 3.14: the same" {
    check_version 3.14
}

@test "Python 3.15: the same" {
    check_version 3.15
}

@test "free-threaded Python 3.13: the same" {
    check_version 3.13t
}

@test "free-threaded Python 3.14: the same" {
    check_version 3.14t
}

@test "free-threaded Python 3.15: the same" {
    check_version 3.15t
}

@test "an unknown interpreter gives native frames only, and the report says so" {
    require_python 3.9
    record_case "${pythons[0]}" lines
    check none
    record_case "${pythons[0]}" fault
    run -1 "$CUTRACE" report trace
    [[ $output == *"note: the script's lines are missing: cutrace cannot read those of Python 3.9."* ]]
}

@test "frames that come from malloc are read too" {
    require_python '3.1[0-5]'
    PYTHONMALLOC=malloc record_case "${pythons[0]}" main
    check
    PYTHONMALLOC=malloc record_case "${pythons[0]}" busy
    check busy
}

@test "an embedded interpreter is loaded late and locally, restarted and unloaded" {
    local python library tried=0
    require_python '3.1[0-5]t?'
    for python in "${pythons[@]}"; do
        library=$("$python" -c 'from sysconfig import get_config_var as get
print(get("LIBDIR") + "/libpython" + get("LDVERSION") + ".so")')
        [[ -e $library ]] || continue
        PYTHONHOME=$("$python" -c 'import sys; print(sys.base_prefix)') \
            record "$BATS_FILE_TMPDIR/host" "$library"
        check
        tried=$((tried + 1))
    done
    ((tried)) || skip "needs a shared libpython"
}

@test "when the table is full, a new stack keeps its innermost frames" {
    require_python '3.1[0-5]'
    record_case "${pythons[0]}" full
    check
}

@test "the first-failure context repeats the culprit's script frames" {
    local line
    require_python '3.1[0-5]'
    record_case "${pythons[0]}" fault
    line=$(grep -n '# culprit' "$PROGRAMS/python_lines.py" | cut -d: -f1)
    babeltrace2 trace/ctf | sed -n '/:snapshot:/,/:snapshot_end:/p' |
        grep ":script_frame:.*\"case_fault\".*python_lines.py\", line = $line,"
}
