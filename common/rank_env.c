#include "common/rank_env.h"

#include <glib.h>

/*
 * Variables do not say which launcher ran last, so the list has the order in which people nest
 * them, innermost first. Each name is also in JOB_VARIABLES.
 */
static const struct launcher {
    const char *name, *required, *job, *rank, *size, *local_size, *restarts;
} launchers[] = {
    {LAUNCHER_TORCHRUN, "TORCHELASTIC_RUN_ID", "TORCHELASTIC_RUN_ID", "RANK", "WORLD_SIZE",
     "LOCAL_WORLD_SIZE", "TORCHELASTIC_RESTART_COUNT"},
    {LAUNCHER_OPEN_MPI, NULL, "PMIX_NAMESPACE", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE",
     "OMPI_COMM_WORLD_LOCAL_SIZE", NULL},
    {LAUNCHER_PMI, NULL, "PMI_JOBID", "PMI_RANK", "PMI_SIZE", "MPI_LOCALNRANKS", NULL},
    /* A batch script has SLURM_PROCID too, but is no step. */
    {LAUNCHER_SLURM, "SLURM_STEP_ID", "SLURM_JOB_ID", "SLURM_PROCID", "SLURM_STEP_NUM_TASKS", NULL,
     "SLURM_RESTART_COUNT"},
    {LAUNCHER_OTHER, NULL, NULL, "RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE", NULL},
};

struct variables {
    variable_lookup *lookup;
    const void *source;
};

static const char *text_of(const struct variables *variables, const char *name)
{
    const char *value = name ? variables->lookup(variables->source, name) : NULL;
    return value ? value : "";
}

static int number_of(const struct variables *variables, const char *name, int otherwise)
{
    guint64 number;
    return g_ascii_string_to_unsigned(text_of(variables, name), 10, 0, JOB_SIZE_MAX, &number, NULL)
               ? (int)number
               : otherwise;
}

bool membership_is_by(const struct membership *membership, const char *launcher)
{
    return g_str_equal(membership->launcher, launcher);
}

static bool read_launcher(const struct variables *variables, const struct launcher *launcher,
                          struct membership *membership)
{
    if (launcher->required && !*text_of(variables, launcher->required))
        return false;
    *membership = (struct membership){.launcher = launcher->name,
                                      .job = text_of(variables, launcher->job),
                                      .step = "",
                                      .rank = number_of(variables, launcher->rank, -1),
                                      .size = number_of(variables, launcher->size, 0),
                                      .local_size = number_of(variables, launcher->local_size, 0),
                                      .restarts = number_of(variables, launcher->restarts, 0)};
    if (membership_is_by(membership, LAUNCHER_SLURM)) {
        /*
         * salloc's shell has a step number out of range, and that of srun --pty is task 0. The
         * steps that either shell starts inherit SLURM_PTY_PORT.
         */
        if (number_of(variables, "SLURM_STEP_ID", -1) < 0 ||
            (membership->rank == 0 && *text_of(variables, "SLURM_PTY_PORT")))
            return false;
        membership->step = text_of(variables, "SLURM_STEP_ID");
        if (number_of(variables, "SLURM_STEP_NUM_NODES", 0) == 1)
            membership->local_size = membership->size;
    }
    return membership->rank >= 0 && membership->rank < membership->size;
}

static bool supersedes(const struct membership *later, const struct membership *found)
{
    /* Slurm speaks PMI itself. */
    if (membership_is_by(found, LAUNCHER_PMI) && membership_is_by(later, LAUNCHER_SLURM))
        return later->rank == found->rank && later->size == found->size;
    /* Scripts copy RANK from their launcher, and launchers of their own make the job larger. */
    return membership_is_by(later, LAUNCHER_OTHER) && later->size > found->size;
}

bool membership_find(variable_lookup *lookup, const void *source, struct membership *membership)
{
    const struct variables variables = {lookup, source};
    bool found = false;
    for (size_t i = 0; i < G_N_ELEMENTS(launchers); i++) {
        struct membership candidate;
        if (read_launcher(&variables, &launchers[i], &candidate) &&
            (!found || supersedes(&candidate, membership))) {
            *membership = candidate;
            found = true;
        }
    }
    return found;
}
