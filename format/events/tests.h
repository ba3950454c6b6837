/* The events and the part of the progress page that say which test is running. */
#ifndef CUTRACE_FORMAT_EVENTS_TESTS_H
#define CUTRACE_FORMAT_EVENTS_TESTS_H

#include <stdint.h>

/* pytest says when a test changes. The others are asked at each call, so a change is seen late. */
enum test_runner { RUNNER_PYTEST, RUNNER_UNITTEST, RUNNER_GOOGLETEST, RUNNER_JULIA, RUNNER_CTEST };

enum test_phase { PHASE_CALL, PHASE_SETUP, PHASE_TEARDOWN };

#define PAGE_TESTS 6

/* Added to the id of a tool_error, in a test_error. */
#define TEST_LIBRARY_ERRORS 4096

/* As the `test` event, with a long name cut short. */
struct page_test {
    uint32_t id; /* 0 while the rest is being written */
    uint32_t number, runner, phase;
    uint64_t began, ended;
    char name[304];
};

struct page_tests {
    uint32_t count;                      /* the newest test's number */
    uint32_t unlisted_victims;           /* tests that got a sticky error and no `test_error` */
    struct page_test recent[PAGE_TESTS]; /* the newest, and the last few that called the driver */
};

/* clang-format off */

/*
 * One phase of a test. `number` counts the process's tests from 1. It is written for the first
 * few tests, and then for those that an error or a snapshot refers to. One that was written with
 * `ended` 0 is written again when it ends.
 */
#define FIELDS_test(F) F(U32, id) F(U32, number) F(STR, name) F(U32, runner) F(U32, phase) \
    F(U64, began) F(U64, ended)
/* The test that started this process, or one of its ancestors. */
#define FIELDS_test_owner(F) F(STR, name) F(U32, runner)
/*
 * The error came in the `test` with this id, or outside any if that is 0. It is written once for
 * each test, and only for a test's first sticky error. `more` says instead that the error went on
 * to come in tests that are not listed.
 */
#define FIELDS_test_error(F) F(U32, error) F(U32, test) F(U32, more)
/*
 * How the test with this `number` ended; a skipped one has `passed`. It is written for a test that
 * got an error, and under pytest for any that failed, if the runner's own record could be read.
 */
#define FIELDS_test_outcome(F) F(U32, number) F(U32, passed)

#define TEST_EVENTS(E) E(test) E(test_owner) E(test_error) E(test_outcome)

/* From `time` on, the process runs this test, or none if `running` is 0. */
#define FIELDS_test_change(F) F(U32, running) F(STR, name) F(U32, runner) F(U32, phase) F(U64, time)

#define TEST_FLOW_EVENTS(E) E(test_change)

/* clang-format on */

#endif
