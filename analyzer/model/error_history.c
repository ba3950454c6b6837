#include "analyzer/model/error_history.h"

#include "analyzer/model/process_index.h"

static struct error_history *find(GHashTable *histories, uint32_t id)
{
    return g_hash_table_lookup(histories, GUINT_TO_POINTER(id));
}

static struct error_history *add(const struct process *process, GHashTable *histories, uint32_t id,
                                 uint64_t time, uint32_t thread)
{
    struct error_history *history = ARENA_NEW(process->trace->arena, struct error_history);
    *history = (struct error_history){
        .count = 1, .time = time, .last_time = time, .launches = UINT64_MAX, .thread = thread};
    g_hash_table_insert(histories, GUINT_TO_POINTER(id), history);
    return history;
}

static void add_library_errors(const struct process *process, GHashTable *histories)
{
    FOR_EACH (const struct event, event, process_events(process, EVENT_tool_error)) {
        const struct event_tool_error *error = &event->as.tool_error;
        struct error_history *history =
            add(process, histories, TEST_LIBRARY_ERRORS + error->id, event->time, event->thread);
        history->launches = error->launches;
        history->passed = process->launches > error->launches;
    }
    FOR_EACH (const struct event, event, process_events(process, EVENT_tool_status)) {
        const struct event_tool_status *status = &event->as.tool_status;
        struct error_history *history = find(histories, TEST_LIBRARY_ERRORS + status->error);
        if (history) {
            history->count = status->count;
            history->retried = status->recovered;
        }
    }
}

static void add_counts(const struct process *process, GHashTable *histories)
{
    FOR_EACH (const struct event, event, process_events(process, EVENT_error_count)) {
        struct error_history *history = find(histories, event->as.error_count.error);
        if (history) {
            history->count = MAX(history->count, event->as.error_count.count);
            history->last_time = MAX(history->last_time, event->as.error_count.last_time);
        }
    }
}

static void add_sequels(const struct process *process, GHashTable *histories)
{
    FOR_EACH (const struct event, event, process_events(process, EVENT_retry)) {
        struct error_history *history = find(histories, event->as.retry.error);
        if (history && event->as.retry.count >= history->count) {
            history->retried = true;
            history->retried_closely |= event->as.retry.same_kernel;
        }
    }
    FOR_EACH (const struct event, event, process_events(process, EVENT_error_passed)) {
        struct error_history *history = find(histories, event->as.error_passed.error);
        if (history) {
            history->passed |= event->as.error_passed.count >= history->count;
            history->first_pass = history->first_pass ? history->first_pass : event->time;
            history->last_pass = event->time;
        }
    }
}

static GHashTable *index_histories(const struct process *process)
{
    GHashTable *histories = arena_table(process->trace->arena, NULL, NULL);
    FOR_EACH (const struct error, error, process->errors) {
        struct error_history *history =
            add(process, histories, error->event->id, error->time, error->thread);
        history->count = error->count;
        history->launches = error->event->launches;
        history->passed = error_was_passed(error);
    }
    FOR_EACH (const struct event, event, process_events(process, EVENT_runtime_error))
        add(process, histories, event->as.runtime_error.id, event->time, event->thread);
    FOR_EACH (const struct event, event, process_events(process, EVENT_cupti_error))
        add(process, histories, event->as.cupti_error.id, event->time, event->thread);
    FOR_EACH (const struct event, event, process_events(process, EVENT_math_error))
        add(process, histories, event->as.math_error.id, event->time, event->thread)->launches =
            event->as.math_error.launches;
    add_counts(process, histories);
    add_sequels(process, histories);
    add_library_errors(process, histories);
    return histories;
}

const struct error_history *process_error_history(const struct process *process, uint32_t id)
{
    return find(process_index(process, index_histories), id);
}
