#!/usr/bin/env bats
# Traces that have travelled, lost something, or are past a limit. tests/unit/damage_test.c harms
# every file in turn.
# shellcheck disable=SC2154  # bats sets $stderr
load ../lib/common

setup_file() {
    use_fake_driver
    cd "$BATS_FILE_TMPDIR" || return
    "$CUTRACE" -o faulty -- "$BUILD/programs/fault" store &>/dev/null || (($? == 1))
    "$CUTRACE" -o healthy -- "$BUILD/programs/stress" launches 50 >/dev/null
}

setup() {
    export TMPDIR=$BATS_TEST_TMPDIR/tmp
    cd "$BATS_TEST_TMPDIR" || return
    mkdir tmp
    cp -r "$BATS_FILE_TMPDIR"/{faulty,healthy} .
}

teardown() {
    [[ -z $(ls -A "$TMPDIR") ]]
}

# Everything that cutrace says of a trace, but for its path.
reading_of() {
    local report
    report=$("$CUTRACE" report --format json -- "$1") || (($? == 1))
    jq -e --arg path "$1" 'select(.complete) | walk(if . == $path then "" else . end)' <<<"$report" &&
        "$CUTRACE" log --stacks -- "$1" 2>&1
}

reads_the_same() {
    reading_of faulty >original
    reading_of "$1" >copy
    diff original copy
}

# The exit code of a report on the trace, and words in it.
is_incomplete() {
    run "-$1" timeout 60 "$CUTRACE" report "$2"
    [[ $output == *incomplete:*"$3"* ]]
}

@test "a trace reads the same from tar and zip, without its modes, empty files and folders" {
    mkdir tarred zipped
    find faulty -type f -size +0 | tar -cf - -T - --mode=644 | tar -C tarred -xf -
    reads_the_same tarred/faulty
    zip -qrD faulty.zip faulty -x '*/index/*' && unzip -q faulty.zip -d zipped
    # What a Mac adds.
    find zipped/faulty -type f -printf '%h/._%f\0' | xargs -0 truncate -s 100
    touch zipped/faulty/{,pages/,ctf/}.DS_Store
    reads_the_same zipped/faulty
}

@test "and under any name, or through links" {
    for name in 'a b/é ü/痕跡' '-x*[1]?%s' "$(printf '%0200d/' 1 2 3 4 5)t"; do
        mkdir -p -- "$name" && cp -r faulty/. "./$name"
        reads_the_same "$name"
    done
    ln -s faulty link && reads_the_same link
    cp -rs "$PWD/faulty" farm && reads_the_same farm
    ln -s . farm/ctf/loop && reads_the_same farm
    cp -r faulty $'latin\xe9'
    run -1 "$CUTRACE" report --format json $'latin\xe9'
    jq -e '.complete and .findings[0].certainty == "proven"' <<<"$output"
}

@test "and on a disk that is read-only, with a temporary folder that is full" {
    require_mount_namespace
    mkdir locked
    export -f reads_the_same reading_of && export CUTRACE
    # shellcheck disable=SC2016
    unshare --mount bash -ec 'mount --bind -o ro faulty locked
        mount -t tmpfs -o size=4k none "$TMPDIR"
        reads_the_same locked'
}

@test "without its manifest, a trace still names the launch" {
    rm faulty/manifest.json healthy/manifest.json
    is_incomplete 1 faulty "manifest.json is missing"
    [[ $output == *"launch 107"* ]]
    is_incomplete 3 healthy "manifest.json is missing"
}

@test "a healthy trace that lost its recording is no longer called healthy" {
    rm -r healthy/ctf healthy/pages
    is_incomplete 3 healthy "is missing"
}

@test "a lost list of calls leaves the verdict alone" {
    find healthy faulty -name 'flow_*' -delete
    is_incomplete 0 healthy flow_
    is_incomplete 1 faulty flow_
}

@test "a newer format is refused, with the release that wrote it" {
    jq '.format = 99 | .cutrace = "7.1.0"' healthy/manifest.json >faulty/manifest.json
    for command in report log; do
        run -2 "$CUTRACE" "$command" faulty
        [[ $output == *"trace format 99, from cutrace 7.1.0"*"use a newer cutrace"* ]]
    done
}

@test "files of a terabyte are refused unread" {
    local file
    for file in manifest.json symbols.json libraries.json; do
        cp -r faulty "huge-$file" && truncate -s 1T "huge-$file/$file"
        is_incomplete 1 "huge-$file" "$file"
    done
    truncate -s 1T healthy/pages/* healthy/ctf/ust/*/*/*/{state,flow}_0*
    is_incomplete 3 healthy "cannot be read past byte"
    truncate -s 1T faulty/ctf/ust/*/*/*/metadata
    is_incomplete 3 faulty "over the limit of 4 MiB"
}

@test "JSON and folders that nest too deeply are refused" {
    head -c 1000000 /dev/zero | tr '\0' '[' >faulty/manifest.json
    is_incomplete 1 faulty "depth"
    mkdir -p healthy/ctf/1/2/3/4/5/6/7/8/9/10/11
    is_incomplete 3 healthy "limit of 10 deep"
}

@test "and archives that hold themselves" {
    printf '!<thin>\n%-48s%-10s`\n' loop.a/ 68 >loop.a
    run -2 timeout 60 "$CUTRACE" inspect loop.a
    [[ $output == *"nested too deeply"* ]]
}

@test "PTX that ends inside a comment is damaged at its last line" {
    printf '.version 8.0\n/* cut\nshort' >cut.ptx
    run -2 "$CUTRACE" inspect cut.ptx
    [[ $output == *"damaged at line 3: .target does not follow"* ]]
}

# Runs the function while `cutrace log`, which is $log and has a process group of its own, reads.
while_reading() {
    env --default-signal setsid "$CUTRACE" log long >pipe 3>&- &
    log=$!
    {
        read -r _
        [[ -n $(ls -A "$TMPDIR") ]]
        "$@"
    } <pipe
    wait "$log" || true
    eventually rmdir "$TMPDIR"
    mkdir "$TMPDIR"
}

kill_log() {
    kill -KILL "$log"
}

signal_group() {
    kill "-$1" -- "-$log"
}

@test "no signal that ends a reader, or its whole group, leaves a staging folder" {
    use_fake_driver
    "$CUTRACE" -o long -- "$BUILD/programs/stress" launches 20000 >/dev/null
    mkfifo pipe
    ulimit -c 0
    while_reading kill_log
    for signal in INT TERM HUP QUIT USR1 USR2 ALRM XCPU ABRT RTMIN; do
        while_reading signal_group "$signal"
    done
}

@test "launches that were written as rows are listed as single ones are" {
    use_fake_driver
    for kind in rows --all-calls; do
        "$CUTRACE" ${kind#rows} -o "t$kind" -- setarch -R "$BUILD/programs/long_run" 20000
        "$CUTRACE" log --kernel '*' "t$kind" 2>warnings | grep -o 'cuLaunchKernel.*' >"list$kind"
        [[ ! -s warnings && $(wc -l <"list$kind") == 20000 ]]
    done
    (($(du -sb trows | cut -f1) < $(du -sb t--all-calls | cut -f1)))
    diff listrows list--all-calls
}

@test "a trace counts however deep it lies in a job's folder, which may hold a loop of links" {
    local deep=job/1/2/3/4/5/6/7/8/9/10
    mkdir -p $deep && mv healthy job && mv faulty $deep && ln -s ../.. job/1/2/loop
    run -1 timeout 60 "$CUTRACE" report job
    [[ $output == *"error[kernel-fault]"* ]]
}

@test "a core dump of no recorded process is a gap" {
    mkdir healthy/dumps && echo dump >healthy/dumps/1.core
    is_incomplete 3 healthy "1.core is of no recorded process"
}

@test "a core dump that has changed since the run is a gap" {
    use_fake_driver
    tar -xf "$ROOT/tests/fixtures/dumps.tar.xz" store.core
    FAKE_CUDA_COREDUMP=store.core run -134 "$CUTRACE" --mode deep -o deep -- \
        "$BUILD/programs/fault" store
    printf changed | dd of="$(echo deep/dumps/*.core)" bs=1 seek=9000 conv=notrunc
    is_incomplete 1 deep ".core has changed"
}

@test "a trace that is kept without -o has its checksums too" {
    use_fake_driver
    run -1 "$CUTRACE" -- "$BUILD/programs/fault" store
    pages=(cutrace-fault-*/pages/*.page)
    printf x | dd of="${pages[0]}" bs=1 seek=4000 conv=notrunc
    is_incomplete 1 cutrace-fault-* "has changed since it was recorded"
}

@test "a trace reads the same after others that lack its kinds of events" {
    cp -r healthy second && cp -r faulty last
    # With one CPU there is one reader, which takes them in turn.
    run -1 taskset -c "$(taskset -cp $$ | grep -oE '[0-9]+$')" "$CUTRACE" report --format json \
        healthy second faulty last
    jq -e '.complete and [.findings[] | .id, .certainty, .count] == ["kernel-fault", "proven", 2]' <<<"$output"
    "$CUTRACE" report --format json faulty | jq '.findings[0].culprits' >alone
    jq '.findings[0].culprits' <<<"$output" | diff alone -
}
