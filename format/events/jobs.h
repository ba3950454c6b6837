/* The variables that place a process in a job of several. They are recorded as `environment`. */
#ifndef CUTRACE_FORMAT_EVENTS_JOBS_H
#define CUTRACE_FORMAT_EVENTS_JOBS_H

#define JOB_EVENTS(E)

/* By whole name, since launchers keep keys and addresses under the same prefixes. */
#define JOB_VARIABLES                                                                              \
    "TORCHELASTIC_RUN_ID=", "TORCHELASTIC_RESTART_COUNT=", "RANK=", "WORLD_SIZE=",                 \
        "LOCAL_WORLD_SIZE=", "OMPI_COMM_WORLD_RANK=", "OMPI_COMM_WORLD_SIZE=",                     \
        "OMPI_COMM_WORLD_LOCAL_SIZE=", "PMIX_NAMESPACE=", "PMI_RANK=", "PMI_SIZE=", "PMI_JOBID=",  \
        "MPI_LOCALNRANKS=", "SLURM_JOB_ID=", "SLURM_STEP_ID=", "SLURM_PROCID=",                    \
        "SLURM_STEP_NUM_TASKS=", "SLURM_STEP_NUM_NODES=", "SLURM_RESTART_COUNT=",                  \
        "SLURM_PTY_PORT=", "SLURM_TASK_PID=", "PYTEST_XDIST_WORKER="

#endif
