/* What mpirun, srun and torchrun tell a process about its place in their job. */
#ifndef CUTRACE_COMMON_RANK_ENV_H
#define CUTRACE_COMMON_RANK_ENV_H

#include <stdbool.h>

#define LAUNCHER_TORCHRUN "torchrun"
#define LAUNCHER_OPEN_MPI "mpirun"
#define LAUNCHER_PMI "mpiexec"
#define LAUNCHER_SLURM "srun"
#define LAUNCHER_OTHER "other" /* whatever sets RANK and WORLD_SIZE, the program included */

enum { JOB_SIZE_MAX = 1 << 24 };

/* The strings are the lookup's, and never NULL. */
struct membership {
    const char *launcher;
    const char *job, *step; /* may be empty, and only Slurm's never repeat */
    int rank, size;
    int local_size; /* ranks on this host, or 0 if unknown */
    int restarts;
};

/* Gives a variable's value, or NULL. */
typedef const char *variable_lookup(const void *source, const char *name);

/* Of nested launchers, the innermost counts. False outside any. */
bool membership_find(variable_lookup *lookup, const void *source, struct membership *membership);

bool membership_is_by(const struct membership *membership, const char *launcher);

#endif
