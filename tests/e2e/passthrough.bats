#!/usr/bin/env bats
# The command gets the same streams, variables, signals and terminal as it would without cutrace.
# shellcheck disable=SC2016,SC2154  # inner shells expand the quoted text; bats sets $stderr
load ../lib/common
load ../lib/launcher

setup() {
    enter_empty_folder
}

# The launcher leads a process group, as it does under a shell with job control.
start_counting() {
    setsid "$CUTRACE" -- "$@" "$PYTHON" "$HELPERS/count_signals.py" >seen 3>&- &
    launcher=$!
    eventually test -e ready
}

# Signals are handled in order of their numbers, so the last one waits until the others are through.
finish_counting() {
    eventually grep -qx "$1" seen
    sleep 0.3
    kill -USR2 "$launcher"
    wait "$launcher"
}

@test "streams and the exit status pass through" {
    run -9 --separate-stderr "$CUTRACE" -- sh -c 'cat; echo err >&2; exit 9' <<<in
    [[ $output == in && $stderr == err ]]
}

@test "death by a signal is passed on as that signal" {
    for name in SEGV KILL PIPE; do
        "$PYTHON" -c 'import signal, subprocess, sys
status = subprocess.run(sys.argv[2:]).returncode
assert status == -signal.Signals["SIG" + sys.argv[1]], status' \
            "$name" "$CUTRACE" -- sh -c "ulimit -c 0; kill -$name \$\$"
    done
}

@test "the command has exactly the descriptors that we were given" {
    list=(sh -c 'ls /proc/$$/fd; true')
    "${list[@]}" >plain 7</dev/null <&- 2>&-
    "$CUTRACE" -- "${list[@]}" >traced 7</dev/null <&- 2>&-
    grep -qx 7 plain
    diff plain traced
}

@test "the other end of a pipe sees the command close it" {
    mkfifo in out extra go
    "$CUTRACE" -- sh -c 'exec <&- >&- 7>&-; read -r _ <go' <in >out 7>extra 3>&- &
    exec 5>in 6<out 8<extra
    seen=$(timeout 20 cat <&6 && timeout 20 cat <&8 && echo end) || true
    run timeout 20 sh -c 'yes >&5'
    echo >go
    wait $!
    [[ $seen == end && $status != 124 ]]
}

@test "a pipe that --json names stays open for the report" {
    "$CUTRACE" --json /dev/stdout -- true | jq -en 'input.verdict == "healthy"'
    "$CUTRACE" --json /dev/fd/7 -- true 7>&1 | jq -en 'input.verdict == "healthy"'
}

@test "ignored and blocked signals, the umask and limits are inherited" {
    wrapper=(env --ignore-signal=CHLD --ignore-signal=HUP --block-signal=USR1)
    show=(grep -hE '^(Sig(Blk|Ign)|Umask|Max )' /proc/self/status /proc/self/limits)
    umask 0027
    "${wrapper[@]}" "${show[@]}" >plain
    "${wrapper[@]}" "$CUTRACE" -- "${show[@]}" >traced
    diff plain traced
}

@test "only the recorder's variables are added, and LD_PRELOAD keeps the user's entries first" {
    env -i A=b LD_PRELOAD='libm.so.6 libc.so.6' "$CUTRACE" --all-calls -- /usr/bin/env >variables
    [[ $(cut -d= -f1 variables | LC_ALL=C sort | xargs) == \
        "A ASAN_OPTIONS CUTRACE_COMMAND CUTRACE_GAPS CUTRACE_OPTIONS CUTRACE_PAGES LD_PRELOAD LTTNG_HOME" ]]
    grep -qx 'LD_PRELOAD=libm.so.6 libc.so.6:/.*/libcutrace-preload.so' variables
}

@test "a run inside a run has one preload and its own options" {
    run -0 "$CUTRACE" --all-calls -- "$CUTRACE" --mode light -- \
        sh -c 'echo "$CUTRACE_OPTIONS,$LD_PRELOAD"'
    [[ $output == mode=light,* && $output != *all-calls* && $(grep -o libcutrace-preload <<<"$output" | wc -l) == 1 ]]
}

@test "signals sent to cutrace arrive once" {
    start_counting
    kill -HUP "$launcher"
    kill -TERM "$launcher"
    finish_counting SIGTERM
    [[ $(xargs <seen) == "SIGHUP SIGTERM" ]]
}

@test "a signal sent to the process group arrives once, and a later one to cutrace too" {
    start_counting
    kill -TERM -- "-$launcher"
    eventually test -s seen
    sleep 0.3
    kill -TERM "$launcher"
    finish_counting SIGTERM
    [[ $(xargs <seen) == "SIGTERM SIGTERM" ]]
}

@test "a signal sent to cutrace and at once to its group, as timeout does, arrives once" {
    # A sender that was held up has sent two signals, which says nothing.
    for _ in {1..20}; do
        rm -f ready
        start_counting
        sent=$(timeout 30 "$PYTHON" "$HELPERS/signal_twice.py" "$launcher")
        finish_counting SIGTERM
        [[ $sent == apart ]] || break
    done
    [[ $sent == together ]] || skip "the machine is too busy to send two signals together"
    [[ $(xargs <seen) == SIGTERM ]]
}

@test "a command that leaves the process group still gets its signals" {
    start_counting setsid
    kill -TERM -- "-$launcher"
    finish_counting SIGTERM
    [[ $(xargs <seen) == SIGTERM ]]
}

@test "cutrace stops and goes on with the command" {
    start_counting
    command=$(descendant_named "$launcher" "${PYTHON##*/}")
    for woken in "$command" "$launcher"; do
        kill -STOP "$command"
        eventually has_state "$launcher" T
        kill -CONT "$woken"
        eventually has_state "$launcher" S
        eventually has_state "$command" S
    done
    kill -USR2 "$launcher"
    wait "$launcher"
}

@test "the terminal, Ctrl-Z, fg and Ctrl-C work" {
    echo 'test -t 0 && echo listening; while read -r line; do echo "got $line"; done' >echo.sh
    "$PYTHON" "$HELPERS/terminal.py" \
        "'$CUTRACE' -o t -- sh echo.sh"$'\n' listening \
        $'\x1a' Stopped \
        $'fg\n' echo.sh \
        $'text\n' 'got text' \
        $'\x03' 'prompt> ' \
        $'echo "status $?"\n' 'status 130'
    jq -e '.exit.signal == 2 and .gaps == []' t/manifest.json
}
