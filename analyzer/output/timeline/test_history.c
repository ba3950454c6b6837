#include "analyzer/output/timeline/test_history.h"

#include <string.h>

struct test_history {
    struct arena *arena;
    GHashTable *spans; /* by process */
};

struct test_history *test_history_create(struct arena *arena)
{
    struct test_history *history = ARENA_NEW(arena, struct test_history);
    *history = (struct test_history){arena, arena_table(arena, NULL, NULL)};
    return history;
}

void test_history_add(struct test_history *history, const struct process *process,
                      const struct event_test_change *change)
{
    GPtrArray *spans = g_hash_table_lookup(history->spans, process);
    if (!spans)
        g_hash_table_insert(history->spans, (void *)process, spans = arena_list(history->arena));
    struct test_span *last = spans->len ? spans->pdata[spans->len - 1] : NULL;
    if (last && !last->ended) {
        if (change->running && strcmp(last->name, change->name) == 0)
            return;
        last->ended = MAX(change->time, last->began);
    }
    if (!change->running)
        return;
    struct test_span span = {.name = arena_text(history->arena, change->name),
                             .began = MAX(change->time, last ? last->ended : 0)};
    g_ptr_array_add(spans, arena_copy(history->arena, &span, sizeof span));
}

const char *test_history_at(const struct test_history *history, const struct process *process,
                            uint64_t time)
{
    const GPtrArray *spans = g_hash_table_lookup(history->spans, process);
    for (guint i = spans ? spans->len : 0; i--;) {
        const struct test_span *span = spans->pdata[i];
        if (span->began <= time)
            return !span->ended || time < span->ended ? span->name : NULL;
    }
    return process_test_at(process, time, 0);
}

const GPtrArray *test_history_spans(const struct test_history *history,
                                    const struct process *process)
{
    const GPtrArray *spans = g_hash_table_lookup(history->spans, process);
    GPtrArray *all = arena_list(history->arena);
    const struct test_span *first = spans && spans->len ? spans->pdata[0] : NULL;
    /* Those from before the part of the channel that was kept, or read. */
    FOR_EACH (const struct test_span, span, process_tests(process))
        if (!first || (span->ended && span->ended <= first->began))
            g_ptr_array_add(all, (void *)span);
        else if (span->began < first->began && strcmp(span->name, first->name) != 0)
            g_ptr_array_add(all, arena_copy(history->arena,
                                            &(struct test_span){.name = span->name,
                                                                .began = span->began,
                                                                .ended = first->began},
                                            sizeof *span));
    if (spans)
        g_ptr_array_extend(all, (GPtrArray *)spans, NULL, NULL);
    return all;
}
