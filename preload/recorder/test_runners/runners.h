/* What this folder's files share: the log of tests, and a reader for each runner. */
#ifndef CUTRACE_PRELOAD_RECORDER_TEST_RUNNERS_RUNNERS_H
#define CUTRACE_PRELOAD_RECORDER_TEST_RUNNERS_RUNNERS_H

#include "preload/recorder/test_runners/current_test.h"

#define TEST_NAME_SIZE 1024

struct test {
    enum test_runner runner;
    enum test_phase phase;
    char name[TEST_NAME_SIZE];
};

/*
 * A runner that is asked gives a key, which changes when its test does, and fills in `test` if that
 * is not the `known` one. It never calls the runner's code, and never trusts a pointer unchecked.
 */
enum { KEY_NO_TEST, KEY_CANNOT_TELL, KEY_FIRST };
typedef uint64_t test_reader(uint64_t known, struct test *test);

/* A running test in its runner's memory, which is still that test while `field` holds `value`. */
struct test_handle {
    uint64_t object, field, value;
};

enum outcome { OUTCOME_RUNNING, OUTCOME_PASSED, OUTCOME_FAILED };

/* How to learn the outcome of a test, for a runner that is asked. */
struct outcome_reader {
    bool (*find_running)(struct test_handle *handle);
    enum outcome (*read)(const struct test_handle *handle); /* NULL if the runner announces it */
};

#pragma GCC visibility push(hidden)

/* current_test.c: for a runner that says when its test changes. NULL is none. */
void tests_announce(const struct test *test);
/* Runs it for a hook on a runner, which is called outside any call to the driver. */
void tests_run_hook(void (*hook)(void *data), void *data);

/* history.c. The caller holds the lock. */
void test_log_lock(void);
void test_log_unlock(void);
void test_log_change(const struct test *test, uint64_t time); /* NULL is none */
void test_log_used(void);                                     /* the test has called the driver */
void test_log_error(uint32_t id, bool sticky);
void test_log_owner(const struct test *test);
uint32_t test_log_running(void); /* the number of the test, or 0 */

/* outcomes.c. The caller holds that lock too. */
void outcomes_await(const struct outcome_reader *reader); /* of the running test; may be NULL */
void outcomes_poll(void);
void outcomes_announce(uint64_t object, bool passed); /* 0 stands for the running test */

/* pytest.c */
void pytest_watch(void);
bool pytest_inherited(struct test *test);
bool pytest_current(struct test *test); /* false if this process has set none */

/* unittest.c */
test_reader unittest_read;
extern const struct outcome_reader unittest_outcomes;

/* googletest.c. After false, `again` says whether a later search may find it. */
bool googletest_find(bool *again);
bool googletest_may_search(uint64_t time);
test_reader googletest_read;
extern const struct outcome_reader googletest_outcomes;

/* julia.c */
bool julia_find(void);
test_reader julia_read;
extern const struct outcome_reader julia_outcomes;

/* ctest.c */
bool ctest_owner(struct test *test);

/* names.c */
/* Cuts at a whole character what does not fit. */
void text_append(char *to, size_t size, const char *text, size_t length);
void test_append(struct test *test, const char *text);
bool test_append_from(struct test *test, uint64_t address, uint64_t length);
bool safe_read_text(uint64_t address, char *text, size_t size); /* up to its NUL */
/* With a NUL after it, to free(); or NULL. */
char *read_whole_file(const char *path, size_t *size);
/* In a list of NUL-ended entries, or NULL. */
const char *variable_in(const char *list, size_t size, const char *name);

#pragma GCC visibility pop

/* 0 if it is not there. */
static inline uint64_t safe_read_word(uint64_t address)
{
    uint64_t word;
    return safe_read(address, &word, sizeof word) == sizeof word ? word : 0;
}

/* For another program's memory that is known to be there, and that its threads may be writing. */
__attribute__((no_sanitize("address", "thread"))) static inline uint64_t own_word(uint64_t address)
{
    return *(const volatile uint64_t *)address;
}

static inline uint64_t test_key(uint64_t hash)
{
    return hash | KEY_FIRST;
}

#endif
