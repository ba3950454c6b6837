/* Writes whether each test that got an error passed. One that passed had expected the error. */
#include "preload/recorder/test_runners/runners.h"

#define AWAITED_MAX 32 /* tests can nest, and an old one gives way */
#define OUTCOMES_MAX 32768

static PER_PROCESS struct {
    struct awaited {
        uint32_t number; /* 0 if the slot is free */
        const struct outcome_reader *reader;
        struct test_handle handle;
    } awaited[AWAITED_MAX];
    uint32_t added, written;
    uint32_t newest; /* the last test that got an error */
} outcomes;

#define FOR_EACH_AWAITED(each)                                                                     \
    for (struct awaited *each = outcomes.awaited; each < outcomes.awaited + AWAITED_MAX; each++)   \
        if (each->number)

static void write_outcome(uint32_t number, bool passed)
{
    if (outcomes.written < OUTCOMES_MAX) {
        outcomes.written++;
        EMIT(test_outcome, .number = number, .passed = passed);
    }
}

void outcomes_await(const struct outcome_reader *reader)
{
    struct awaited test = {.number = test_log_running(), .reader = reader};
    if (!test.number || test.number == outcomes.newest)
        return;
    outcomes.newest = test.number;
    if (reader && reader->find_running(&test.handle))
        outcomes.awaited[outcomes.added++ % AWAITED_MAX] = test;
}

void outcomes_poll(void)
{
    FOR_EACH_AWAITED (test) {
        if (!test->reader->read)
            continue;
        bool intact = safe_read_word(test->handle.field) == test->handle.value;
        enum outcome outcome = intact ? test->reader->read(&test->handle) : OUTCOME_RUNNING;
        if (outcome != OUTCOME_RUNNING)
            write_outcome(test->number, outcome == OUTCOME_PASSED);
        if (outcome != OUTCOME_RUNNING || !intact)
            test->number = 0;
    }
}

void outcomes_announce(uint64_t object, bool passed)
{
    uint32_t running = test_log_running();
    if (!object && running && (!passed || running == outcomes.newest))
        write_outcome(running, passed);
    FOR_EACH_AWAITED (test) {
        if (test->handle.object == object) {
            write_outcome(test->number, passed);
            test->number = 0;
        }
    }
}
