#!/usr/bin/env bats
# Whatever happens to cutrace or around it, the program finishes as it would have. See docs/use.md.
# shellcheck disable=SC2016,SC2154  # inner shells expand the quoted text; bats sets $stderr
# shellcheck disable=SC2030,SC2031,SC2034  # helpers share $launcher and $planted with their test
load ../lib/common
load ../lib/verdict
load ../lib/launcher

setup() {
    enter_empty_folder
    use_fake_driver
    PATH=$BUILD/programs:$PATH
}

teardown() {
    touch go
    [[ -z ${public-} ]] || rm -rf "$public"
}

# Starts `rough halves 10 7`, and sets $launcher, $command, $family and $scratch once it is halfway.
start_halves() {
    "${wrapper[@]}" "$CUTRACE" "$@" -- rough halves 10 7 >../out 2>../err 3>&- &
    launcher=$!
    eventually test -e ready
    mapfile -t family < <(descendants "$launcher")
    command=$(descendant_named "$launcher" rough)
    scratch=$(tr '\0' '\n' <"/proc/$command/environ" | sed -n 's/^CUTRACE_PAGES=\(.*\)\/pages$/\1/p')
    recorded_in=$(dirname "$(readlink "/proc/$(descendant_named "$launcher" lttng-consumerd)/cwd")")
    [[ -d $scratch && -d $recorded_in/ctf ]]
}

ends_with_its_own_result() {
    touch go
    local status=0
    wait "$launcher" || status=$?
    cat ../err
    [[ $status == 7 && $(<../out) == "done" ]]
}

nothing_is_left() {
    eventually all_ended "${family[@]}"
    [[ ! -e $scratch && -z $(ls -A "$TMPDIR") ]]
    [[ $recorded_in == "$(realpath .)"/* || ! -e $recorded_in ]]
}

# in_small MOUNTS SCRIPT: MOUNTS is like "/dev/shm=8m disk=1m". The script has cutrace as $0.
in_small() {
    require_mount_namespace
    mkdir -p disk
    run --separate-stderr timeout 120 unshare --mount bash -ec '
        for mount in $1; do mount -t tmpfs -o "size=${mount#*=}" none "${mount%=*}"; done
        fill() { cat /dev/zero >>"$1/filler" 2>/dev/null || true; }
        await() { until [[ -e $1 ]]; do sleep 0.02; done; }
        eval "$2"' "$CUTRACE" "$@" 3>&-
    printf '%s\n' "$output" "$stderr"
}

kib_in() {
    du -sk "$1" 2>/dev/null | cut -f1
}

# bats test_tags=series
@test "--max-size holds throughout, keeps the newest calls, and the first fault is still proven" {
    (until [[ -e go ]]; do kib_in t; sleep 0.02; done >sizes) 3>&- &
    trace --max-size 16M -o t -- rough fail-first 400000
    touch go
    wait $!
    proves_planted
    kib_in t >>sizes
    (($(sort -n sizes | tail -n 1) <= 16384 && $(kib_in t) > 8192))
    "$CUTRACE" log t >calls 2>notes
    [[ $(tail -n 1 calls) == *"(dptr=0x1)"* ]]
    grep -q -- --max-size notes
    run ! grep -q 'cuInit\|missing' calls notes
    babeltrace2 t/ctf -o dummy
}

@test "a limit on file size costs only the oldest calls" {
    run -0 bash -c 'ulimit -f 1280; exec "$@"' bash "$CUTRACE" -o t -- rough fail-first 30000
    [[ -z $(gaps_in t) && $("$CUTRACE" log t | tail -n 1) == *"(dptr=0x1)"* ]]
}

@test "a temporary trace takes a share of a small disk" {
    in_small /var/tmp=24m '"$0" --json report.json -- sh -c "rough fail-first 250000; du -sk /var/tmp"'
    ((${lines[-1]%%[[:space:]]*} <= 24 * 1024 / 3))
    report_has '.findings[0].certainty == "proven"'
}

@test "ended processes leave a small /dev/shm, and nothing stays in it" {
    in_small /dev/shm=8m '"$0" --json report.json -o t -- sh -c "
        for i in \$(seq 70); do rough alone >/dev/null; sleep 0.01; done; fault store 7" || ls -A /dev/shm'
    planted=7
    proves_planted
    [[ ${lines[-1]} == noticed* && $(find t/pages -name '*.page' -type f | wc -l) == 71 ]]
}

@test "processes for which the trace has no room run on, as one gap" {
    in_small disk=6m '"$0" --json report.json -o disk/t -- sh -c "
        for i in \$(seq 250); do rough alone; done" | grep -c threads'
    [[ ${lines[0]} == 250 && $stderr == *"went unrecorded"*"share of the disk"* ]]
    report_has '.verdict == "unknown"'
}

@test "with /dev/shm full from the start, the run is recorded elsewhere" {
    in_small /dev/shm=64k 'fill /dev/shm; "$0" --json report.json -- fault store 7'
    planted=7
    lists_planted kernel-fault
}

@test "with /dev/shm filling up, processes run on and the report has a gap" {
    in_small /dev/shm=8m '"$0" --json report.json -- sh -c "rough halves 2000 &
            until [ -e filled ]; do sleep 0.02; done; rough crowd 8; touch go; wait" &
        await ready; fill /dev/shm; touch filled; wait $!'
    [[ $status == 0 && ${lines[*]} == "counted: 1600 done" ]]
    report_has '.verdict == "unknown" and any(.gaps[]; test("/dev/shm.*No space left"))'
}

@test "with the disk of -o full from the start, the run is recorded elsewhere" {
    in_small disk=64k 'fill disk; "$0" --error-exitcode 9 --json report.json -o disk/t -- fault store 7'
    planted=7
    [[ $status == 9 && $stderr == *"is full"* ]]
    proves_planted
    "$CUTRACE" log cutrace-fault-* | grep -q cuLaunchKernel
}

@test "with no room anywhere, the command runs unrecorded and a missing verdict is no pass" {
    # The build may lie in /tmp.
    in_small "/dev/shm=1m /var/tmp=1m" 'exec 8<"$0"; mount -t tmpfs -o size=1m none /tmp; set +e
        c=/proc/self/fd/8
        $c -- true; echo $?
        $c --error-exitcode 9 -- true; echo $?
        $c --error-exitcode 9 -- sh -c "exit 7"; echo $?
        $c --error-exitcode 9 -- sh -c "kill \$PPID; exec sleep 60"; echo $?
        $c --error-exitcode 9 -- ./none; echo $?
        $c --json /var/tmp/report.json -- true; echo $?; cat /var/tmp/report.json >report.json'
    [[ ${lines[*]} == "0 125 7 143 127 0" && $stderr == *"not recorded"* ]]
    report_has '.verdict == "unknown" and .complete == false'
}

@test "with the disk full before the first process, processes are still recorded" {
    in_small disk=40m '"$0" --json report.json -o disk/t -- sh -c "
        cat /dev/zero >disk/filler; rough alone; fault store 7"'
    planted=7
    proves_planted
    report_has .complete
}

@test "a process that cannot join for lack of disk says so" {
    in_small disk=40m '"$0" --json report.json -o disk/t -- sh -c "rm disk/t/ctf/.spare
        cat /dev/zero >disk/filler; rough alone; rough alone"'
    [[ $status == 0 ]]
    report_has '[.gaps[] | select(test("rough.*disk that holds the trace is full"))] | length == 2'
}

# has_gap PATTERN COMMAND...: the command succeeds, and a gap in the report names the cause.
has_gap() {
    "$CUTRACE" --json report.json -- "${@:2}"
    jq -e --arg cause "$1" '.verdict == "unknown" and any(.gaps[]; test($cause))' report.json
}

@test "a program that may write no file is not killed, and is a gap" {
    for blocks in 0 1 100; do
        has_gap "ulimit -f" bash -c 'set -o pipefail; (ulimit -f "$0"; exec rough alone) | cat' "$blocks"
    done
}

@test "a program that may write only small files is recorded" {
    trace -- bash -c 'set -o pipefail; (ulimit -f 250; exec fault store 7) 2>&1 | cat'
    proves_planted
}

@test "a process that is cut off before its first call is a gap that names the cause" {
    has_gap "Too many open files" rough confined descriptors open fault
    require_mount_namespace
    has_gap "change of root" rough confined root open fault
    has_gap "Permission denied" rough confined user open fault
    has_gap "other mounts" unshare --mount sh -c 'mount -t tmpfs none /dev/shm; rough confined open fault'
}

@test "a process that is cut off before its first launch still has its culprit, in a small page" {
    ((EUID == 0)) || skip "needs root, to change user and root"
    for step in descriptors root user; do
        trace -o "$step" -- rough confined open "$step" fault
        report_has '.findings[0] | .certainty == "proven" and .culprits[0].launch == $planted'
        [[ -z $(find "$step/pages" -size +512k) ]]
    done
}

@test "a process that cannot map its page leaves no damaged one" {
    for ((kib = 20000; kib <= 120000; kib += 4000)); do
        echo "(ulimit -v $kib; exec rough alone)"
    done >script
    "$CUTRACE" --json report.json -- sh script || true
    report_has 'any(.gaps[]; test("progress page: Cannot allocate")) and all(.gaps[]; test("damaged") | not)'
}

# bats test_tags=series
@test "with the disk filling up, a later fault is still explained" {
    in_small disk=24m '"$0" --json report.json -o disk/t -- sh -c "rough halves 100; fault store 7" &
        await ready; fill disk; touch go; wait $!'
    planted=7
    [[ $status == 1 ]]
    proves_planted
}

@test "with the disk full to the end, the report has a gap" {
    # On one CPU, so that the calls overflow their buffer.
    cpu=$(taskset -pc $$ | grep -o '[0-9]*$') in_small disk=8m '"$0" --json report.json -o disk/t -- \
            sh -c "rough halves; taskset -c $cpu rough fail-first 250000" &
        await ready; rm disk/t/ctf/.spare; fill disk; touch go; wait $!'
    [[ $status == 0 && ${lines[0]} == "done" ]]
    report_has '.complete == false and .findings[0].id == "kernel-fault"'
}

# bats test_tags=series
@test "a stopped daemon or consumer delays nothing and loses nothing that fits the buffers" {
    for daemon in lttng-sessiond lttng-consumerd cutrace-control cutrace-super; do
        rm -f ready go
        start_halves -o "$daemon" --json report.json
        kill -STOP "$(descendant_named "$launcher" "$daemon")"
        ends_with_its_own_result
        nothing_is_left
        report_has .complete
        [[ $(allocations_in "$daemon") -ge 20 ]]
    done
}

@test "a killed daemon, consumer or helper is a gap" {
    for daemon in lttng-sessiond lttng-consumerd cutrace-control cutrace-super; do
        rm -f ready go
        start_halves -o "$daemon" --json report.json
        kill -KILL "$(descendant_named "$launcher" "$daemon")"
        ends_with_its_own_result
        nothing_is_left
        report_has '.verdict == "unknown" and .complete == false'
        [[ $(gaps_in "$daemon") == *LTTng* ]]
    done
}

# bats test_tags=series
@test "signals that a scheduler sends to every process of a job leave the recording whole" {
    start_halves -o t --json report.json
    for daemon in lttng-sessiond lttng-consumerd cutrace-control cutrace-super; do
        for signal in HUP INT TERM USR1; do
            kill -"$signal" "$(descendant_named "$launcher" "$daemon")"
        done
    done
    ends_with_its_own_result
    nothing_is_left
    report_has .complete
    [[ $(allocations_in t) -ge 20 ]]
}

@test "a process that starts while the daemon is stopped runs unrecorded" {
    "$CUTRACE" --json report.json -- sh -c 'touch ready; until [ -e go ]; do sleep 0.02; done
        rough halves 1 7' >../out 2>../err 3>&- &
    launcher=$!
    eventually test -e ready
    kill -STOP "$(descendant_named "$launcher" lttng-sessiond)"
    ends_with_its_own_result
    grep -q "cannot reach the tracing session" ../err
}

@test "after SIGKILL to cutrace the command finishes, and nothing is left" {
    start_halves
    kill -KILL "$launcher"
    eventually all_ended "$launcher"
    touch go
    nothing_is_left
    [[ $(<../out) == "done" ]]
}

# bats test_tags=series
@test "after SIGKILL to cutrace a trace asked for with -o is recorded to the end" {
    start_halves -o t
    before=$(eventually eval '(($(allocations_in t) >= 10))' && allocations_in t)
    kill -KILL "$launcher"
    eventually all_ended "$launcher"
    touch go
    nothing_is_left
    [[ $(allocations_in t) == $((before + 10)) && $(jq .finished t/manifest.json) == false ]]
    [[ $(find t/pages -name '*.page') && -z $(find t -perm /077 -o ! -uid "$EUID") ]]
}

kill_all_of_cutrace() {
    local ours
    mapfile -t ours < <(printf '%s\n' "$launcher" "${family[@]}" | grep -vx "$command")
    kill -STOP "${ours[@]}"
    kill -KILL "${ours[@]}" || true
    eventually all_ended "${ours[@]}"
    touch go
    eventually all_ended "$command"
    [[ $(<../out) == "done" ]]
}

@test "after SIGKILL to all of cutrace, the next run sweeps up" {
    start_halves
    kill_all_of_cutrace
    "$CUTRACE" -- true
    eventually test ! -e "$scratch"
    nothing_is_left

    rm ready go
    start_halves -o t
    kill_all_of_cutrace
    "$CUTRACE" -- true
    eventually test ! -e "$scratch"
    [[ ! -L t/pages && $(find t/pages -name '*.page') && $(gaps_in t) == *killed* ]]
}

@test "a temporary trace is swept up even if its scratch folder has gone, as after a restart" {
    start_halves
    mapfile -t ours < <(printf '%s\n' "${family[@]}" | grep -vx "$command")
    kill -STOP "$launcher" "${ours[@]}"
    rm -r "$scratch"
    kill_all_of_cutrace
    "$CUTRACE" -- true
    eventually test ! -e "$recorded_in"
}

# Nobody would sweep it up there, and mpirun kills the other ranks as they read their traces.
@test "a run puts no staging folder into TMPDIR, however briefly" {
    touch -d @1 "$TMPDIR"
    run "$CUTRACE" -o t -- fault store 47
    [[ $output == *"error[kernel-fault]"* && $(stat -c %Y "$TMPDIR") == 1 ]]
}

@test "a command that empties or removes its TMPDIR loses nothing" {
    for clean in 'find "$TMPDIR" -mindepth 1 -delete' 'rm -r "$TMPDIR"'; do
        trace -- sh -c "rough alone; $clean; fault store 7"
        planted=7
        proves_planted
    done
}

@test "a command that removes the folder of -o is not healthy" {
    trace -o t -- sh -c 'rm -r t; rough alone'
    report_has '.verdict == "unknown"'
}

# bats test_tags=series
@test "when the run's folder in /dev/shm is removed, running and later processes are recorded whole" {
    "$CUTRACE" -o t --json report.json -- sh -c 'echo "${CUTRACE_PAGES%/pages}" >scratch
        rough halves 10; fault store 7' >../out 2>../err 3>&- &
    launcher=$!
    eventually test -e ready
    rm -r "$(<scratch)"
    eventually test -e "$(<scratch)/run.lock"
    touch go
    wait "$launcher" || true
    stderr=$(tee /dev/stderr <../err) planted=7
    proves_planted
    [[ $(allocations_in t) -ge 20 && $(find t/pages -name '*.page' -type f | wc -l) == 2 ]]
    [[ ! -e $(<scratch) && ! -e t/ctf/.lttng ]]
}

@test "a thousand processes do not push a trace past --max-size" {
    trace --max-size 16M -o t -- sh -c 'rough fail-first 100000; for i in $(seq 1000); do rough alone; done >/dev/null'
    (($(kib_in t) <= 16384))
    report_has '.findings[0].id == "kernel-fault" and (.processes | length) > 200'
    report_has '(.processes | length) == 1001 or any(.gaps[]; test("went unrecorded.*--max-size"))'
}

@test "the sweep leaves live runs, and folders that only look like ours" {
    public=$(mktemp -d /dev/shm/cutrace.XXXXXX)
    echo mine >"$public/run.lock"
    start_halves --json report.json
    "$CUTRACE" -- true
    [[ -d $scratch && $(<"$public/run.lock") == mine ]]
    ends_with_its_own_result
    report_has .complete
}

# bats test_tags=series
@test "a program and its forked child may close every descriptor and reuse the numbers" {
    mkdir plain
    plain=$(cd plain && rough descriptors 3>&-)
    run --separate-stderr "$CUTRACE" --json ../report.json -o ../t -- rough descriptors 3>&-
    [[ $status == 0 && ${lines[*]:1} == "$(tail -n +2 <<<"$plain" | paste -sd' ')" ]]
    [[ $(cat parent-* child-* | cksum) == "$(cat plain/parent-* plain/child-* | cksum)" ]]
    jq -e '.complete and any(.findings[]; .certainty == "proven" and .culprits[0].launch == 11)' \
        ../report.json
}

# bats test_tags=series
@test "a process gains no descriptor and no thread, even on hundreds of CPUs" {
    is_undisturbed rough alone
    [[ $("$CUTRACE" -- rough descriptors 2>../err | head -n 1) == \
        "$(rough descriptors 2>../err | head -n 1)" ]]
    require_mount_namespace
    echo 0-255 >possible
    unshare --mount bash -ec 'mount --bind possible /sys/devices/system/cpu/possible
        ulimit -n 1024
        [[ $("$0" -o t -- rough descriptors | head -n 1) == $(rough descriptors | head -n 1) ]]' \
        "$CUTRACE"
    [[ $(find t/ctf -name 'state_?' | wc -l) == 8 ]]
}

@test "a changed LTTNG_HOME does not matter" {
    trace -- env LTTNG_HOME="$PWD" fault store 7
    proves_planted
}

@test "a storm of forks from 16 threads" {
    is_undisturbed rough storm
}

@test "64 threads" {
    is_undisturbed rough crowd 64
}

@test "16 runs that start at once each explain their own fault" {
    pids=()
    for i in {1..16}; do
        "$CUTRACE" --json "$i.json" -o "t$i" -- fault store "$i" >/dev/null 2>&1 3>&- &
        pids+=($!)
    done
    for i in {1..16}; do
        wait "${pids[i - 1]}" || (($? == 1))
        jq -e ".complete and .findings[0].culprits[0].launch == $i" "$i.json"
    done
    [[ -z $(ls -A "$TMPDIR") ]]
}

# bats test_tags=series
@test "workers that are killed in the middle of an event cost the others nothing" {
    cpu=$(taskset -pc $$ | grep -o '[0-9]*$')
    for channel in state flow; do
        trace -o "$channel" -- taskset -c "$cpu" sh -c \
            'for i in 1 2 3; do rough torn "$0"; echo "torn: $?"; sleep 0.6; done
            rough torn "$0"; fault store 107' "$channel"
        [[ $output == *"torn: 137"* ]]
        report_has '.complete and any(.findings[]; .culprits[0].launch == $planted)'
        [[ $("$CUTRACE" log "$channel" | grep -c cuLaunchKernel) == 200 ]]
        babeltrace2 "$channel/ctf" -o dummy
    done
}

# bats test_tags=series
@test "a system daemon is never told of the program" {
    require_mount_namespace
    run -0 unshare --mount --net bash -ec '
        mount -t tmpfs none /var/run
        mount -t tmpfs none /dev/shm
        HOME=$PWD lttng-sessiond --no-kernel -vv >system.log 2>&1 3>&- &
        trap "kill $!; wait" EXIT
        for _ in {1..400}; do lttng --no-sessiond list &>/dev/null && break; sleep 0.05; done
        "$0" -o t -- rough alone
        LD_PRELOAD=liblttng-ust.so.1 LTTNG_HOME=$PWD /bin/true' "$CUTRACE"
    grep -q 'name:true' system.log
    run ! grep -q 'name:rough' system.log
}

@test "a daemon that has to run as root is closed to other users" {
    require_mount_namespace
    [[ $(lttng-sessiond --version) == 2.13.* ]] || skip "only LTTng 2.13 needs the system's folder"
    run -0 unshare --mount sh -c 'mount -t tmpfs none /var/run && exec "$@"' sh \
        setpriv --bounding-set -all "$CUTRACE" -- sh -c 'ls /var/run/lttng/*sock* &&
            find /var/run/lttng -perm /007'
    [[ $output == /var/run/lttng/lttng-ust-sock-? ]]
}

@test "a program that has LTTng of its own is recorded too" {
    trace -- sh -c 'LD_PRELOAD=$LD_PRELOAD:liblttng-ust.so.1 exec fault store 7'
    proves_planted
}

# bats test_tags=series
@test "another user can neither read the trace nor reach the session" {
    ((EUID == 0)) || skip "needs root, to be two users"
    public=$(mktemp -d /tmp/safety.XXXXXX)
    cp -r "$BUILD/bin" "$BUILD/lib" "$BUILD/fake/libcuda.so.1" "$BUILD/programs/rough" "$public"
    chmod -R a+rwX "$public"
    cd "$public"
    mkdir -m 777 work
    cd work
    export LD_LIBRARY_PATH=$public TMPDIR=$public PATH=$public:$PATH
    CUTRACE=$public/bin/cutrace
    umask 0
    other() { setpriv --reuid 54322 --regid 54321 --clear-groups "$@"; }
    for owner in 0 54321; do
        rm -f ready go
        wrapper=(setpriv --reuid "$owner" --regid 54321 --clear-groups)
        start_halves -o "t$owner"
        daemon=$(descendant_named "$launcher" lttng-consumerd)
        other ls . >/dev/null
        for path in "t$owner" "t$owner/ctf" "$scratch" "$scratch/lttng" "/proc/$daemon/cwd/"; do
            [[ -e $path ]]
            run ! other ls "$path"
        done
        run ! other env LTTNG_HOME="$scratch/lttng" test -w "$scratch/lttng/.lttng/client-lttng-sessiond"
        [[ -S $scratch/lttng/.lttng/client-lttng-sessiond ]]
        run ! other kill -0 "$daemon"
        ends_with_its_own_result
        run -2 other "$CUTRACE" report "t$owner"
        [[ $(allocations_in "t$owner") -ge 20 && -z $(find "t$owner" -perm /077) ]]
    done
}

@test "a parent with no free descriptor, or that became another user, may kill its own worker" {
    cat >parent.py <<'END'
import os, resource, subprocess, sys, time
worker = subprocess.Popen(["rough", "halves", "10"])
while not os.path.exists("ready"):
    time.sleep(0.01)
os.unlink("ready")
if sys.argv[1] == "user":
    os.setresuid(0, 65534, 0)
else:
    resource.setrlimit(resource.RLIMIT_NOFILE, (3, 3))
worker.kill()
worker.wait()
END
    for how in descriptors user; do
        [[ $how != user || $EUID == 0 ]] || skip "changing user needs root"
        "$CUTRACE" --error-exitcode 9 --json report.json -- /usr/bin/python3 parent.py "$how"
        report_has '.findings == []'
    done
}

@test "most of a small disk of -o is left to the program" {
    in_small disk=8m '"$0" --json report.json -o disk/t -- sh -c "head -c 7500K /dev/zero >disk/out"'
    [[ $status == 0 ]]
    report_has .complete
}

@test "a nearly full disk of -o either holds the whole trace or is not used" {
    for kib in 292 392 772; do
        in_small "disk=${kib}k" '"$0" --json report.json -o disk/t -- fault store 7'
        planted=7
        [[ $stderr != *"cannot write"* && ($kib == 772 || $stderr == *"as without -o"*) ]]
        proves_planted
        report_has .complete
    done
}
