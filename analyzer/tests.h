/* Which test a process was running when. */
#ifndef CUTRACE_ANALYZER_TESTS_H
#define CUTRACE_ANALYZER_TESTS_H

#include "analyzer/model.h"

struct test_span {
    const char *name;
    uint64_t began, ended; /* as the process's other times; `ended` is 0 if it never did */
};

/* NULL if none was running, or if that is not known. `thread` may be 0. */
const char *process_test_at(const struct process *process, uint64_t time, uint32_t thread);
/* The one that it was running when it was last seen. */
const char *process_last_test(const struct process *process);
/* struct test_span, earliest first: those that the verdict knows of. */
const GPtrArray *process_tests(const struct process *process);

#endif
