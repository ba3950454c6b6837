/* Says why a finding has no line of the script. */
#include "analyzer/rules/rules.h"

static const struct stack *main_stack(const struct finding *finding)
{
    const struct culprit *culprit = finding->culprits->len ? finding->culprits->pdata[0] : NULL;
    return culprit ? culprit->stack : finding->first_seen.stack;
}

void rule_unknown_interpreter(struct report *report)
{
    FOR_EACH (struct finding, finding, report->findings) {
        const GPtrArray *events = process_events(finding->process, EVENT_unknown_interpreter);
        const struct stack *stack = main_stack(finding);
        if (!events->len || !stack || stack->script || finding->severity != SEVERITY_ERROR)
            continue;
        const struct event *event = events->pdata[0];
        const struct event_unknown_interpreter *found = &event->as.unknown_interpreter;
        finding_note(
            finding,
            "the script's lines are missing: cutrace cannot read those of %s%s%s, only of %s",
            found->name, *found->version ? " " : "", found->version,
            g_str_equal(found->name, "Julia") ? "Julia 1.10 to 1.12"
                                              : "the releases of CPython 3.10 to 3.15");
    }
}
