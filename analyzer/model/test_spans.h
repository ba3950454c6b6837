/* Which test a process was running when, and which tests got each of its errors. */
#ifndef CUTRACE_ANALYZER_MODEL_TEST_SPANS_H
#define CUTRACE_ANALYZER_MODEL_TEST_SPANS_H

#include "analyzer/model/model.h"

/* Among a finding's tests, these stand for the times that it came in no test that has a name. */
#define NO_TEST "(no test)"
#define UNKNOWN_TEST "(unknown test)"

enum test_outcome { TEST_OUTCOME_UNKNOWN, TEST_PASSED, TEST_FAILED };

struct test_span {
    const char *name;
    uint64_t began, ended; /* as the process's other times; `ended` is 0 if it never did */
    uint32_t number;       /* equal for the phases of one test; 0 for the one that owns a process */
    enum test_runner runner;
    enum test_phase phase;
    enum test_outcome outcome;
};

/* NULL if none was running, or if that is not known. `thread` may be 0. */
const char *process_test_at(const struct process *process, uint64_t time, uint32_t thread);
/* The one that it was running when it was last seen. */
const char *process_last_test(const struct process *process);
/* struct test_span, earliest first: those that the verdict knows of. */
const GPtrArray *process_tests(const struct process *process);

/* Both may give NULL. The owner is the test that started the process. */
const struct test_span *process_span_at(const struct process *process, uint64_t time);
const struct test_span *process_owner(const struct process *process);

/* Adds to `names` the tests in which the error came, in order, perhaps with repeats. */
void process_error_tests(const struct process *process, uint32_t error, GPtrArray *names);

/* Whether the error came only in tests of this process, and they all passed. */
bool process_error_tests_passed(const struct process *process, uint32_t error);

const char *test_phase_name(enum test_phase phase);

#endif
