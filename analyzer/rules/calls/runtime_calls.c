/* What the rules and the log need to know about a failed call of the runtime or CUPTI. */
#include "analyzer/findings/error_links.h"
#include "analyzer/model/test_spans.h"
#include "analyzer/rules/calls/runtime.h"

const char *runtime_error_name(int code)
{
    static const struct {
        int code;
        const char *name;
    } names[] = {
#include "runtime_errors.inc"
    };
    for (size_t i = 0; i < G_N_ELEMENTS(names); i++)
        if (names[i].code == code)
            return names[i].name;
    return NULL;
}

char *format_runtime_result(int code)
{
    const char *name = runtime_error_name(code);
    return name ? g_strdup_printf("%s (%d)", name, code) : g_strdup_printf("error %d", code);
}

static struct error_history *history_of(GHashTable *histories, uint32_t id)
{
    struct error_history *history = g_hash_table_lookup(histories, GUINT_TO_POINTER(id));
    if (!history) {
        history = g_new0(struct error_history, 1);
        history->count = 1;
        g_hash_table_insert(histories, GUINT_TO_POINTER(id), history);
    }
    return history;
}

GHashTable *error_histories(const struct process *process)
{
    GHashTable *histories = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    FOR_EACH (const struct event, event, process_events(process, EVENT_error_count)) {
        struct error_history *history = history_of(histories, event->as.error_count.error);
        history->count = MAX(history->count, event->as.error_count.count);
    }
    FOR_EACH (const struct event, event, process_events(process, EVENT_retry)) {
        const struct event_retry *retry = &event->as.retry;
        struct error_history *history = history_of(histories, retry->error);
        history->retried |= retry->count >= history->count;
        history->retried_closely |= retry->count >= history->count && retry->same_kernel;
    }
    FOR_EACH (const struct event, event, process_events(process, EVENT_error_passed)) {
        struct error_history *history = history_of(histories, event->as.error_passed.error);
        history->passed |= event->as.error_passed.count >= history->count;
    }
    return histories;
}

const struct error_history *error_history(GHashTable *histories, uint32_t id)
{
    return history_of(histories, id);
}

struct finding *report_add_for_call(struct report *report, enum finding_kind kind,
                                    const struct process *process, const struct event *event,
                                    const struct error_history *history)
{
    const struct event_runtime_error *runtime = &event->as.runtime_error;
    const struct event_cupti_error *cupti = &event->as.cupti_error;
    bool is_runtime = event->type == EVENT_runtime_error;
    struct finding *finding = report_add(report, kind, process, event->time);
    finding->code = is_runtime ? runtime->code : cupti->code;
    finding->count = history->count;
    finding->first_seen.subject = finding->first_seen.call =
        is_runtime ? runtime->call : cupti->call;
    finding->first_seen.stack = process_stack(process, is_runtime ? runtime->stack : cupti->stack);
    finding_add_cause_error(finding, is_runtime ? runtime->id : cupti->id);
    finding->first_seen.thread = event->thread;
    return finding;
}
