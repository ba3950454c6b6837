/* process-exited: a rank gave up for a reason of its own, and left the others waiting. */
#ifndef CUTRACE_ANALYZER_RULES_JOB_RANK_EXIT_H
#define CUTRACE_ANALYZER_RULES_JOB_RANK_EXIT_H

#include "analyzer/findings/report.h"

struct rank_exit {
    const struct process *process;
    uint64_t time;
    int code;
};

/* struct rank_exit: each rank that was seen to end with a failure, and was not asked to. */
const GPtrArray *rank_exits_find(const struct report *report);

/* The finding is not in the report yet. */
struct finding *rank_exit_describe(struct arena *arena, const struct rank_exit *exit, int rank);

#endif
