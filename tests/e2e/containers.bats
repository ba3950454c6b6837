#!/usr/bin/env bats
# The recipes of docs/install.md, under a strict container's conditions, made with namespaces.
# shellcheck disable=SC2016,SC2154  # the scripts are for another shell; bats sets $stderr
load ../lib/common

NOBODY=23456 # has no name and no home

setup() {
    require_mount_namespace
    unshare --pid --fork --ipc --net --uts true || skip "cannot create a mount namespace here"
    cd "$BATS_TEST_TMPDIR" || return
    install -d -o $NOBODY volume
    # The new root is a copy of the old one's mounts, so no other process sees any of this.
    cat >container <<END
set -e
mkdir -p root
mount --bind / root
mount -t tmpfs none root/opt
mkdir root/opt/cutrace root/opt/traces
mount --bind "$BUILD" root/opt/cutrace
mount --bind volume root/opt/traces
mount --rbind /dev root/dev
mount -t tmpfs -o size=64m,nosuid,nodev,noexec shm root/dev/shm
mount -t proc proc root/proc
mount -t sysfs -o ro sysfs root/sys
for folder in root root/opt root/opt/cutrace; do mount -o remount,bind,ro \$folder; done
exec chroot root setpriv --reuid $NOBODY --regid $NOBODY --clear-groups --no-new-privs \
    --bounding-set -all --pdeathsig KILL env -i PATH=/opt/cutrace/bin:/opt/cutrace/programs:/usr/bin:/bin \
    LD_LIBRARY_PATH=/opt/cutrace/fake "\$@"
END
    CONTAINER=(unshare --mount --pid --fork --kill-child --ipc --net --uts sh container)
    # The manual's entry point, word for word but for the volume's place.
    mapfile -t ENTRY < <(sed -n 's/^ENTRYPOINT //p' "$ROOT/docs/install.md" |
        jq -r '.[] | sub("^/traces"; "/opt/traces")')
}

start() {
    run --separate-stderr timeout 60 "${CONTAINER[@]}" "${ENTRY[@]}" "$@"
    printf '%s\n' "$output" "$stderr"
}

verdict_of() {
    "$CUTRACE" report --format json "$1" | jq -r '"\(.findings[0] | "\(.id) \(.certainty)") \(.complete)"'
}

@test "the conditions are a strict container's" {
    run -0 "${CONTAINER[@]}" sh -c 'echo $$ $(id -u) $(df -m --output=size /dev/shm | tail -n 1)
        for folder in . /tmp /var/tmp /opt/cutrace /opt/traces; do [ ! -w $folder ] || echo $folder; done'
    [[ $output == "1 $NOBODY 64"$'\n'/opt/traces ]]
}

@test "a healthy run prints and leaves nothing" {
    start healthy basic
    [[ $status == 0 && -z $stderr && -z $(ls -A volume) ]]
}

@test "each restart leaves its own trace on the volume, which is read outside" {
    for trace in 1 2; do
        start fault store 107
        [[ $status == 1 && $stderr == *"error[kernel-fault]"*"trace: /opt/traces/cutrace-fault-"* ]]
    done
    traces=(volume/*)
    ((${#traces[@]} == 2))
    for trace in "${traces[@]}"; do
        [[ $(verdict_of "$trace") == "kernel-fault proven true" ]]
    done
}

@test "a fault is explained though /dev/shm has filled since" {
    start sh -c 'fault store 107; cat /dev/zero >/dev/shm/filler'
    [[ $(verdict_of volume/*) == "kernel-fault proven true" ]]
}

@test "a stop reaches the command, and a hang is reported before the container ends" {
    "${CONTAINER[@]}" "${ENTRY[@]}" hang spin >out 2>report 3>&- &
    local outer=$! status=0
    eventually test -s out
    sleep 1.5
    kill -TERM "$(pgrep -P $outer)"
    wait $outer || status=$?
    cat report
    ((status == 128 + 15))
    grep 'error\[hang\]' report
    [[ $(verdict_of volume/*) == hang* ]]
}

@test "ranks meet in one folder on the volume" {
    start() { "${CONTAINER[@]}" env SLURM_JOB_ID=7 SLURM_STEP_ID=0 SLURM_STEP_NUM_TASKS=2 SLURM_NTASKS=2 "$@"; }
    start SLURM_PROCID=0 "${ENTRY[@]}" fault store 107 || true
    start SLURM_PROCID=1 "${ENTRY[@]}" fault store 107 || true
    [[ $(echo volume/*/*) == "volume/cutrace-job-7.0/rank-0 volume/cutrace-job-7.0/rank-1" ]]
}

@test "a user without an account gets no warning from the other commands either" {
    start fault store 107
    run -1 --separate-stderr "${CONTAINER[@]}" sh -c 'cutrace report --redact /opt/traces/*'
    [[ $output == *"error[kernel-fault]"* && -z $stderr ]]
}

@test "a volume that cannot be written is refused by name" {
    chown root volume
    start healthy basic
    [[ $status == 125 && $stderr == "cutrace: cannot keep traces in /opt/traces: Permission denied" ]]
}
