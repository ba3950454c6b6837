/* Finds the runner, and asks it for its test as often as that kind of runner needs. */
#include <errno.h>

#include "preload/recorder/python/python.h"
#include "preload/recorder/test_runners/runners.h"

#define NEVER UINT64_MAX

/* With no runner in sight, one is looked for at each of the first calls, and then ever more rarely.
 */
#define EAGER_LOOKS 1024
#define IDLE_STEP (250 * MICROSECOND)
#define IDLE_STEPS_MAX 80

static PER_PROCESS struct {
    uint64_t next_look; /* calls before this time need none */
    test_reader *reader;
    uint64_t key, changed; /* what the reader last gave, and since when */
    bool started, announced, seeking_googletest, has_julia;
    uint32_t looks;
} watch;

/* A fork while this thread holds the loader's lock would leave the child's locked for good. */
static bool find_googletest(bool *again)
{
    forks_hold_off();
    bool found = googletest_find(again);
    forks_allow();
    return found;
}

static void start(uint64_t time)
{
    static PER_PROCESS pthread_mutex_t searching;
    forks_hold_off();
    pthread_mutex_lock(&searching);
    if (!LOAD(watch.started)) {
        /* First, so that a change while the variable is being read is not lost. */
        pytest_watch();
        python_find();
        STORE(watch.has_julia, julia_find());
    }
    pthread_mutex_unlock(&searching);
    forks_allow();
    struct test test;
    test_log_lock();
    if (!watch.started) {
        if (pytest_inherited(&test) || ctest_owner(&test))
            test_log_owner(&test);
        if (!watch.announced && pytest_current(&test)) {
            STORE(watch.announced, true);
            STORE(watch.changed, time);
            test_log_change(&test, time);
        }
        STORE(watch.seeking_googletest, true);
        STORE(watch.started, true);
    }
    test_log_unlock();
}

void tests_announce(const struct test *test)
{
    test_log_lock();
    STORE(watch.announced, true);
    test_log_change(test, now());
    STORE(watch.next_look, 0);
    test_log_unlock();
}

struct hook_call {
    void (*hook)(void *data);
    void *data;
};

static void attach_and_run(void *data)
{
    const struct hook_call *call = data;
    if (thread_current() || thread_attach(preload->link()))
        call->hook(call->data);
}

void tests_run_hook(void (*hook)(void *data), void *data)
{
    int saved = errno;
    struct thread_link *link = preload->link();
    if (!link->busy && process_is_this_one()) {
        link->busy = true;
        preload->with_stack(attach_and_run, &(struct hook_call){hook, data});
        link->busy = false;
    }
    errno = saved;
}

static bool is_change(uint64_t key, uint64_t known)
{
    return key != known && key != KEY_CANNOT_TELL;
}

/* True if a test has begun. */
static bool ask(test_reader *reader)
{
    struct test test;
    uint64_t known = LOAD(watch.key);
    if (!is_change(reader(known, &test), known))
        return false;
    /* Again, or a thread that was held up would bring back a test that has ended. */
    test_log_lock();
    uint64_t key = reader(watch.key, &test);
    if (is_change(key, watch.key) && !watch.announced) {
        STORE(watch.changed, now());
        STORE(watch.key, key);
        test_log_change(key == KEY_NO_TEST ? NULL : &test, watch.changed);
        test_log_used();
        outcomes_poll();
    }
    bool running = watch.key != KEY_NO_TEST;
    test_log_unlock();
    return running;
}

static test_reader *seek_runner(uint64_t time)
{
    bool again = LOAD(watch.seeking_googletest);
    if (again && googletest_may_search(time) && find_googletest(&again))
        return googletest_read;
    test_reader *reader = LOAD(watch.has_julia) ? julia_read : unittest_read;
    if (ask(reader))
        return reader;
    test_log_lock();
    STORE(watch.seeking_googletest, again);
    watch.looks += watch.looks < EAGER_LOOKS + IDLE_STEPS_MAX;
    if (watch.looks > EAGER_LOOKS && !again && !watch.announced && !watch.reader)
        STORE(watch.next_look, time + (watch.looks - EAGER_LOOKS) * IDLE_STEP);
    test_log_unlock();
    return NULL;
}

__attribute__((noinline)) static void look(uint64_t time)
{
    if (!LOAD(watch.started))
        start(time);
    if (LOAD(watch.announced)) {
        test_log_lock();
        test_log_used();
        STORE(watch.next_look, NEVER);
        test_log_unlock();
        return;
    }
    test_reader *reader = LOAD(watch.reader);
    if (!reader && (reader = seek_runner(time))) {
        test_log_lock();
        STORE(watch.reader, reader);
        STORE(watch.next_look, 0);
        test_log_unlock();
    }
    if (reader)
        ask(reader);
}

bool tests_due(uint64_t time)
{
    return time >= LOAD(watch.next_look);
}

void tests_look(struct record *record)
{
    if (!tests_due(record->began))
        return;
    look(record->began);
    /* A call's time is what ties it to its test, which may have been noticed only just now. */
    uint64_t changed = LOAD(watch.changed);
    record->began = record->began > changed ? record->began : changed;
}

void tests_note_error(struct record *record)
{
    (void)record;
    look(now());
}

static const struct outcome_reader *outcome_reader(void)
{
    return watch.reader == unittest_read     ? &unittest_outcomes
           : watch.reader == googletest_read ? &googletest_outcomes
           : watch.reader == julia_read      ? &julia_outcomes
                                             : NULL;
}

void tests_count_error(uint32_t id, int code)
{
    look(now());
    test_log_lock();
    test_log_error(id, api_error_is_sticky(code));
    if (!api_error_is_sticky(code))
        outcomes_await(outcome_reader());
    test_log_unlock();
}

void tests_finish(void)
{
    test_log_lock();
    outcomes_poll();
    test_log_unlock();
}

void tests_count_library_error(uint32_t id)
{
    tests_count_error(TEST_LIBRARY_ERRORS + id, 0);
}
