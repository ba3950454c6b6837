/* Follows the kernel's counts of out-of-memory kills, the only evidence that a user can read. */
#ifndef CUTRACE_CLI_PROCESSES_OOM_COUNTERS_H
#define CUTRACE_CLI_PROCESSES_OOM_COUNTERS_H

#include "analyzer/model/process_exits.h"

struct host_memory;

struct host_memory *host_memory_create(void);
void host_memory_destroy(struct host_memory *memory);

/* Begins to follow the process's cgroup. Gives a number for it, which is 0 for our own. */
unsigned host_memory_follow(struct host_memory *memory, pid_t pid);

/* To be called regularly, so that a rise can be dated. */
void host_memory_sample(struct host_memory *memory);

/* Fills in the sizes. If `suspect`, also `shortage`: each kill that was counted explains one. */
void host_memory_describe(struct host_memory *memory, unsigned cgroup, bool suspect,
                          struct process_exit *process_exit);

#endif
