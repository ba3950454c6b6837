/* The processes and traces that make up one job. */
#ifndef CUTRACE_ANALYZER_MODEL_JOB_H
#define CUTRACE_ANALYZER_MODEL_JOB_H

#include "analyzer/model/model.h"
#include "common/rank_env.h"

/* The place of the cutrace that made the trace. False unless it ran as one of several ranks. */
bool trace_membership(const struct trace *trace, struct membership *membership);
/* A rank's children belong to it, also those that have lost its variables. */
bool process_membership(const struct process *process, struct membership *membership);
/* Equal for the members of one job, whatever their restart. For g_free(). */
char *membership_key(const struct membership *membership);

bool trace_used_nccl(const struct trace *trace);

/* -1 if it has none. */
int process_rank(const struct process *process);
/* A test runner's name for it, such as gw3, or NULL. */
const char *process_worker(const struct process *process);

/* Corrects each trace's clock by what is known of its host's. Call it once. */
void job_align_clocks(const GPtrArray *traces);
/* A time of the trace's, on a clock that the job's traces share, between hosts only roughly. */
uint64_t job_time(const struct trace *trace, uint64_t time);
/* Whether the two have one monotonic clock, so that their times can be compared exactly. */
bool traces_share_clock(const struct trace *a, const struct trace *b);

#endif
