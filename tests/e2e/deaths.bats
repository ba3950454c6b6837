#!/usr/bin/env bats
# Processes that are killed or crash, and those that are ended in the ordinary way.
# shellcheck disable=SC2016,SC2154  # inner shells expand; bats sets $output and $stderr

load ../lib/common
load ../lib/verdict

PYTHON=(/usr/bin/python3 "$ROOT/kernels/python/deaths.py")
AWAIT='until [ -e id ]; do sleep 0.01; done'

setup_file() {
    ulimit -c 0
}

no_death() {
    report_has 'all(.findings[]; .id | startswith("process-") | not) and .verdict != "failed"'
}

# Starts cutrace in the background, and waits for the worker's id.
start() {
    "$CUTRACE" --json report.json "$@" >out 2>err 3>&- &
    launcher=$!
    eventually test -e id
}

finish() {
    wait "$launcher" || true
    stderr=$(<err)
    echo "$stderr"
}

kernel_keeps_statuses() {
    printf '%s\n' 6.15 "$(uname -r)" | sort -CV
}

# Runs the words with a cgroup hierarchy and a /proc/vmstat that the test writes.
with_counters() {
    mkdir -p cgroup/memory
    unshare --mount sh -c 'mount --bind cgroup /sys/fs/cgroup && mount --bind vmstat /proc/vmstat &&
        exec "$@"' sh "$@"
}

# The command raises these counters, and the worker is then killed.
starve() {
    echo "oom_kill 4" >vmstat
    run --separate-stderr with_counters "$CUTRACE" --json report.json -- sh -c \
        'for file in $1; do echo "oom_kill 5" 1<>"$file"; done; eval "$2"; exit 1' sh "$@"
    echo "$stderr"
}

make_cgroup() {
    require_mount_namespace
    mkdir -p cgroup/memory
    echo "oom_kill 4" | tee cgroup/memory.events >cgroup/memory/memory.oom_control
    echo 268435456 | tee cgroup/memory.max >cgroup/memory/memory.limit_in_bytes
}

@test "a worker killed from outside is named with its last call and the host's memory" {
    start -- sh -c 'sh -c "mortal stay; true"; true'
    kill -KILL "$(<id)"
    finish
    only_error process-killed ".process.pid == $(<id) and .details.signal == \"SIGKILL\" and
        .details.last_call != null and (.details.resident_bytes | tonumber) > 0"
    [[ $stderr == *"host memory: it held"* && $stderr != *"out of host memory"* ]]
}

@test "out of host memory takes a rise in the cgroup's count, and explains one death" {
    make_cgroup
    starve "cgroup/memory.events cgroup/memory/memory.oom_control vmstat" "mortal killed; mortal killed"
    report_has '[.findings[] | [.id, .class, .details.cause]] ==
        [["process-killed", "resources", "host-memory"], ["process-killed", "environment", null]]'
    [[ $stderr == *"out of host memory"*"its cgroup may use 256 MiB"* ]]
}

@test "the host's count speaks only where the cgroup has none" {
    make_cgroup
    starve vmstat "mortal killed"
    only_error process-killed '.details.cause == null'
    rm -r cgroup
    starve vmstat "mortal killed"
    only_error process-killed '.details.cause == "host-memory" and .certainty == "likely"'
}

@test "a process without CUDA is reported if it ran out of host memory" {
    make_cgroup
    starve "cgroup/memory.events cgroup/memory/memory.oom_control" \
        "/usr/bin/python3 -c 'import signal; signal.raise_signal(9)'"
    only_error process-killed '.title == "python3 was killed: out of host memory"'
}

@test "multiprocessing's workers are reported however they were started" {
    for method in fork spawn forkserver; do
        trace -- "${PYTHON[@]}" killed "$method"
        only_error process-killed ".process.pid == ${output#worker: } and .details.last_call == \"cuMemAlloc\""
    done
}

@test "a data loader's worker is reported though it makes no CUDA call" {
    for method in fork spawn; do
        trace -- "${PYTHON[@]}" loader-killed "$method"
        only_error process-killed ".process.pid == ${output#worker: }"
    done
}

@test "the finding names the test, in an xdist worker and in its child" {
    cat >test_job.py <<'END'
import deaths
def test_fine(): deaths.use_gpu()
def test_loader(): deaths.loader_killed("fork")
def test_greedy(): deaths.work_and_be_killed()
END
    PYTHONPATH=$ROOT/kernels/python PYTHONDONTWRITEBYTECODE=1 trace -- /usr/bin/python3 -m pytest -q -n 1
    report_has '[.findings[] | [.id, .test]] ==
        [["process-killed", "test_job.py::test_loader"], ["process-killed", "test_job.py::test_greedy"]]'
}

@test "a crash while the driver loads code names the call and the image" {
    trace -- mortal crash-loading
    ((status == 139))
    only_error process-crashed '.details.signal == "SIGSEGV" and
        .first_seen.call == "cuModuleLoadData" and (.details.image | endswith("/mortal")) and
        (.details.image_code | contains("compute_")) and any(.first_seen.stack[]; .function == "crash_loading")'
    cp "$ROOT/tests/programs/core/kernels.ptx" .
    trace -- mortal crash-loading kernels.ptx
    only_error process-crashed ".details.image == \"$(realpath kernels.ptx)\""
    trace -- mortal crash-looking-up
    only_error process-crashed '.first_seen.call == "cuModuleGetFunction" and (.details.image | endswith("/mortal"))'
}

@test "a crash in a launch names the kernel, whose code may be loaded only then" {
    CUDA_LAUNCH_BLOCKING=1 trace -- mortal crash-launching
    only_error process-crashed '.first_seen.call == "cuLaunchKernel" and
        (.details.kernel | startswith("wait_for")) and (.details.image | endswith("/mortal"))'
}

@test "a crash outside any call names the last one and no image, and equal crashes merge" {
    trace -- sh -c 'mortal crash; mortal crash; true'
    only_error process-crashed '(.processes | length) == 2 and .details.image == null and
        .details.last_call == "cuStreamSynchronize" and .details.call_in_progress == null'
}

@test "a crash in a destructor is reported" {
    CRASH_AT_EXIT=1 trace -- mortal work
    only_error process-crashed '.when == "finalizer"'
}

@test "every way of waiting gives the signal, and the parent its usual answer" {
    for how in wait wait3 wait4 waitid waitpid system popen; do
        local plain
        plain=$(parent "$how" 'exec mortal crash')
        run --separate-stderr parent without-pidfds "$CUTRACE" --json report.json -- parent "$how" 'exec mortal crash'
        [[ $output == "$plain" ]]
        only_error process-crashed '.details.signal == "SIGSEGV"'
    done
}

@test "the kernel gives the status that no parent collects in sight" {
    kernel_keeps_statuses || skip "needs Linux 6.15"
    for how in raw ignore; do
        rm -f id
        start -- parent "$how" 'exec mortal stay'
        eventually sh -c 'grep -qs "^Pid:.$1$" /proc/"$2"/fdinfo/*' sh "$(<id)" "$launcher"
        kill -SEGV "$(<id)"
        finish
        only_error process-crashed '.details.signal == "SIGSEGV"'
    done
}

@test "with no status from a parent or the kernel, the verdict is unknown" {
    run parent without-pidfds "$CUTRACE" --json report.json -- parent ignore 'exec mortal crash'
    report_has '.verdict == "unknown" and (.findings[0] | .id == "process-killed" and
        .severity == "warning" and .details.signal == null)'
}

@test "a program's own handlers are left alone" {
    is_undisturbed mortal handle-and-recover
    trace -- mortal handle-and-exit
    ((status == 11))
    only_error process-crashed '.details.signal == "SIGSEGV"'
}

@test "an abort after a kernel fault is its consequence" {
    trace -- mortal abort-after-fault
    proves_planted '.details.signal == "SIGABRT"'
}

@test "a parent may end its workers" {
    is_undisturbed "${PYTHON[@]}" ordinary fork
    is_undisturbed "${PYTHON[@]}" ordinary forkserver
    for end in 'kill $!' 'kill -KILL $!' 'kill -PIPE $!' 'env kill $!'; do
        rm -f id
        trace -- sh -c "mortal stay & $AWAIT; $end; wait; exit 1"
        no_death
    done
}

@test "a busy worker's shutdown leaves no doubt when something else fails" {
    trace -- sh -c "mortal keep-busy & $AWAIT; kill \$!; wait; exit 1"
    report_has '.verdict == "healthy" and .findings == []'
    rm id
    trace -- sh -c "mortal keep-busy & $AWAIT; env kill \$!; wait \$!"
    report_has '.verdict == "unknown" and [.findings[].id] == ["unfinished-work"]'
    [[ $stderr == *"ended by SIGTERM from process "*" (kill)"* && $stderr != *"still running"* ]]
}

@test "a worker that is ended in a long wait shows its kernel and its call" {
    local stalled='until ls t/live/*.stall.gz >/dev/null 2>&1; do sleep 0.05; done'
    for signal in TERM KILL ALRM ABRT; do
        rm -rf t
        trace -o t -- sh -c "mortal stay & $stalled; kill -$signal \$!; wait; exit 1"
        report_has '.verdict != "healthy" and (.findings[-1] | .id == "unfinished-work" and
            (.culprits[0].kernel | test("wait_for")) and .first_seen.call == "cuStreamSynchronize")'
        [[ $stderr == *"ended by SIG$signal from its parent"* ]]
    done
}

@test "a crash follows from an error only if no work succeeded in between" {
    trace -- mortal abort-after-shortage
    only_error out-of-memory '.details.signal == "SIGABRT"'
    echo id=out-of-memory >rules
    trace --suppress rules -- mortal abort-after-shortage and-work
    only_error process-crashed
}

@test "suppressing an error hides its own abort, but no other crash" {
    printf 'id=%s\n' out-of-memory kernel-fault >rules
    trace --suppress rules -- mortal crash-after-shortage
    only_error process-crashed '.details.signal == "SIGSEGV"'
    trace --suppress rules -- mortal abort-after-fault
    report_has '.verdict == "healthy" and .suppressed == 1'
    echo id=hang >rules
    trace --suppress rules -- mortal crash-after-shortage
    only_error out-of-memory '.details.signal == "SIGSEGV"'
}

@test "a crash in a later test is its own, and no suppression of an earlier error hides it" {
    cp "$ROOT/tests/programs/deaths/later_crash.py" .
    export PYTHONPATH=$ROOT/kernels/python PYTHONDONTWRITEBYTECODE=1 PTX=$ROOT/tests/programs/core/kernels.ptx
    local pytest=(/usr/bin/python3 -m pytest -q later_crash.py -k)
    printf 'id=%s\n' out-of-memory kernel-fault >rules
    for cause in shortage fault; do
        trace -- "${pytest[@]}" "$cause or segv"
        report_has 'any(.findings[]; .id == "process-crashed" and .test == "later_crash.py::test_segv")'
        trace --suppress rules -- "${pytest[@]}" "$cause or segv"
        only_error process-crashed '.test == "later_crash.py::test_segv"'
    done
    trace --suppress rules -- "${pytest[@]}" "fault or victim"
    only_error process-crashed '.test == "later_crash.py::test_victim"'
    echo id=hang >rules
    trace --suppress rules -- "${pytest[@]}" "fault or victim"
    only_error kernel-fault '.details.signal == "SIGABRT"'
}

@test "timeout, a signal to the group and the parent's own end may all end a worker" {
    trace -- sh -c "timeout -s KILL 100 sh -c 'mortal stay; true' & $AWAIT; kill -ALRM \$!; wait"
    no_death
    rm id
    trace -- sh -c "mortal stay-with-parent & $AWAIT"
    no_death
}

@test "a signal for cutrace is the user's, and one for a worker alone is not" {
    start -- mortal stay
    kill -TERM "$launcher"
    finish
    report_has 'all(.findings[]; .id != "process-killed")'
    rm id
    start -- mortal stay
    kill -TERM "$(<id)"
    finish
    only_error process-killed '.details.signal == "SIGTERM"'
}

@test "SIGKILL from a sibling is reported with its sender" {
    trace -- sh -c "mortal stay & $AWAIT; sh -c \"kill -KILL \$!\"; wait \$!"
    only_error process-killed '.details.sender | endswith("(sh)")'
}

@test "clearing up after a dead worker does not excuse its death" {
    trace -- /usr/bin/python3 -c 'import os, subprocess
worker = subprocess.Popen(["mortal", "killed"])
while open(f"/proc/{worker.pid}/stat").read().split()[2] != "Z": os.sched_yield()
os.kill(worker.pid, 9)
worker.wait()'
    only_error process-killed
}

@test "programs without CUDA may crash, even after an exec from one with it" {
    trace -- sh -c 'sh -c "kill -SEGV \$\$"; sh -c "kill -KILL \$\$"; mortal work; exit 1'
    report_has '.findings == [] and .complete'
    trace -- mortal become sh -c 'kill -SEGV $$'
    report_has '.findings == [] and .complete'
}

@test "a re-executed program is followed" {
    trace -- mortal become mortal crash
    only_error process-crashed '.command == ["mortal", "crash"]'
}

@test "GoogleTest's death tests are no deaths" {
    c++ "$ROOT/tests/programs/deaths/death_test.cc" "$BUILD/fake/libcuda.so.1" -lgtest_main -lgtest -o death_test
    for style in fast threadsafe; do
        trace -- ./death_test --gtest_death_test_style=$style
        ((status == 0))
        report_has '.findings == [] and .complete and (.processes | length) > 0'
    done
}

@test "a JVM keeps its handlers, and its children are judged like any others" {
    command -v java >/dev/null || skip "needs a JDK"
    local java=(java -Xshare:auto -XX:TieredStopAtLevel=1 "$ROOT/tests/programs/deaths/Runner.java" "$BUILD/fake/libcuda.so.1")
    trace -- "${java[@]}" wait mortal crash
    [[ $output == $'caught 3\n139' ]]
    only_error process-crashed
    trace -- "${java[@]}" kill mortal stay
    [[ $output == $'caught 3\n137' ]]
    no_death
}

@test "Go keeps its handlers, and its kills, which cannot be seen, are no error" {
    command -v go >/dev/null || skip "needs Go"
    GOCACHE=$PWD/cache CGO_ENABLED=0 go build -o runner "$ROOT/tests/programs/deaths/runner.go"
    trace -- sh -c './runner kill mortal stay; true'
    [[ $output == $'recovered: true\nsignal: killed' ]]
    report_has '.verdict == "healthy" and .complete'
    trace -- sh -c './runner wait mortal crash; exit 1'
    report_has 'any(.findings[]; .id | startswith("process-")) and .verdict != "healthy"'
}

@test "a growing trace has the deaths so far, and none for the living" {
    start -o t -- sh -c 'mortal crash; mortal stay & wait'
    has_crash() {
        "$CUTRACE" report --format json t >live.json
        jq -e '[.findings[].id | select(startswith("process-"))] == ["process-crashed"]' live.json
    }
    eventually has_crash
    kill -INT "$launcher" "$(<id)"
    kill -KILL "$(<id)"
    finish
}

@test "a daemon that outlives the command a little is recorded" {
    trace -- mortal fault-as-daemon
    ((status == 0))
    proves_planted
}

@test "a daemon that stays is reported, and left running" {
    trace -- mortal stay-as-daemon 3>&-
    kill "$(<id)"
    report_has '.verdict == "unknown"'
    [[ $stderr == *"process $(<id) (mortal) outlived the command"* ]]
}

@test "a background tool that has nothing to do with CUDA is no gap" {
    trace -- sh -c 'sleep 100 >/dev/null 2>&1 3>&- & echo $! >id'
    kill "$(<id)"
    report_has '.verdict == "healthy" and .complete'
}

@test "a CUDA program started without cutrace's variables is a gap" {
    for missing in "cutrace's entry in LD_PRELOAD" CUTRACE_PAGES; do
        trace -- env -u "${missing##* }" mortal work
        report_has '.verdict == "unknown" and (.complete | not)'
        [[ $stderr == *"mortal (process "*") was started without $missing, so"* ]]
    done
}

@test "an untraced CUDA program is a gap further down, and when it loads CUDA late" {
    start -o t -- env -u LD_PRELOAD sh -c 'name=mortal; $name stay; true'
    has_gap() { "$CUTRACE" report t | grep -q "its use of CUDA"; }
    eventually has_gap
    kill "$(<id)"
    finish
    report_has '.verdict == "unknown"'
}

@test "a CUDA program that becomes another user is a gap" {
    ((EUID == 0)) || skip "needs root"
    trace -- setpriv --reuid 65534 true
    report_has '.verdict == "healthy" and (.complete | not)'
    trace -- setpriv --reuid 65534 mortal work
    report_has '.verdict == "unknown"'
    trace -- mortal drop-root
    report_has '.verdict == "unknown"'
    trace -- mortal drop-root late
    proves_planted
}

@test "a CUDA program that an inner cutrace records is a gap" {
    trace -- sh -c '"$1" -- mortal crash; true' sh "$CUTRACE"
    report_has '.verdict == "unknown" and .findings == [] and (.gaps | length) == 1 and
        (.gaps[0] | startswith("an inner cutrace took over the recording of mortal"))'
}

@test "other tools may run without the variables, or be static" {
    is_undisturbed sh -c 'env -i sh -c "echo hi"; /sbin/ldconfig -p >/dev/null; mortal work'
}

@test "the records stay bounded, and ordinary ends do not crowd out a death" {
    trace -o t -- /usr/bin/python3 -c 'import ctypes, os, signal, subprocess
subprocess.run(["mortal", "crash"])
ctypes.CDLL("libcuda.so.1")
for _ in range(800):
    loaded, told = os.pipe()
    child = os.fork()
    if not child:
        ctypes.CDLL("libcuda.so.1")
        os.write(told, b"x")
        signal.pause()
    os.read(loaded, 1)
    os.kill(child, 9)
    os.wait()
    os.close(loaded), os.close(told)'
    only_error process-crashed
    (($(wc -c <t/pages/processes.log) < 2 << 20))
}

@test "a damaged process log is a gap" {
    trace -o t -- mortal crash
    truncate -s 20 t/pages/processes.log
    run -3 "$CUTRACE" report t
    [[ $output == *"processes.log is damaged"* ]]
}
