#!/usr/bin/env bats
# Children that are confined, foreign or ended in unusual ways: none is harmed, blamed or overlooked.
# shellcheck disable=SC2016,SC2154  # inner shells expand; bats sets $output and $stderr

load ../lib/common
load ../lib/verdict

AWAIT='until [ -e id ]; do sleep 0.01; done'

setup_file() {
    ulimit -c 0
}

has_gap() {
    report_has ".verdict == \"unknown\" and .findings == [] and any(.gaps[]; test(\"$1\"))"
}

# Makes ./root, with the programs at its top and their libraries in their usual places.
make_root() {
    ((EUID == 0)) || skip "needs root"
    mkdir -p root/bin
    cp "$@" root
    cp /bin/sh root/bin
    ldd /bin/sh "$@" | grep -o '/[^ :]* ' | xargs -I{} sh -c 'cp --parents -L {} root'
}

@test "a worker that its parent ends through a pidfd or syscall() is no death" {
    cat >parent.py <<'END'
import ctypes, os, resource, signal, subprocess, sys, time
worker = subprocess.Popen(["rough", "halves", "10"])
while not os.path.exists("ready"):
    time.sleep(0.01)
os.unlink("ready")
libc, pidfd = ctypes.CDLL(None), os.pidfd_open(worker.pid)
if sys.argv[1] == "no-descriptors":
    resource.setrlimit(resource.RLIMIT_NOFILE, (3, 3))
if sys.argv[1] == "libc":
    libc.pidfd_send_signal(pidfd, 9, None, 0)
elif sys.argv[1] == "syscall":
    libc.syscall(62, worker.pid, 9)
else:
    signal.pidfd_send_signal(pidfd, 9)
assert worker.wait() == -9
END
    for how in python no-descriptors libc syscall; do
        trace -- /usr/bin/python3 parent.py "$how"
        ((status == 0))
        report_has '.verdict == "healthy" and .findings == []'
    done
}

@test "a SIGTERM that comes before a process has loaded CUDA is still the user's" {
    cat >late.py <<'END'
import ctypes, os, signal, time
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
open("id", "w").close()
while not signal.sigpending():
    time.sleep(0.01)
ctypes.CDLL("libcuda.so.1").cuInit(0)
signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTERM])
END
    "$CUTRACE" --json report.json -- /usr/bin/python3 late.py 3>&- &
    eventually test -e id
    kill -TERM $!
    wait $! || (($? == 143))
    report_has '.findings == []'
    rm id
    trace -- timeout 100 sh -c "trap : TERM; /usr/bin/python3 late.py & $AWAIT; kill 0; wait; exit 1"
    report_has '.findings == []'
}

@test "a SIGTERM that reaches the command just before cutrace is the user's" {
    "$CUTRACE" --json report.json -- sh -c 'sh -c "until [ -e sent ]; do sleep 0.01; done" &
        exec mortal stay' 3>&- &
    eventually test -e id
    kill -TERM "$(<id)"
    until [[ ! -e /proc/$(<id) ]]; do sleep 0.01; done
    kill -TERM $!
    touch sent
    wait $! || (($? == 143))
    report_has 'all(.findings[]; .id != "process-killed")'
}

@test "the wrappers add no call that a seccomp filter forbids" {
    is_undisturbed sandboxed manage-children
    ((status == 0))
    BY_PRCTL=1 is_undisturbed sandboxed manage-children
    is_undisturbed sandboxed run true
}

@test "a CUDA program whose filter forbids recording runs on, and is a gap" {
    for words in use-gpu use-gpu-first "run mortal work"; do
        # shellcheck disable=SC2086
        trace -- sandboxed $words
        ((status == 0))
        report_has '.verdict == "unknown" and any(.gaps[]; test("seccomp filter"))'
    done
}

@test "a filter that forbids nothing of ours leaves the program recorded" {
    trace -- sandboxed fault
    proves_planted
}

@test "a program with libc ahead of cutrace in LD_PRELOAD runs, and is recorded" {
    LD_PRELOAD=libc.so.6 trace -- fault store 7
    proves_planted
}

@test "a program is recorded although a library starts before libc, as valgrind's does" {
    echo 'int unused;' >early.c
    cc -shared -fPIC -nodefaultlibs -Wl,-z,initfirst early.c -o early.so
    LD_PRELOAD=$PWD/early.so trace -- fault store 7
    proves_planted
}

@test "a musl program runs, as the command or below a static one, and its children are recorded" {
    command -v musl-gcc >/dev/null || skip "needs musl-gcc"
    echo '#include <unistd.h>
        int main(int c, char **v) { return c > 1 ? execvp(v[1], v + 1) : write(1, "hi", 2) != 2; }' >run.c
    musl-gcc run.c -o musl
    cc -static run.c -o static
    is_undisturbed ./musl
    is_undisturbed sh -c './musl; ./static ./musl'
    [[ $output == hihi ]]
    trace -- ./musl fault store 7
    proves_planted
}

@test "a 32-bit program prints no loader error" {
    [[ -e /lib/ld-linux.so.2 ]] || skip "needs libc6-i386"
    echo 'void _start(void) { __asm__("int $0x80" : : "a"(1), "b"(7)); }' |
        cc -m32 -nostdlib -pie -fPIE -x c - -o small
    is_undisturbed ./small
    is_undisturbed sh -c './small; echo $?'
    [[ $output == 7 ]]
}

@test "a program under another root prints no loader error, and is a gap only if it uses CUDA" {
    make_root /bin/true "$BUILD/programs/mortal"
    is_undisturbed chroot root /true
    is_undisturbed /usr/bin/python3 -c 'import os; os.chroot("root"); os.system("/true")'
    trace -- chroot root /mortal work
    [[ $status == 0 && $stderr != *ld.so* ]]
    has_gap "/mortal .* hide cutrace's library"
}

@test "a CUDA program with its own /dev/shm and IPC namespace is a gap" {
    require_mount_namespace
    trace -- unshare --mount --ipc sh -c 'mount -t tmpfs none /dev/shm; mortal work'
    has_gap "mortal .* IPC namespace of its own"
}

@test "a CUDA program that a shell without the variables runs is a gap, however brief" {
    trace -- env -u LD_PRELOAD sh -c 'true; mortal work'
    has_gap "without cutrace's entry in LD_PRELOAD"
    trace -- /usr/bin/python3 -c 'import os; del os.environ["LD_PRELOAD"]; os.system("mortal work")'
    has_gap "without cutrace's entry in LD_PRELOAD"
}

@test "an unrecorded interpreter leaves a failed command in doubt, and a passing one healthy" {
    trace -- env -u LD_PRELOAD /usr/bin/python3 -c pass
    report_has '.verdict == "healthy" and (.complete | not)'
    trace -- env -u LD_PRELOAD /usr/bin/python3 -c 'exit(1)'
    has_gap "any use of CUDA there"
}

@test "so does an unrecorded program that opens the driver for a moment" {
    cc -x c - -o brief <<<'void *dlopen(const char *, int);
        int main(int count) { return !dlopen("libcuda.so.1", 1) || count > 1; }'
    trace -- env -u LD_PRELOAD ./brief fail
    has_gap "brief .*use of CUDA"
    trace -- env -u LD_PRELOAD /bin/false
    report_has '.verdict == "healthy" and .complete'
}

@test "as a container's first process, cutrace collects orphans and learns how they ended" {
    require_mount_namespace
    local container=(unshare --pid --fork --kill-child --mount-proc)
    "${container[@]}" true || skip "cannot create a PID namespace here"
    run timeout 60 "${container[@]}" parent without-pidfds "$CUTRACE" --json report.json -- sh -c "
        (mortal stay &); $AWAIT; kill -SEGV \$(cat id); while [ -e /proc/\$(cat id) ]; do sleep 0.01; done"
    ((status == 0))
    report_has '[.findings[0] | .id, .details.signal] == ["process-crashed", "SIGSEGV"]'
}

@test "the first process of another PID namespace does not die unnoticed" {
    require_mount_namespace
    unshare --pid --fork true || skip "cannot create a PID namespace here"
    is_undisturbed unshare --pid --fork mortal work
    trace -- sh -c 'unshare --pid --fork mortal crash; true'
    report_has '.verdict != "healthy" and (.findings[0].id | startswith("process-"))'
}

@test "a death after cutrace was killed is still in the trace" {
    "$CUTRACE" -o t -- sh -c 'touch id; until [ -e go ]; do sleep 0.01; done; mortal crash; true' 3>&- &
    eventually test -e id
    kill -KILL $!
    touch go
    eventually sh -c '[ ! -L t/pages ] && [ -e t/pages/events.ring ]'
    has_crash() { "$CUTRACE" report t | grep -q 'mortal crashed with SIGSEGV'; }
    eventually has_crash
}

@test "failed exits that are dropped from the log leave only a failed command in doubt" {
    local script='import ctypes, os, sys
ctypes.CDLL("libcuda.so.1")
for _ in range(520):
    os.fork() or os._exit(1)
    os.wait()
sys.exit(int(sys.argv[1]))'
    trace -- /usr/bin/python3 -c "$script" 0
    report_has '.verdict == "healthy" and .complete'
    trace -- /usr/bin/python3 -c "$script" 1
    has_gap "so many processes failed that 9 between"
}

@test "events that a stopped cutrace had no room for are counted, and the verdict is unknown" {
    trace -- sh -c 'kill -STOP $PPID; export LD_LIBRARY_PATH=$(printf %030000d 0)
        for i in $(seq 40); do /bin/true; done; kill -CONT $PPID'
    ((status == 0))
    has_gap "lost [0-9]+ of their reports"
}
