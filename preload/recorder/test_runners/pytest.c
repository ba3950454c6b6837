/*
 * pytest keeps its test in an environment variable. Reading that at each call would race with
 * setenv, and miss the tests that make no call, so the interpreter's own setenv is watched instead.
 */
#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "preload/elf/loaded_object.h"
#include "preload/recorder/python/api.h"
#include "preload/recorder/test_runners/runners.h"

#define VARIABLE "PYTEST_CURRENT_TEST"
#define VALUE_SIZE 8192
#define VARIABLES_MAX 65536
#define READ_ATTEMPTS 4

/* Guarded by the GIL, or by nothing worse than a late end of a test. */
static bool mid_test;

static bool parse(const char *value, struct test *test)
{
    static const char *const suffixes[] = {
        [PHASE_CALL] = " (call)", [PHASE_SETUP] = " (setup)", [PHASE_TEARDOWN] = " (teardown)"};
    *test = (struct test){.runner = RUNNER_PYTEST};
    size_t length = strlen(value);
    for (size_t phase = 0; phase < COUNT_OF(suffixes); phase++) {
        size_t suffix = strlen(suffixes[phase]);
        if (length > suffix && strcmp(value + length - suffix, suffixes[phase]) == 0) {
            test->phase = (enum test_phase)phase;
            length -= suffix;
            break;
        }
    }
    text_append(test->name, sizeof test->name, value, length);
    return length > 0;
}

/* How many reports of failure the session has had, those of subtests too; or -1. */
static long count_failures(void)
{
    PYTHON_OWNED item = python_variable("runtestprotocol", "item");
    PYTHON_OWNED session = python_attribute(item, "session");
    PYTHON_OWNED count = python_attribute(session, "testsfailed");
    return python_integer(count);
}

/* From the reports on its setup and call. A plug-in may keep those from the session until later. */
static enum outcome read_outcome(void)
{
    PYTHON_OWNED reports = python_variable("runtestprotocol", "reports");
    for (long i = 0;; i++) {
        PYTHON_OWNED report = python_item(reports, i);
        PYTHON_OWNED outcome = python_attribute(report, "outcome");
        if (!report)
            return i ? OUTCOME_PASSED : OUTCOME_RUNNING;
        if (!python_equals(outcome, "passed") && !python_equals(outcome, "skipped"))
            return OUTCOME_FAILED;
    }
}

/* Call it as a test begins, with that test, and as it ends, with NULL. */
static enum outcome follow_session(const struct test *test)
{
    static long failures_before = LONG_MAX;
    python_object *saved[3];
    if (!python_api_begin(saved))
        return OUTCOME_RUNNING;
    long failures = count_failures();
    enum outcome outcome = test                         ? OUTCOME_RUNNING
                           : failures > failures_before ? OUTCOME_FAILED
                                                        : read_outcome();
    failures_before = test ? failures : LONG_MAX;
    python_api_end(saved);
    return outcome;
}

struct change {
    const struct test *test;
    enum outcome outcome; /* of the one before */
};

static void announce(void *data)
{
    const struct change *change = data;
    if (change->outcome != OUTCOME_RUNNING) {
        test_log_lock();
        outcomes_announce(0, change->outcome == OUTCOME_PASSED);
        test_log_unlock();
    }
    tests_announce(change->test);
}

static void changed(const char *value)
{
    struct test test;
    bool running = value && parse(value, &test);
    /* pytest removes the variable only after a teardown. Else a test has cleared os.environ. */
    if (!running && LOAD(mid_test))
        return;
    STORE(mid_test, running && test.phase != PHASE_TEARDOWN);
    int saved = errno;
    struct change change = {running ? &test : NULL, OUTCOME_RUNNING};
    if (!running || test.phase == PHASE_SETUP)
        change.outcome = follow_session(change.test);
    tests_run_hook(announce, &change);
    errno = saved;
}

static int watched_setenv(const char *name, const char *value, int replace)
{
    int result = setenv(name, value, replace);
    if (result == 0 && replace && strcmp(name, VARIABLE) == 0)
        changed(value);
    return result;
}

static int watched_unsetenv(const char *name)
{
    int result = unsetenv(name);
    if (result == 0 && strcmp(name, VARIABLE) == 0)
        changed(NULL);
    return result;
}

/* Python before 3.9. */
static int watched_putenv(char *entry)
{
    int result = putenv(entry);
    if (result == 0 && strncmp(entry, VARIABLE "=", sizeof VARIABLE) == 0)
        changed(entry + sizeof VARIABLE);
    return result;
}

static void *replace(const char *name, void *bound)
{
    return strcmp(name, "setenv") == 0     ? (void *)watched_setenv
           : strcmp(name, "unsetenv") == 0 ? (void *)watched_unsetenv
           : strcmp(name, "putenv") == 0   ? (void *)watched_putenv
                                           : bound;
}

static int watch_interpreter(struct dl_phdr_info *info, size_t size, void *data)
{
    (void)size, (void)data;
    struct object object;
    if (!object_init(&object, info) || !object_find_definition(&object, "Py_IsInitialized"))
        return 0;
    python_api_find(&object);
    object_rebind(&object, replace);
    return 1;
}

void pytest_watch(void)
{
    dl_iterate_phdr(watch_interpreter, NULL);
}

/* Another thread's setenv may free the list, though never its strings. */
static bool read_variable(char *value, size_t size)
{
    for (int attempt = 0; attempt < READ_ATTEMPTS; attempt++) {
        uint64_t list = own_word((uint64_t)&environ), entry;
        for (uint64_t i = 0; i < VARIABLES_MAX && (entry = safe_read_word(list + 8 * i)); i++) {
            char start[sizeof VARIABLE];
            if (safe_read(entry, start, sizeof start) == sizeof start &&
                memcmp(start, VARIABLE "=", sizeof start) == 0)
                return safe_read_text(entry + sizeof start, value, size);
        }
        if (list == own_word((uint64_t)&environ))
            break;
    }
    return false;
}

bool pytest_inherited(struct test *test)
{
    size_t size = 0;
    char *list = read_whole_file("/proc/self/environ", &size);
    const char *value = variable_in(list, size, VARIABLE);
    bool found = value && parse(value, test);
    free(list);
    return found;
}

bool pytest_current(struct test *test)
{
    char *value = malloc(VALUE_SIZE);
    struct test inherited;
    bool found = value && read_variable(value, VALUE_SIZE) && parse(value, test) &&
                 !(pytest_inherited(&inherited) && strcmp(inherited.name, test->name) == 0);
    free(value);
    if (found)
        STORE(mid_test, test->phase != PHASE_TEARDOWN);
    return found;
}
