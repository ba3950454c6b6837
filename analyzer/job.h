/* The processes and traces that make up one job. */
#ifndef CUTRACE_ANALYZER_JOB_H
#define CUTRACE_ANALYZER_JOB_H

#include "analyzer/finding.h"

/* -1 if it has none. */
int process_rank(const struct process *process);
/* A test runner's name for it, such as gw3, or NULL. */
const char *process_worker(const struct process *process);
/* The UUID of the GPU that the finding is about, or NULL. */
const char *finding_gpu(const struct finding *finding);
/* A time of the trace's, on a clock that the job's traces share. */
uint64_t job_time(const struct trace *trace, uint64_t time);
/* Adds the paths of the traces in `path`, which is one trace or a job's folder, for g_free(). */
bool job_list_traces(const char *path, GPtrArray *traces, char **error);

#endif
