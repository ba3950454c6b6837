#!/usr/bin/env bats
# A real Slurm with two nodes, on the loopback interface of a host of its own.
# shellcheck disable=SC2154,SC2016  # bats sets $output; the tasks' shells expand the rest
load ../lib/common
load ../lib/verdict
load ../lib/jobs
load hosts

export SLURM_CONF=$BATS_FILE_TMPDIR/slurm.conf

is_idle() {
    [[ $(on login sinfo --noheader --format '%D %t') == '2 idle' ]]
}

setup_file() {
    start_host login --pid --mount-proc
    cd "$BATS_FILE_TMPDIR" || return
    mkdir state spool-a spool-b
    cat >"$SLURM_CONF" <<END
ClusterName=test
SlurmctldHost=login(127.0.0.1)
AuthType=auth/none
CredType=cred/none
SlurmUser=root
StateSaveLocation=$PWD/state
SlurmdSpoolDir=$PWD/spool-%n
SlurmctldPidFile=$PWD/slurmctld.pid
SlurmdPidFile=$PWD/slurmd-%n.pid
SlurmctldLogFile=$PWD/slurmctld.log
SlurmdLogFile=$PWD/slurmd-%n.log
CommunicationParameters=NoAddrCache
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
LaunchParameters=use_interactive_step
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0
NodeName=a NodeHostname=login NodeAddr=127.0.0.1 Port=7001 CPUs=4
NodeName=b NodeHostname=login NodeAddr=127.0.0.1 Port=7002 CPUs=4
PartitionName=all Nodes=a,b Default=YES
END
    # The resolver gives no address on a host that has only the loopback one.
    on login sh -ec 'ip address add 10.9.0.9/32 dev lo; slurmctld; slurmd -N a; slurmd -N b' 3>&-
    eventually is_idle
}

teardown_file() {
    stop_hosts
}

setup() {
    cd "$BATS_TEST_TMPDIR" || return
    use_fake_driver
    PATH=$PWD:$BUILD/bin:$BUILD/programs:$PATH
    printf '%s\n' '#!/bin/sh' '[ "$SLURM_PROCID" != "$1" ] || exec fault store' \
        'exec healthy basic' >faults-on
    chmod +x faults-on
}

teardown() {
    touch go
}

# Starts the first argument on a terminal, and types the others.
type_into() {
    printf '%s\n' "${@:2}" exit >typed
    # At the end of its input, script would hang up.
    run on login bash -c '{ cat typed; until [ -e ended ]; do sleep 0.1; done; } |
        { script -qec "$1" /dev/null; touch ended; }' - "$1"
    rm ended
    echo "$output"
}

# blames FOLDER RANK SIZE
blames() {
    merge "$1"
    report_has ".complete and [.processes[].rank] == [range($3)] and
        [.findings[] | select(.severity == \"error\") | [.id, .process.rank]] == [[\"kernel-fault\", $2]]"
}

is_single_run() {
    [[ -f $1/manifest.json ]]
    merge "$1"
    report_has '.complete and .findings[0].id == "kernel-fault" and .processes[0].rank == null'
}

@test "srun's ranks share a folder, and one prints" {
    run -1 on login srun -N 2 -n 4 cutrace -o job -- faults-on 2
    [[ $(count_in 'error[' "$output") == 1 && $output == *'this is rank 2 of 4'* ]]
    blames job 2 4
    run -0 on login srun -N 2 -n 4 cutrace -- healthy basic
    [[ $output != *cutrace* && -z $(find . -maxdepth 1 -name 'cutrace-*') ]]
}

@test "a batch script is a single run, and each of its steps a job" {
    printf '%s\n' '#!/bin/sh' 'cutrace -o single -- fault store' 'srun cutrace -- faults-on 1' \
        'srun cutrace -o job -- faults-on 0' 'true' >job.sh
    on login sbatch --wait -N 2 -n 2 job.sh
    cat slurm-*.out
    is_single_run single
    blames job 0 2
    merge cutrace-job-*.0
    report_has '[.findings[] | [.id, .process.rank]] == [["kernel-fault", 1]]'
}

@test "salloc's shell is a single run, and its steps are jobs with cutrace inside or outside" {
    type_into 'salloc -N 2 -n 2' 'cutrace -o single -- fault store </dev/null' \
        'srun cutrace -o job -- faults-on 0 </dev/null' 'cutrace -o outside -- srun faults-on 0 </dev/null'
    is_single_run single
    blames job 0 2
    merge outside
    report_has '.complete and ([.processes[].rank] | sort) == [0, 1] and .findings[0].process.rank == 0'
}

@test "so is the shell of srun --pty" {
    type_into 'srun -N 2 -n 2 --pty bash --norc' 'cutrace -o single -- fault store </dev/null' \
        'srun --overlap cutrace -o job -- faults-on 0 </dev/null' \
        'cutrace -o outside -- srun --overlap faults-on 0 </dev/null' \
        'sbatch --wait --wrap "cutrace -o batch -- fault store" </dev/null'
    is_single_run single
    is_single_run batch
    blames job 0 2
    merge outside
    report_has '.complete and ([.processes[].rank] | sort) == [0, 1] and .findings[0].process.rank == 0'
}

@test "the task that srun --pty gives its terminal is a rank like the others" {
    printf '%s\n' '#!/bin/sh' 'cutrace -o "$1" -- faults-on 0; true' >wrapper
    chmod +x wrapper
    type_into 'srun -N 2 -n 2 --pty cutrace -o job -- faults-on 0'
    [[ $output == *'error[kernel-fault]'*'this is rank 0 of 2'* ]]
    blames job 0 2
    type_into 'srun -N 2 -n 2 --pty wrapper wrapped'
    blames wrapped 0 2
}

@test "a stuck job that is cancelled says what it waited for" {
    printf '%s\n' '#!/bin/sh' 'srun cutrace -o job -- hang spin' >job.sh
    id=$(on login sbatch --parsable -N 2 -n 2 job.sh)
    eventually bash -c '(($(compgen -G "job/*/live/*.stall.gz" | wc -l) == 2))'
    on login scancel "$id"
    eventually is_idle
    cat slurm-*.out
    [[ $(grep -c 'error\[hang\]' slurm-*.out) == 1 ]]
    merge job
    report_has '.complete and [.findings[] | [.id, ([.processes[].rank] | sort)]] == [["hang", [0, 1]]]'
    [[ -z $(on login find /dev/shm -name 'cutrace.*') ]]
}
