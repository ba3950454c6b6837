#!/usr/bin/env bats
# The launcher's options, the traces it leaves, and its LTTng daemon.
# shellcheck disable=SC2016,SC2154  # inner shells expand the quoted text; bats sets $stderr
load ../lib/common
load ../lib/launcher

setup() {
    enter_empty_folder
    use_fake_driver
}

teardown() {
    touch go
}

# refuses MESSAGE OPTION...
refuses() {
    run -125 --separate-stderr "$CUTRACE" "${@:2}" -- touch ran
    [[ $stderr == *"$1"* && -z $output && ! -e ran ]]
}

start_waiting_run() {
    "$CUTRACE" "$@" -- "${ALLOCATE[@]}" 10 wait >../out 2>&1 3>&- &
    launcher=$!
    eventually test -e ready
}

@test "--help names every option and subcommand, --version the version" {
    run -0 "$CUTRACE" --help
    for word in -o --mode --json --error-exitcode --marks --all-calls report log; do
        [[ $output == *" $word"* ]]
    done
    run -0 "$CUTRACE" --version
    [[ $output =~ ^cutrace\ [0-9]+\.[0-9]+\.[0-9]+$ ]]
}

@test "bad usage exits 125 and names the cause" {
    refuses "'--frobnicate'" --frobnicate
    refuses "'heavy'" --mode heavy
    refuses "'yes'" --marks yes
    refuses "'256'" --error-exitcode 256
    refuses "'-1'" --error-exitcode -1
    refuses "--json needs a value" --json
    refuses "standard output is the command's" --json -
    refuses "cannot go to standard output" -o -
    refuses "'reprot' is not a subcommand" reprot
    run -125 "$CUTRACE" --
    [[ $output == *"no command"* ]]
}

@test "too short a time to register with LTTng is raised" {
    for value in 0 1 soon; do
        LTTNG_UST_REGISTER_TIMEOUT=$value "$CUTRACE" -o "t$value" -- "${ALLOCATE[@]}" 3
        [[ $(allocations_in "t$value") == 3 && -z $(gaps_in "t$value") ]]
    done
    for pair in 0:3000 -1:-1 9000:9000; do
        run -0 env LTTNG_UST_REGISTER_TIMEOUT="${pair%:*}" "$CUTRACE" -- printenv LTTNG_UST_REGISTER_TIMEOUT
        [[ $output == "${pair#*:}" ]]
    done
}

@test "a hard limit on open files is named with a number that is enough, and a soft one is kept" {
    limited=(bash -c 'ulimit -n "$0"; exec "$@"')
    run -0 "${limited[@]}" 64 "$CUTRACE" -- touch ran
    [[ ${#lines[@]} == 1 && $output == *"not recorded"*"64 (ulimit -Hn)"* && -e ran ]]
    "${limited[@]}" "${output##* }" "$CUTRACE" -o t -- "${ALLOCATE[@]}" 3
    [[ $(allocations_in t) == 3 && -z $(gaps_in t) ]]
    [[ $(ulimit -Sn 64 && "$CUTRACE" -- bash -c 'ulimit -Sn') == 64 ]]
}

@test "a limit on file size is worked within, or named" {
    limited=(bash -c 'ulimit -f "$0"; exec "$@"')
    run -0 "${limited[@]}" 1000 "$CUTRACE" -- touch ran
    [[ $output == *"not recorded"*"1000 KiB (ulimit -f)"* && -e ran ]]
    for kib in 1280 2560 10240; do
        "${limited[@]}" $kib "$CUTRACE" -o t$kib -- "${ALLOCATE[@]}" 3
        [[ $(allocations_in t$kib) == 3 && -z $(gaps_in t$kib) ]]
    done
}

@test "outputs that cannot be written are refused before the command runs" {
    mkdir full
    echo precious >full/file
    refuses "full is not empty" -o full
    refuses "Not a directory" -o full/file
    refuses "cannot write missing/r.json" -o trace --json missing/r.json
    refuses "Is a directory" --json full
    [[ $(cat full/file) == precious && $(ls -A) == full && -z $(ls -A "$TMPDIR") ]]
}

@test "a missing command gives 127, an unrunnable one 126, and neither a trace" {
    run -127 "$CUTRACE" -o trace -- ./missing
    [[ $output == "cutrace: cannot run ./missing: No such file or directory" ]]
    run -126 "$CUTRACE" -- "$PWD"
    [[ -z $(ls -A)$(ls -A "$TMPDIR") ]]
}

@test "a healthy run prints nothing and leaves nothing" {
    run -0 "$CUTRACE" -- "${ALLOCATE[@]}" 10
    [[ -z $output$(ls -A)$(ls -A "$TMPDIR") ]]
    run -0 "$CUTRACE" -- sh -c "$PRINT_TRACE_FOLDER"
    [[ $output == /* && ! -e $output ]]
}

@test "the command sees nothing of ours in its folder, even if that is TMPDIR" {
    TMPDIR=$PWD run -0 "$CUTRACE" --json r.json -- ls -A
    [[ -z $output && $(jq -r .verdict r.json) == healthy ]]
}

@test "a failed run keeps a private trace under the name that it prints" {
    run -3 --separate-stderr "$CUTRACE" --json ../r.json -- "${ALLOCATE[@]}" 1 fail
    trace=$(ls -A)
    [[ $trace == "cutrace-${PYTHON##*/}-$(jq .pid "$trace/manifest.json")" ]]
    [[ ${stderr_lines[-1]} == "trace: $trace" && -z $output ]]
    [[ -f $trace/symbols.json && $(jq '.findings | length' ../r.json) -ge 1 ]]
    [[ -z $(find "$trace" -perm /077 -o ! -uid "$EUID")$(ls -A "$TMPDIR") ]]
}

@test "a trace never replaces an earlier one" {
    run -3 "$CUTRACE" -- sh -c 'mkdir cutrace-sh-$$; exec "$@"' sh "${ALLOCATE[@]}" 1 fail
    [[ ${lines[-1]} == "trace: cutrace-sh-"*-2 && -f ${lines[-1]#trace: }/manifest.json ]]
}

@test "the trace stays in TMPDIR when the working folder cannot take it" {
    cd /proc
    run -3 "$CUTRACE" -- "${ALLOCATE[@]}" 1 fail
    cd "$TMPDIR"
    [[ ${lines[-1]} == "trace: $(realpath "$TMPDIR")/cutrace-"* ]]
    [[ $(allocations_in "${lines[-1]#trace: }") == 1 ]]
}

@test "--error-exitcode applies only to a run with an error" {
    run -42 "$CUTRACE" --error-exitcode 42 -- "${ALLOCATE[@]}" 1 fail
    run -7 "$CUTRACE" --error-exitcode 42 -- sh -c 'exit 7'
}

@test "--json /dev/stdout follows the command's output" {
    "$CUTRACE" --json /dev/stdout -- echo first >out
    [[ $(head -n 1 out) == first && $(tail -n +2 out | jq -r .verdict) == healthy ]]
}

@test "a JSON report that cannot be written is not a pass" {
    run -125 "$CUTRACE" --json /dev/full -- true
    [[ $output == *"No space left"* ]]
}

@test "the manifest is there from the start, and takes any bytes" {
    run -5 "$CUTRACE" -o t --mode light --marks off -- \
        sh -c 'cp t/manifest.json early; echo $$ >pid; exit 5' $'\xff"\n'
    jq -e '.finished == false and .exit == {code: null, signal: null}' early
    jq -e --argjson pid "$(cat pid)" --arg cwd "$PWD" '
        .format == 3 and .finished and .exit == {code: 5, signal: null} and .pid == $pid and
        .cwd == $cwd and .mode == "light" and .marks == false and .gaps == [] and
        .command[3] == "\ufffd\"\n"' t/manifest.json
}

@test "pages are copied with their size and their holes" {
    "$CUTRACE" -o t -- sh -c 'cd "$CUTRACE_PAGES"; echo x >big; truncate -s 64M big; stat -c %a .' >mode
    [[ ! -L t/pages && $(stat -c %s t/pages/big) == $((64 << 20)) && $(cat mode) == 700 ]]
    [[ $(head -n 1 t/pages/big) == x && $(stat -c %b t/pages/big) -lt 2048 ]]
}

@test "a program that ignores LD_PRELOAD is a gap, also as a script's interpreter" {
    echo 'int main(void) { return 0; }' | cc -static -x c - -o static
    printf '#!%s\n' "$PWD/static" >script
    chmod +x script
    run -0 "$CUTRACE" -o t --json r.json -- ./script
    [[ $(gaps_in t) == *"static is statically linked"* && $(jq -r .verdict r.json) == unknown ]]
}

@test "the last events of a killed process are all there" {
    run -137 "$CUTRACE" -o t -- "${ALLOCATE[@]}" 5000 kill
    [[ $(allocations_in t) == 5000 && -z $(gaps_in t) ]]
    babeltrace2 t/ctf -o dummy
}

@test "a growing trace can be read" {
    start_waiting_run -o t
    has_all() { [[ $(allocations_in t) == 10 ]]; }
    eventually has_all
    touch go
    wait "$launcher"
}

@test "runs at the same time, and one inside another, each get their own events" {
    pids=()
    for count in 1 2 3; do
        "$CUTRACE" -o "t$count" -- "${ALLOCATE[@]}" "$count" 3>&- &
        pids+=($!)
    done
    "$CUTRACE" -o t0 -- "$CUTRACE" -o t4 -- "${ALLOCATE[@]}" 4
    for pid in "${pids[@]}"; do wait "$pid"; done
    for count in 0 1 2 3 4; do
        [[ $(allocations_in "t$count") == "$count" ]]
    done
}

@test "a CUDA process that outlives the command is a gap" {
    "$CUTRACE" -o t -- sh -c '"$@" & until [ -e ready ]; do sleep 0.05; done' sh \
        "${ALLOCATE[@]}" 1 wait >../out 2>&1 3>&-
    [[ $(gaps_in t) == "process "*" outlived the command"* ]]
}

@test "a daemon that dies is a gap, and the command goes on" {
    for daemon in lttng-sessiond lttng-consumerd; do
        rm -f ready go
        start_waiting_run -o "$daemon" --json r.json
        kill -KILL "$(descendant_named "$launcher" "$daemon")"
        touch go
        wait "$launcher"
        [[ $(gaps_in "$daemon") == *LTTng* && $(jq -r .verdict r.json) == unknown ]]
    done
}

@test "hundreds of possible CPUs fit the usual limit on descriptors" {
    require_mount_namespace
    echo 0-511 >possible
    unshare --mount bash -ec 'mount --bind possible /sys/devices/system/cpu/possible
        ulimit -n 1024
        exec "$@"' bash "$CUTRACE" -o t -- "${ALLOCATE[@]}" 3
    [[ $(allocations_in t) == 3 && $(find t/ctf -name 'flow_*' ! -name '*.idx' | wc -l) == 8 ]]
}

# bats test_tags=series
@test "root records without the capabilities that containers drop" {
    require_mount_namespace
    for dropped in -setuid,-setgid -dac_override,-dac_read_search,-fowner,-kill -all; do
        rm -rf t
        run -0 unshare --mount sh -c 'mount -t tmpfs none /var/run && "$@" && ls -A /var/run/' \
            sh setpriv --bounding-set "$dropped" "$CUTRACE" -o t -- "${ALLOCATE[@]}" 3
        [[ -z $output && $(allocations_in t) == 3 ]]
    done
}

# bats test_tags=series
@test "a system daemon is left alone" {
    require_mount_namespace
    run -0 unshare --mount --net bash -ec '
        mount -t tmpfs none /var/run
        mount -t tmpfs none /dev/shm
        HOME=$PWD lttng-sessiond --no-kernel >/dev/null 2>&1 3>&- &
        trap "kill $!; wait" EXIT
        for _ in {1..200}; do lttng --no-sessiond list &>/dev/null && break; sleep 0.05; done
        snapshot() { lttng --no-sessiond list; cksum /dev/shm/lttng-*; stat -c "%a %u" /dev/shm/lttng-*; }
        snapshot >before
        "$@"
        snapshot >after' bash "$CUTRACE" -o t -- "${ALLOCATE[@]}" 3
    cmp before after
    [[ -z $output && $(allocations_in t) == 3 ]]
}

@test "the consumer's buffers are repaired only under the releases of LTTng that we know" {
    ! ldd "$CUTRACE" | grep -q libasan || skip "the stand-in for the consumer has no AddressSanitizer"
    cat >consumer.c <<'END'
#include <stdio.h>
#include "format/session_state.h"
int main(void)
{
    static struct session_state state;
    return fread(&state, sizeof state, 1, fopen(SESSION_FILE, "r")) == 1 ? state.other_lttng : 2;
}
END
    truncate -s 1M session-state
    for case in 0:5 0:6 1:7; do
        library=liblttng-ust-ctl.so.${case#*:}
        cc -shared -o "$library" -Wl,-soname,"$library" -x c /dev/null
        cc -I"$ROOT" consumer.c -o lttng-consumerd -Wl,--no-as-needed "./$library"
        run "-${case%:*}" env LTTNG_HOME="$PWD" LD_LIBRARY_PATH="$PWD" \
            LD_PRELOAD="$BUILD/lib/cutrace/libcutrace-daemon.so" ./lttng-consumerd
    done
}

@test "an option is not taken for the value of the one before it" {
    run -125 "$CUTRACE" --json --mode=light -- true
    [[ $output == *"--json needs a value, and --mode is an option"* && ! -e --mode=light ]]
    run -125 "$CUTRACE" --junit -o t -- true
    run -0 "$CUTRACE" --json=--mode -- true
}
