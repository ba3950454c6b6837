/* The processes that outlive the command: workers on their way out, and daemons. */
#ifndef CUTRACE_CLI_LINGERING_H
#define CUTRACE_CLI_LINGERING_H

#include "cli/census.h"

enum prospect {
    CUDA_UNLIKELY,
    CUDA_POSSIBLE, /* it could still load CUDA or start something that does */
    CUDA_CERTAIN,
};

struct lingerer {
    pid_t pid;
    enum prospect prospect;
    bool running;
};

/* struct lingerer. Daemons have left the process tree, so they are known by their environment. */
GArray *lingering_find(const char *pages, const struct census *census);

/* Whether any deserves more time, so long after the command's end. */
bool lingering_worth_waiting(const GArray *lingerers, uint64_t waited);

#endif
