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
