/* Older traces do not say whether a thread went on after an error, but often that the process did.
 */
#include "analyzer/read/upgrade/upgrade.h"

static uint64_t last_time(const struct process *process, enum event_type type)
{
    const GPtrArray *events = process_events(process, type);
    return events->len ? ((const struct event *)events->pdata[events->len - 1])->time : 0;
}

void upgrade_passes(struct trace *trace)
{
    FOR_EACH (const struct process, process, trace->processes) {
        uint64_t last_work =
            MAX(last_time(process, EVENT_context), last_time(process, EVENT_kernel));
        FOR_EACH (struct error, error, process->errors) {
            struct event_error_passed passed = {
                .error = error->event->id, .count = 1, .call = "", .launches = process->launches};
            if (error->passed ||
                (process->launches <= error->event->launches && last_work < error->time))
                continue;
            FOR_EACH (const struct event_retry, retry, error->retries)
                passed.count = MAX(passed.count, retry->count);
            error->passed = arena_copy(trace->arena, &passed, sizeof passed);
        }
    }
}
