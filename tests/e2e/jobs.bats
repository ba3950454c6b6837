#!/usr/bin/env bats
# Jobs of several ranks: real Open MPI, and the variables of srun and torchrun.
# shellcheck disable=SC2154,SC2016  # bats sets $stderr; the ranks' shells expand the rest
load ../lib/common
load ../lib/verdict
load ../lib/jobs

blames_rank() {
    report_has '[.findings[] | select(.severity == "error")] | length == 1'
    report_has ".findings[0] | .id == \"$1\" and [.processes[].rank] == [$2]"
    report_has ".findings[0].process.host == \"$(uname -n)\""
}

@test "with cutrace inside mpirun, the one rank of eight that faults is the cause" {
    run --separate-stderr mpi mpirun -n 8 "$CUTRACE" -o job -- rank fault 3
    echo "$stderr"
    ((status == 1))
    [[ $(count_in 'error[' "$stderr") == 1 && $stderr == *"this is rank 3 of 8"* ]]
    merge job
    blames_rank kernel-fault 3
    report_has '.findings[0].gpu | startswith("GPU-")'
    [[ $output == "error[kernel-fault]"* && $output != *"there is no trace"* ]]
}

@test "with cutrace outside mpirun, the faulting rank is the cause and its followers are named" {
    run --separate-stderr mpi "$CUTRACE" --json report.json -- mpirun -n 8 rank fault 3
    echo "$stderr"
    blames_rank kernel-fault 3
    [[ $stderr == *"ranks 0-2, 4-7 then "* ]]
    report_has .complete
}

@test "ranks that hang before another faults are its consequences" {
    RANK_AWAITS=noticed mpi "$CUTRACE" --hang-timeout 0.5 --json report.json -- \
        mpirun -n 2 rank fault 1 2>err 3>&- &
    eventually grep -qF '[hang]' err
    touch noticed
    wait $! || true
    cat err
    blames_rank kernel-fault 1
    report_has '.findings[0].details.ranks_hung == "0"'
    report_has '.findings[1].id == "hang" and .findings[1].details.follows_from == .findings[0].fingerprint'
}

@test "a rank that is killed is the cause" {
    run mpi mpirun -n 3 "$CUTRACE" -o job -- rank killed 1
    [[ $(count_in 'error[' "$output") == 1 ]]
    merge job
    blames_rank process-killed 1
}

@test "a rank that exits with a failure is the cause of the others' wait" {
    (eventually compgen -G 'job/*/live/*.stall.gz' && touch noticed) >/dev/null 3>&- &
    RANK_AWAITS=noticed run --separate-stderr mpi mpirun -n 3 "$CUTRACE" -o job -- rank gives-up 1
    echo "$stderr"
    [[ $(count_in 'error[' "$stderr") == 1 && $stderr == *"rank 1 (rank) exited with 3"* ]]
    [[ $stderr != *"there is no trace"* ]]
    merge job
    blames_rank process-exited 1
    report_has '.findings[0].details.exit_code == "3" and .findings[1].severity == "note"'
    run -1 "$CUTRACE" report --redact job
    [[ $output == *"exit_code: 3"* ]]
    echo id=process-exited >rules
    merge --suppress rules job
    report_has 'all(.findings[]; .id != "process-exited")'
}

@test "with cutrace outside, a rank's exit is the cause only if it keeps others waiting" {
    local rank='export OMPI_COMM_WORLD_SIZE=2 OMPI_COMM_WORLD_RANK'
    local stalled='until ls t/live/*.stall.gz >/dev/null 2>&1; do sleep 0.05; done'
    trace -o t -- sh -c "($rank=0; exec rank gives-up 1) & $stalled
        ($rank=1; exec rank gives-up 1); kill \$!; wait; exit 1"
    blames_rank process-exited 1
    trace -- sh -c "($rank=0; exec healthy basic); ($rank=1; exec rank gives-up 1)"
    ((status == 3))
    report_has '.verdict == "healthy" and .findings == []'
}

@test "a rank that outlives a program's failure has not exited" {
    local rank='export OMPI_COMM_WORLD_SIZE=2 OMPI_COMM_WORLD_RANK'
    local stalled='until ls t/live/*.stall.gz >/dev/null 2>&1; do sleep 0.05; done'
    trace -o t --hang-timeout 0.5 -- sh -c "($rank=0; exec rank gives-up 1) & $stalled
        ($rank=1; rank gives-up 1; true); kill \$!; wait; exit 124"
    blames_rank hang 0
}

@test "a rank whose work progresses was not left waiting, and its end leaves no doubt" {
    local program='[ "$OMPI_COMM_WORLD_RANK" = 0 ] || exec mortal keep-busy
        until [ -s id ]; do sleep 0.05; done; exec rank gives-up 0'
    touch waiting-1
    run -3 mpi mpirun -n 2 "$CUTRACE" -o job -- sh -c "$program"
    [[ $output != *unfinished-work* && $output != *process-exited* ]]
    merge job
    report_has '.verdict == "healthy" and .findings == []'
}

@test "56 workers with two causes give two findings that list their workers" {
    trace -- bash -c 'for i in {0..55}; do
        case $i in 7 | 8 | 40) set -- fault store ;; 21) set -- arch older-cubin ;; *) set -- healthy basic ;; esac
        PYTEST_XDIST_WORKER=gw$i "$@" >/dev/null 2>&1 &
        ((i % 8 < 7)) || wait
    done'
    report_has '.complete and (.processes | length) == 56'
    report_has '[.findings[] | [.id, ([.processes[].worker] | sort)]] | sort ==
        [["arch-mismatch", ["gw21"]], ["kernel-fault", ["gw40", "gw7", "gw8"]]]'
    [[ $stderr == *"workers: gw7-gw8, gw40"* ]]
}

@test "a healthy job is silent, inside and outside, also if a rank never uses CUDA" {
    local program='[ "$OMPI_COMM_WORLD_RANK" = 0 ] || healthy basic >/dev/null'
    run -0 mpi mpirun -n 3 "$CUTRACE" -o job --json all.json -- sh -c "$program"
    [[ -z $output ]]
    jq -e '.verdict == "healthy" and .complete and [.processes[].rank] == [1, 2]' all.json
    run -0 mpi "$CUTRACE" -- mpirun -n 3 sh -c "$program"
    [[ -z $output ]]
    run -0 mpi mpirun -n 2 "$CUTRACE" -- sh -c "$program"
    [[ -z $output && -z $(find . -maxdepth 1 -name 'cutrace-*') ]]
}

@test "ranks with one cause print it once, with and without -o" {
    for option in --output=job --mode=standard; do
        run mpi mpirun -n 3 "$CUTRACE" "$option" -- sticky cleanup
        [[ $(count_in 'error[kernel-fault]' "$output") == 1 ]]
    done
    for folder in job cutrace-job-*; do
        merge "$folder"
        report_has '.complete and ([.findings[0].processes[].rank] | sort) == [0, 1, 2]'
    done
}

@test "a healthy rank never writes over another's failure in a shared report file" {
    for option in --output=job --mode=standard; do
        run -1 as_task 1 3 "$CUTRACE" "$option" --json report.json -- fault store
        run -0 as_task 0 3 "$CUTRACE" "$option" --json report.json -- healthy basic
        report_has '.verdict == "failed"'
    done
    run -0 as_task 2 3 "$CUTRACE" -o job --json report.json -- healthy basic
    report_has '.verdict == "failed" and .complete and [.processes[].rank] == [0, 1, 2]'
}

@test "missing ranks are named in ranges, but not in a report on one rank" {
    for rank in 0 4; do
        as_task $rank 1024 "$CUTRACE" -o job -- healthy basic
    done
    merge job
    ((status == 3))
    report_has '.gaps == ["there is no trace of ranks 1-3, 5-1023 of 1024"] and (.complete | not)'
    merge job/rank-4
    ((status == 0))
    as_task 1 2 "$CUTRACE" -o own-1 -- healthy basic
    merge own-1
    ((status == 0))
}

@test "cutrace outside says which ranks ran elsewhere, and what to run instead" {
    trace -- env OMPI_COMM_WORLD_RANK=0 OMPI_COMM_WORLD_SIZE=4 OMPI_COMM_WORLD_LOCAL_SIZE=1 healthy basic
    report_has '.verdict == "unknown"'
    [[ $stderr == *"ranks 1-3 of 4"*'`mpirun ... cutrace -o DIR -- PROGRAM`'* ]]
    ln -s "$(type -P true)" srun
    trace -- ./srun --ntasks=16 ./train
    report_has '.verdict == "unknown"'
    [[ $stderr == *"ranks 0-15"*'`srun ... cutrace -o DIR -- PROGRAM`'* ]]
}

@test "-o refuses an earlier run of a job, another job, a single trace and a stranger's folder" {
    as_task 0 2 "$CUTRACE" -o job -- true
    as_worker 0 2 2 "$CUTRACE" -o elastic -- true
    "$CUTRACE" -o single -- true
    mkdir theirs && touch theirs/notes
    before=$(find . -type f -exec cksum {} + | sort)
    STEP=1 run -125 as_task 0 2 "$CUTRACE" -o job -- touch ran
    [[ $output == *"holds an earlier run of rank 0"* ]]
    JOB=4712 run -125 as_task 1 2 "$CUTRACE" -o job -- touch ran
    [[ $output == *"holds another job"* ]]
    AGENT=later run -125 as_worker 0 2 2 "$CUTRACE" -o elastic -- touch ran
    run -125 "$CUTRACE" -o job -- touch ran
    run -125 as_task 1 2 "$CUTRACE" -o single -- touch ran
    run -125 as_task 1 2 "$CUTRACE" -o theirs -- touch ran
    [[ $(find . -type f -exec cksum {} + | sort) == "$before" && $(ls -A theirs) == notes ]]
}

# by_hand FAULTY_RANKS COMMAND...: two ranks that this shell starts, with their output in ./err.
by_hand() {
    local rank pids=() program
    : >err
    for rank in 0 1; do
        [[ $1 == *$rank* ]] && program='fault store' || program='healthy basic'
        RANK=$rank WORLD_SIZE=2 "${@:2}" -- sh -c "touch up-$rank
            until [ -e up-0 ] && [ -e up-1 ]; do sleep 0.05; done; exec $program" >/dev/null 2>>err 3>&- &
        pids+=($!)
    done
    wait "${pids[@]}" || true
    rm -f up-0 up-1
    cat err
}

@test "each job that one shell starts has its own folder, and tells its own cause" {
    for wrapper in env 'timeout 60'; do
        for rank in 0 1; do
            # shellcheck disable=SC2086  # the wrapper has two words
            by_hand $rank $wrapper "$CUTRACE"
            [[ $(count_in 'error[kernel-fault]' "$(<err)") == 1 ]]
        done
        [[ $(printf '%s\n' cutrace-job-*/* | wc -l) == 2 && $(printf '%s\n' cutrace-job-* | wc -l) == 2 ]]
        rm -r cutrace-job-*
    done
}

@test "ranks that each run under wrappers share one folder" {
    by_hand 01 timeout 60 timeout 50 "$CUTRACE"
    [[ $(count_in 'error[kernel-fault]' "$(<err)") == 1 ]]
    merge cutrace-job-*
    [[ $(printf '%s\n' cutrace-job-* | wc -l) == 1 ]]
    report_has '.complete and ([.findings[0].processes[].rank] | sort) == [0, 1]'
}

@test "-o refuses a second job from the same shell, but not a second run in a rank's script" {
    by_hand 0 "$CUTRACE" -o job
    by_hand 1 "$CUTRACE" -o job
    [[ $(count_in 'holds an earlier run' "$(<err)") == 2 && $(echo job/*) == "job/rank-0 job/rank-1" ]]
    RANK=0 WORLD_SIZE=2 sh -c '"$0" -o twice -- true && "$0" -o twice -- true && :' "$CUTRACE"
    [[ $(echo twice/*) == "twice/rank-0 twice/rank-0-run-2" ]]
}

@test "a command that cannot start leaves the folder free for the next job" {
    run -127 as_task 0 2 "$CUTRACE" -o job -- ./typo
    JOB=4712 run -0 as_task 0 2 "$CUTRACE" -o job -- true
}

@test "a restarted rank gets a folder of its own, and the first failure stays" {
    run -1 as_worker 0 2 2 "$CUTRACE" -o job -- fault store
    for rank in 0 1; do
        RESTARTS=1 as_worker $rank 2 2 "$CUTRACE" -o job -- healthy basic
    done
    [[ $(echo job/*) == "job/rank-0 job/rank-0-restart-1 job/rank-1-restart-1" ]]
    merge job
    blames_rank kernel-fault 0
    [[ $output == *"torchrun then restarted the job"* ]]
}

@test "with torchrun inside srun, processes have torchrun's ranks" {
    local worker='TORCHELASTIC_RUN_ID=7 WORLD_SIZE=4 LOCAL_WORLD_SIZE=2'
    run -0 --separate-stderr as_task 0 2 "$CUTRACE" -o job -- sh -c \
        "export $worker; RANK=0 healthy basic; RANK=1 healthy basic"
    [[ -z $stderr ]]
    run -1 as_task 1 2 "$CUTRACE" -o job -- sh -c \
        "export $worker; RANK=2 healthy basic; RANK=3 fault store"
    merge job
    blames_rank kernel-fault 3
    report_has .complete
}

@test "a batch script, an interactive shell and a job of one are single runs" {
    SLURM_JOB_ID=1 SLURM_PROCID=0 SLURM_NTASKS=8 "$CUTRACE" -o batch -- true
    SLURM_PTY_PORT=4000 as_task 0 8 script -qec "'$CUTRACE' -o shell -- true" /dev/null </dev/null
    STEP=4294967290 as_task 0 8 "$CUTRACE" -o allocation -- true
    as_task 0 1 "$CUTRACE" -o alone -- true
    [[ -f batch/manifest.json && -f shell/manifest.json && -f alone/manifest.json ]]
    [[ -f allocation/manifest.json ]]
}

@test "ranks that srun starts from an interactive shell share their folder" {
    export SLURM_PTY_PORT=4000
    run -0 as_task 1 2 setsid -w "$CUTRACE" -o job -- healthy basic
    run -1 as_task 0 2 setsid -w "$CUTRACE" -o job -- fault store
    merge job
    blames_rank kernel-fault 0
    report_has .complete
}

@test "a SIGTERM to every process of a step, as Slurm sends it, loses no events" {
    "$CUTRACE" -o trace -- sh -c 'trap "" TERM; touch ready; until [ -e go ]; do sleep 0.05; done
        fault store' >/dev/null 2>&1 3>&- &
    local launcher=$!
    eventually test -e ready
    for pid in $(process_tree $launcher); do
        kill -TERM "$pid" 2>/dev/null || true
    done
    touch go
    wait $launcher || true
    merge trace
    report_has '.complete and .findings[0].id == "kernel-fault"'
}
