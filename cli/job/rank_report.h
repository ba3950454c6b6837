/* Which of a job's ranks prints what, and which writes a report file that they all were given. */
#ifndef CUTRACE_CLI_JOB_RANK_REPORT_H
#define CUTRACE_CLI_JOB_RANK_REPORT_H

#include "analyzer/analyzer.h"
#include "cli/options.h"
#include "cli/storage/job_folder.h"

/* Before the command starts, rank or not: withdraws an earlier run's report files. */
void rank_report_prepare(const struct job_folder *job, const struct options *options);

/* Whether this rank failed of itself, and not for want of another. */
bool rank_report_has_cause(const struct report *report);

/* `report` is on this rank alone. `verdict` is the job's, if this rank came to know that. */
bool rank_report_deliver(const struct job_folder *job, const struct options *options,
                         const struct report *report, bool command_failed, enum verdict *verdict,
                         char **error);

#endif
