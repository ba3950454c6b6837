/* Tells one launch of a job's ranks from another. */
#ifndef CUTRACE_CLI_STORAGE_JOB_IDENTITY_H
#define CUTRACE_CLI_STORAGE_JOB_IDENTITY_H

#include "common/rank_env.h"

/* The text that the launcher gives to this launch alone, for g_free(); or NULL. */
char *job_launcher_id(const struct membership *membership);

/* A text for the process that started the ranks, for g_free(). A shell may start many jobs. */
char *job_starter(const struct membership *membership);

/* The same for this rank's own script or wrapper; or NULL if the launcher itself ran cutrace. */
char *job_rank_script(const struct membership *membership);

#endif
