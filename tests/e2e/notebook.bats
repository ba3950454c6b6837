#!/usr/bin/env bats
# The Python package, and the Jupyter kernel under a real ipykernel.
# shellcheck disable=SC2154  # bats sets $output and $stderr
load ../lib/common
load ../lib/verdict

PYTHON=/usr/bin/python3

setup() {
    cd "$BATS_TEST_TMPDIR" || return
    use_fake_driver
    LD_LIBRARY_PATH+=:$BUILD/programs
    PATH=$BUILD/programs:$PATH
    mkdir home tmp
    export HOME=$PWD/home TMPDIR=$PWD/tmp PYTHONDONTWRITEBYTECODE=1
}

@test "cutrace.report() has the findings of the run so far, and of a stored trace" {
    export PYTHONPATH=$BUILD/share/cutrace/python
    trace -o kept -- $PYTHON -c '
import ctypes, cutrace
gpu = ctypes.CDLL("libsuite.so")
gpu.suite_work()
assert cutrace.is_active() and cutrace.report().errors == ()
ctypes.CDLL("libcuda.so.1").cuDeviceGet(ctypes.byref(ctypes.c_int()), 9)
assert cutrace.report().errors == ()
assert [each.id for each in cutrace.report(as_failed=True).errors] == ["no-device"]
gpu.suite_work()
gpu.suite_fault()
gpu.suite_sync()
report = cutrace.report()
(fault,) = report.errors
assert (report.verdict, fault.id, fault.certainty) == ("failed", "kernel-fault", "proven")
assert fault.data["fault"]["access"] == "write" and fault.title in str(report)
open("rules", "w").write("id=kernel-fault")
assert cutrace.report(suppress=["rules"]).errors == cutrace.report(suppress="rules").errors == ()'
    ((status == 0))
    proves_planted
    PATH=$BUILD/bin:$PATH run -1 $PYTHON -c '
import cutrace
print(cutrace.report("kept").errors[0].id, flush=True)
cutrace.report()'
    [[ $output == kernel-fault*'Error: this process is not recorded'* ]]
    PATH=$BUILD/bin:$PATH run -1 $PYTHON -c 'import cutrace; cutrace.report("absent")'
    [[ $output == *'Error: cutrace report: cannot read absent'* ]]
}

@test "a notebook shows each error once, below the cell that met it" {
    $PYTHON -c 'import ipykernel' || skip "needs python3-ipykernel"
    run -0 "$CUTRACE" kernel install --python $PYTHON -- --json "$PWD/report.json"
    run -0 $PYTHON "$ROOT/tests/programs/live/run_cells.py" \
        'import ctypes; gpu = ctypes.CDLL("libsuite.so"); assert gpu.suite_work() == 0' \
        'assert gpu.suite_exhaust_memory() == 0' \
        'gpu.suite_work(); undefined' \
        $'def step():\n    return gpu.suite_fault()  # the mistake' \
        $'step()\nassert gpu.suite_sync() == 0' \
        'print(1 + 1)' \
        'assert gpu.suite_work() == 0' \
        'import cutrace; print(cutrace.report().errors[-1].id)'
    tail -n 50 cell-*
    [[ ! -s cell-1 && $(<cell-2) == 'raised AssertionError'$'\n''error[out-of-memory]'*'In[2]:1'* ]]
    [[ $(<cell-3) == 'raised NameError' && $(<cell-6) == 2 && $(<cell-8) == kernel-fault ]]
    [[ $(<cell-5) == *'raised AssertionError'$'\n''error[kernel-fault]'*'In[5]:1 '*' step()'*'In[4]:2 '*'gpu.suite_fault()'*'restart the kernel' ]]
    [[ $(<cell-7) == *'after the kernel-fault above'* && $(<cell-7) != *'error['* ]]
    only_errors=$(jq -c '[.complete, (.findings[] | select(.severity == "error") | .id)]' report.json)
    [[ $only_errors == '[true,"out-of-memory","kernel-fault"]' ]]
    run -1 "$CUTRACE" report
    [[ $output == *'return gpu.suite_fault()'* ]]
    [[ -z $(find tmp -name '*.py') ]]
}

@test "a kernel that could not start is refused as it is installed" {
    run -2 "$CUTRACE" kernel install -- --mode fast
    [[ $output == *--mode* ]]
    run -2 "$CUTRACE" kernel install -- -o kept
    run -2 "$CUTRACE" kernel install -- --suppress rules
    [[ $output == *'give rules as an absolute path'* ]]
    run -2 "$CUTRACE" kernel install --python ./absent
    [[ $output == *'cannot run ./absent'* ]]
    printf '#!/bin/sh\nexec %s -S "$@"\n' $PYTHON >bare
    chmod +x bare
    mkdir old
    echo 'import sys; sys.version_info = (3, 9)' >old/sitecustomize.py
    PYTHONPATH=old run -2 "$CUTRACE" kernel install --python $PYTHON
    [[ ${#lines[@]} == 1 && $output == *'needs Python 3.10'* ]]
    run -2 "$CUTRACE" kernel install --python ./bare
    [[ $output == *'lacks ipykernel'* && -z $(ls -A home) ]]
}
