/*
 * Remembers the recent tests, and writes to the state channel only the first few and those that an
 * error or a snapshot needs, so that it does not grow with the suite.
 */
#include <stdlib.h>
#include <string.h>

#include "format/secrets.h"
#include "preload/recorder/test_runners/runners.h"

#define REMEMBERED 512
#define ALWAYS_WRITTEN 1024

/* Each bounds the test_error events of a process. */
#define VICTIMS_MAX 8192
#define TEST_ERRORS_MAX 16384
#define TESTS_OF_ONE_ERROR_MAX 4096

struct span {
    struct event_test event;
    char *name;
    bool used, written;
};

struct error_tests {
    uint32_t last_number, count;
    bool outside, more;
};

static PER_PROCESS struct {
    pthread_mutex_t lock;
    struct span *spans; /* a ring, in which one that never called the driver is replaced */
    uint64_t newest;
    uint32_t ids, numbers;
    bool running;
    struct error_tests *errors; /* by id */
    uint32_t test_errors, victims;
    uint32_t victim_number, victim_fault;
} history;

void test_log_lock(void)
{
    pthread_mutex_lock(&history.lock);
}

void test_log_unlock(void)
{
    pthread_mutex_unlock(&history.lock);
}

static struct span *newest(void)
{
    return history.spans ? &history.spans[history.newest % REMEMBERED] : NULL;
}

static struct page_test *in_page(void)
{
    return &page->tests.recent[history.newest % PAGE_TESTS];
}

static void show(const struct event_test *event)
{
    struct page_test *slot = in_page();
    /* An exchange, because a mere store may be seen after those that follow it. */
    (void)__atomic_exchange_n(&slot->id, 0, __ATOMIC_SEQ_CST);
    *slot = (struct page_test){.number = event->number,
                               .runner = event->runner,
                               .phase = event->phase,
                               .began = event->began};
    text_append(slot->name, sizeof slot->name, event->name, strlen(event->name));
    STORE(slot->id, event->id);
    STORE(page->tests.count, event->number);
}

static void write_once(struct span *span)
{
    if (!span->written)
        emit_test(&span->event);
    span->written = true;
}

static void end_span(struct span *span, uint64_t time)
{
    span->event.ended = time;
    STORE(in_page()->ended, time);
    history.running = false;
    if (span->written || span->event.id <= ALWAYS_WRITTEN) {
        span->written = false;
        write_once(span);
    }
}

static void begin_span(const struct test *test, uint64_t time)
{
    if (!history.spans)
        history.spans = calloc(REMEMBERED, sizeof *history.spans);
    char *name = history.spans ? strdup(test->name) : NULL;
    if (!name)
        return;
    struct span *span = newest();
    history.numbers += !span->name || strcmp(span->name, name) != 0;
    history.newest += span->used;
    span = newest();
    free(span->name);
    *span = (struct span){.name = name,
                          .event = {.id = ++history.ids,
                                    .number = history.numbers,
                                    .name = name,
                                    .runner = test->runner,
                                    .phase = test->phase,
                                    .began = time}};
    history.running = true;
    show(&span->event);
}

/* A test's name holds its parameters. */
static const struct test *without_secrets(const struct test *test, struct test *copy)
{
    if (!test)
        return NULL;
    *copy = *test;
    secrets_mask_string(copy->name);
    return copy;
}

void test_log_change(const struct test *test, uint64_t time)
{
    test = without_secrets(test, &(struct test){0});
    struct span *last = history.running ? newest() : NULL;
    if (last && test ? last->event.phase == test->phase && strcmp(last->name, test->name) == 0
                     : !last && !test)
        return;
    if (last) {
        time = time > last->event.began ? time : last->event.began;
        end_span(last, time);
    }
    if (test) {
        begin_span(test, time);
        EMIT(test_change, .running = true, .name = test->name, .runner = test->runner,
             .phase = test->phase, .time = time);
    } else {
        EMIT(test_change, .time = time);
    }
}

void test_log_used(void)
{
    if (history.running)
        newest()->used = true;
}

uint32_t test_log_running(void)
{
    return history.running ? newest()->event.number : 0;
}

void test_log_owner(const struct test *test)
{
    test = without_secrets(test, &(struct test){0});
    EMIT(test_owner, .name = test->name, .runner = test->runner);
    EMIT(test_change, .running = true, .name = test->name, .runner = test->runner, .time = now());
}

static void list_error(uint32_t id, struct span *span)
{
    write_once(span);
    EMIT(test_error, .error = id, .test = span->event.id);
}

static void note_victim(uint32_t id, struct span *span)
{
    /* The error that causes a snapshot comes before it, and so the test may be listed twice. */
    uint32_t fault = LOAD(page->header.failed);
    if (history.victim_number == span->event.number && history.victim_fault == fault)
        return;
    history.victim_number = span->event.number;
    history.victim_fault = fault;
    if (history.victims < VICTIMS_MAX) {
        history.victims++;
        list_error(id, span);
    } else {
        page->tests.unlisted_victims++;
    }
}

void test_log_error(uint32_t id, bool sticky)
{
    struct span *span = history.running ? newest() : NULL;
    if (!id || id >= ERROR_IDS || !history.ids)
        return;
    if (sticky) {
        if (span)
            note_victim(id, span);
        return;
    }
    if (!history.errors && !(history.errors = calloc((size_t)ERROR_IDS, sizeof *history.errors)))
        return;
    struct error_tests *seen = &history.errors[id];
    if (!span) {
        if (!seen->outside)
            EMIT(test_error, .error = id);
        seen->outside = true;
    } else if (seen->last_number != span->event.number && !seen->more) {
        seen->last_number = span->event.number;
        seen->more = seen->count && (seen->count >= TESTS_OF_ONE_ERROR_MAX ||
                                     history.test_errors >= TEST_ERRORS_MAX);
        seen->count++;
        history.test_errors++;
        if (seen->more)
            EMIT(test_error, .error = id, .more = true);
        else
            list_error(id, span);
    }
}

void tests_describe_at(uint64_t time)
{
    /* A snapshot may be taken on a thread that interrupted the lock's holder. */
    if (!lock_by(&history.lock, now() + 10 * MILLISECOND))
        return;
    for (uint64_t back = 0; history.ids && back < REMEMBERED && back <= history.newest; back++) {
        struct span *span = &history.spans[(history.newest - back) % REMEMBERED];
        if (span->event.began <= time) {
            write_once(span);
            break;
        }
    }
    test_log_unlock();
}
