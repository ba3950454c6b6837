#!/usr/bin/env bats
# What differs between the series of LTTng and Babeltrace. `make series-test` runs it on a second one.
# shellcheck disable=SC2016,SC2154  # inner shells expand the quoted text; bats sets $stderr
load ../lib/common
load ../lib/verdict
load ../lib/launcher

setup() {
    enter_empty_folder
    use_fake_driver
    LD_LIBRARY_PATH+=:$BUILD/programs
    PATH=$BUILD/programs:$PATH
}

teardown() {
    touch go
    wait
}

# A stand-in that notes each start, and passes it on to the real daemon.
make_daemon() {
    local folder=$1 version=$2
    mkdir -p "$folder"
    cat >"$folder/lttng-sessiond" <<END
#!/bin/sh
[ "\$1" != --version ] || exec /bin/echo $version
echo >"$PWD/started"
END
    chmod +x "$folder/lttng-sessiond"
}

@test "a trace that was written with any series gives the same report and calls" {
    tar -xf "$ROOT/tests/fixtures/traces-series.tar.xz"
    for series in 2.13 2.14 2.15 2.16; do
        grep -aq "tracer_minor = ${series#2.};" "$series"/ctf/ust/uid/*/*/metadata
        run -1 "$CUTRACE" report --format json "$series"
        jq -e '.complete and (.findings[0] | .certainty == "proven" and .culprits[0].launch == 107)' <<<"$output"
        [[ $("$CUTRACE" log "$series" | grep -c cuLaunchKernel) == 200 ]]
        [[ $(babeltrace2 "$series/ctf" | grep -c cutrace_flow:launch) == 200 ]]
    done
    run -1 "$CUTRACE" report --format json 2.1{3,4,5,6}
    jq -e '.complete and [.findings[].count] == [4]' <<<"$output"
}

@test "metadata in plain text that is cut short is a gap" {
    tar -xf "$ROOT/tests/fixtures/traces-series.tar.xz" 2.16
    for size in 30000 200 4; do
        truncate -s "$size" 2.16/ctf/ust/uid/*/*/metadata
        [[ $(gaps_in 2.16) == *"the CTF metadata cannot be read past byte"* ]]
    done
}

@test "a daemon of another series on PATH is not started" {
    make_daemon other 2.12.0
    PATH=$PWD/other:$PATH trace -- fault store 107
    proves_planted

    # Nor where the library has no daemon beside it.
    mkdir -p apart/lib
    cp "$(pkg-config --variable=libdir lttng-ctl)/liblttng-ctl.so.0" apart/lib
    LD_LIBRARY_PATH+=:$PWD/apart/lib
    PATH=$PWD/other:$PATH trace -- fault store 107
    proves_planted
    run -0 env PATH="$PWD/other" "$CUTRACE" -- /bin/true
    [[ $output == *"lttng-sessiond 2.1"?" is not installed"*"other/lttng-sessiond is 2.12.0"* ]]
    [[ ! -e started ]]
}

@test "doctor names the releases, and one of an untested series" {
    run "$CUTRACE" doctor --format json
    jq -e --arg lttng "$(lttng-sessiond --version)" --arg babeltrace "$(pkg-config --modversion babeltrace2)" \
        '.lttng.version == $lttng and .babeltrace.version == $babeltrace' <<<"$output"
    cp -r "$BUILD"/{bin,lib} .
    for case in 2.13.0:true 2.16.12:true 2.17.0:false 2.130.0:false; do
        make_daemon lib/cutrace/lttng "${case%:*}"
        [[ $(bin/cutrace doctor --format json | jq -r '.lttng | "\(.version):\(.tested)"') == "$case" ]]
    done
    run bin/cutrace doctor
    [[ $output == *"LTTng          2.130.0, a series that this cutrace has not been tested with"* ]]
}

@test "the build names an untested series" {
    for package in lttng-ust:2.17.1 lttng-ctl:2.16.3 babeltrace2:2.2.0; do
        printf 'Name: a\nDescription: a\nVersion: %s\n' "${package#*:}" >"${package%:*}.pc"
    done
    PKG_CONFIG_PATH=$PWD run -0 make -C "$ROOT" -n BUILD="$PWD/build" clean
    [[ $output == *"lttng-ust 2.17.1 is untested"*"babeltrace2 2.2.0 is untested"* && $output != *lttng-ctl* ]]
}

@test "settings that are meant for another daemon change nothing" {
    mkdir theirs
    LTTNG_RUNDIR=$PWD/theirs LTTNG_UST_APP_PATH=$PWD/theirs LTTNG_UST_CTL_PATH=$PWD/theirs \
        LTTNG_SESSIOND_DEFAULT_TRACE_FORMAT=ctf-2 trace -- fault store 107
    proves_planted
    [[ -z $(ls -A theirs) ]]
}

@test "a program that has LTTng of its own gets its report while it runs" {
    "$CUTRACE" -- sh -c 'LD_PRELOAD=$LD_PRELOAD:liblttng-ust.so.1 exec "$@"' sh \
        /usr/bin/python3 "$ROOT/tests/programs/live/server.py" work fault sync until-go >out 2>&1 3>&- &
    eventually grep -q 'the command is still running' out
    grep -q 'error.kernel-fault.: scatter' out
}

@test "a writer keeps out of a buffer that another is in, where meeting would cost a packet" {
    (($(nproc) > 1)) || skip "needs two CPUs"
    echo 'int sched_getcpu(void) { return 0; }' | cc -shared -fPIC -x c - -o one_cpu.so
    LD_PRELOAD=$PWD/one_cpu.so trace -o t -- sh -c 'rough lingering &
        until [ -e ready ]; do sleep 0.02; done
        fault store 107; touch go; wait'
    proves_planted
    buffer=1
    [[ $(lttng-sessiond --version) != 2.1[34].* ]] || buffer=0
    [[ $(babeltrace2 t/ctf | grep -c "cutrace_flow:launch: { cpu_id = $buffer }") == 200 ]]
}

@test "a process that is slow in the middle of an event is not taken for one that died there" {
    "$CUTRACE" -o t --json report.json -- sh -c 'rough lingering &
        until [ -e ready ]; do sleep 0.02; done
        rough torn; sleep 1; touch go; wait $! && fault store 107' >out 3>&- || (($? == 1))
    grep -qx "done" out
    report_has '.complete and any(.findings[]; .culprits[0].launch == 107)'
    [[ $("$CUTRACE" log t | grep -c 'cuMemFree') -ge 13 ]]
    babeltrace2 t/ctf -o dummy
}
