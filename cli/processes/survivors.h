/* The processes that outlive the command: workers on their way out, and daemons. */
#ifndef CUTRACE_CLI_PROCESSES_SURVIVORS_H
#define CUTRACE_CLI_PROCESSES_SURVIVORS_H

#include "cli/processes/process_table.h"

enum cuda_likelihood {
    CUDA_UNLIKELY,
    CUDA_POSSIBLE, /* it could still load CUDA or start something that does */
    CUDA_CERTAIN,
};

struct survivor {
    pid_t pid;
    enum cuda_likelihood cuda_likelihood;
    bool running;
};

/* struct survivor. Daemons have left the process tree, so they are known by their environment. */
GArray *survivors_find(const char *pages, const struct process_table *process_table);

/* Whether any deserves more time, so long after the command's end. */
bool survivors_worth_waiting(const GArray *survivors, uint64_t waited);

#endif
