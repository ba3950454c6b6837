#include "analyzer/model/test_spans.h"

#include "common/sorted.h"

struct test_log {
    GPtrArray *spans;
    GHashTable *by_id;
    const struct test_span *owner;
    GHashTable *test_errors; /* lists of struct event_test_error, by error */
};

static GPtrArray *list_in(struct arena *arena, GHashTable *table, const void *key)
{
    GPtrArray *list = g_hash_table_lookup(table, key);
    if (!list)
        g_hash_table_insert(table, (void *)key, list = arena_list(arena));
    return list;
}

/* A test may be written twice, and be in the page too, where its name may be cut short. */
static void add_span(struct arena *arena, struct test_log *log, const struct event_test *event)
{
    struct test_span *span = g_hash_table_lookup(log->by_id, GUINT_TO_POINTER(event->id));
    if (span) {
        span->ended = MAX(span->ended, event->ended);
        return;
    }
    if (!event->id || !*event->name)
        return;
    span = ARENA_NEW(arena, struct test_span);
    *span = (struct test_span){arena_adopt(arena, g_utf8_make_valid(event->name, -1), g_free),
                               event->began,
                               event->ended,
                               event->number,
                               event->runner,
                               event->phase,
                               TEST_OUTCOME_UNKNOWN};
    g_hash_table_insert(log->by_id, GUINT_TO_POINTER(event->id), span);
    g_ptr_array_add(log->spans, span);
}

static int compare_spans(const void *left, const void *right)
{
    const struct test_span *a = *(void *const *)left, *b = *(void *const *)right;
    return (a->began > b->began) - (a->began < b->began);
}

static void add_owner(const struct process *process, struct test_log *log)
{
    struct arena *arena = process->trace->arena;
    const GPtrArray *owners = process_events(process, EVENT_test_owner);
    const struct event *event = owners->len ? owners->pdata[0] : NULL;
    if (!event || !*event->as.test_owner.name)
        return;
    struct test_span owner = {
        .name = arena_adopt(arena, g_utf8_make_valid(event->as.test_owner.name, -1), g_free),
        .began = event->time,
        .runner = event->as.test_owner.runner};
    log->owner = arena_copy(arena, &owner, sizeof owner);
    if (!log->spans->len)
        g_ptr_array_add(log->spans, (void *)log->owner);
}

static void add_outcomes(const struct process *process, struct test_log *log)
{
    g_autoptr(GHashTable) outcomes = g_hash_table_new(NULL, NULL);
    FOR_EACH (const struct event, event, process_events(process, EVENT_test_outcome)) {
        void *number = GUINT_TO_POINTER(event->as.test_outcome.number);
        /* A test that is run again at once keeps its number, and any failure counts. */
        bool passed = event->as.test_outcome.passed &&
                      GPOINTER_TO_UINT(g_hash_table_lookup(outcomes, number)) != TEST_FAILED;
        g_hash_table_insert(outcomes, number, GUINT_TO_POINTER(passed ? TEST_PASSED : TEST_FAILED));
    }
    FOR_EACH (struct test_span, span, log->spans)
        span->outcome =
            GPOINTER_TO_UINT(g_hash_table_lookup(outcomes, GUINT_TO_POINTER(span->number)));
}

static struct test_log *log_of(const struct process *process)
{
    if (process->tests)
        return process->tests;
    struct arena *arena = process->trace->arena;
    struct test_log *log = ARENA_NEW(arena, struct test_log);
    *log = (struct test_log){.spans = arena_list(arena),
                             .by_id = arena_table(arena, NULL, NULL),
                             .test_errors = arena_table(arena, NULL, NULL)};
    FOR_EACH (const struct event, event, process_events(process, EVENT_test))
        add_span(arena, log, &event->as.test);
    if (process->progress.recent_tests) {
        FOR_EACH (const struct event_test, test, process->progress.recent_tests)
            add_span(arena, log, test);
    }
    g_ptr_array_sort(log->spans, compare_spans);
    add_outcomes(process, log);
    add_owner(process, log);
    FOR_EACH (const struct event, event, process_events(process, EVENT_test_error))
        g_ptr_array_add(
            list_in(arena, log->test_errors, GUINT_TO_POINTER(event->as.test_error.error)),
            (void *)&event->as.test_error);
    return ((struct process *)process)->tests = log;
}

const struct test_span *process_span_at(const struct process *process, uint64_t time)
{
    const struct test_log *log = log_of(process);
    guint before = COUNT_LEADING(log->spans->len, i,
                                 ((const struct test_span *)log->spans->pdata[i])->began <= time);
    const struct test_span *span = before ? log->spans->pdata[before - 1] : NULL;
    /* With no end and a successor, its end was lost. */
    bool covers = span && (span->ended ? time < span->ended : before == log->spans->len);
    return covers ? span : log->owner;
}

const struct test_span *process_owner(const struct process *process)
{
    return log_of(process)->owner;
}

/* A process runs one test at a time, whichever thread makes the call. */
const char *process_test_at(const struct process *process, uint64_t time, uint32_t thread)
{
    (void)thread;
    const struct test_span *span = process_span_at(process, time);
    return span ? span->name : NULL;
}

const char *process_last_test(const struct process *process)
{
    return process_test_at(process, UINT64_MAX, 0);
}

const GPtrArray *process_tests(const struct process *process)
{
    return log_of(process)->spans;
}

void process_error_tests(const struct process *process, uint32_t error, GPtrArray *names)
{
    const struct test_log *log = log_of(process);
    const GPtrArray *test_errors = g_hash_table_lookup(log->test_errors, GUINT_TO_POINTER(error));
    if (!test_errors)
        return;
    FOR_EACH (const struct event_test_error, test_error, test_errors) {
        const struct test_span *span =
            test_error->test ? g_hash_table_lookup(log->by_id, GUINT_TO_POINTER(test_error->test))
                             : log->owner;
        const char *name = test_error->more || (test_error->test && !span) ? UNKNOWN_TEST
                           : span                                          ? span->name
                                                                           : NO_TEST;
        g_ptr_array_add(names, (void *)name);
    }
}

bool process_error_tests_passed(const struct process *process, uint32_t error)
{
    const struct test_log *log = log_of(process);
    const GPtrArray *test_errors = g_hash_table_lookup(log->test_errors, GUINT_TO_POINTER(error));
    if (!test_errors || process_lost_events(process))
        return false;
    FOR_EACH (const struct event_test_error, test_error, test_errors) {
        const struct test_span *span =
            g_hash_table_lookup(log->by_id, GUINT_TO_POINTER(test_error->test));
        if (!span || span->outcome != TEST_PASSED)
            return false;
    }
    return true;
}

const char *test_phase_name(enum test_phase phase)
{
    return phase == PHASE_SETUP ? "setup" : phase == PHASE_TEARDOWN ? "teardown" : "call";
}
