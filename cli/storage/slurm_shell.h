/* Tells a shell that Slurm started from a rank, though both have the variables of a step. */
#ifndef CUTRACE_CLI_STORAGE_SLURM_SHELL_H
#define CUTRACE_CLI_STORAGE_SLURM_SHELL_H

/* SLURM_TASK_PID, or "" without it, below an interactive shell or a batch script. Otherwise NULL.
 */
const char *slurm_shell_task(void);

#endif
