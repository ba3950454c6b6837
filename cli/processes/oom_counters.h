/* Follows the kernel's counts of out-of-memory kills, the only evidence that a user can read. */
#ifndef CUTRACE_CLI_PROCESSES_OOM_COUNTERS_H
#define CUTRACE_CLI_PROCESSES_OOM_COUNTERS_H

#include "cli/processes/event_log.h"

/* Each rise becomes an event in the log. */
struct oom_counters *oom_counters_create(struct event_log *log);
void oom_counters_destroy(struct oom_counters *counters);

/* Begins to follow the process's cgroup. Gives a number for it, which is 0 for our own. */
unsigned oom_counters_follow(struct oom_counters *counters, pid_t pid);

/* To be called regularly, so that a rise can be dated. */
void oom_counters_sample(struct oom_counters *counters);

/* Samples that cgroup once more, and fills in its counter and the sizes. */
void oom_counters_describe(struct oom_counters *counters, unsigned cgroup, struct process_end *end);

#endif
