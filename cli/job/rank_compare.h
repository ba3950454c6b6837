/* A rank's own trace cannot say whom it waits for, so one rank reads those of the whole job. */
#ifndef CUTRACE_CLI_JOB_RANK_COMPARE_H
#define CUTRACE_CLI_JOB_RANK_COMPARE_H

#include "analyzer/findings/report.h"
#include "cli/storage/job_folder.h"

/*
 * The job's report, if this rank is the one to make it and it has a verdict on NCCL's calls; or
 * NULL. That falls to the first rank to end in a wait, and otherwise to the last to end.
 */
struct report *rank_compare(const struct job_folder *job, const struct report *own);

/* Whether a rank with nothing to report should keep its trace, as the one that others waited for.
 */
bool rank_may_be_awaited(const struct job_folder *job, const struct report *own);

#endif
