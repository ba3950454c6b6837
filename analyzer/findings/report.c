#include "analyzer/findings/report.h"

struct finding *report_add(struct report *report, enum finding_kind kind,
                           const struct process *process, uint64_t time)
{
    struct finding *finding = finding_create(report->arena, kind, process, time);
    g_ptr_array_add(report->findings, finding);
    return finding;
}

enum verdict report_verdict(const struct report *report)
{
    bool doubt = false;
    FOR_EACH (const struct finding, finding, report->findings) {
        if (finding->severity == SEVERITY_ERROR)
            return VERDICT_FAILED;
        doubt |= finding->may_hide_error;
    }
    FOR_EACH (const struct finding, finding, report->suppressed)
        doubt |= finding->may_hide_error;
    FOR_EACH (const struct trace, trace, report->traces)
        doubt |= trace_has_gap(trace, GAP_STATE);
    return doubt ? VERDICT_UNKNOWN : VERDICT_HEALTHY;
}

bool report_is_complete(const struct report *report)
{
    FOR_EACH (const struct trace, trace, report->traces)
        if (trace->gaps->len)
            return false;
    return true;
}

const struct report *report_of_findings(const struct report *report, GPtrArray *findings)
{
    struct arena *arena = report->arena;
    struct trace *trace = arena_copy(arena, report->traces->pdata[0], sizeof *trace);
    trace->gaps = arena_list(arena);
    struct report *view = arena_copy(arena, report, sizeof *report);
    view->traces = arena_list(arena);
    g_ptr_array_add(view->traces, trace);
    view->findings = findings;
    view->suppressed = arena_list(arena);
    view->paths = arena_list(arena);
    return view;
}

const struct trace *report_failed_command(const struct report *report)
{
    const struct finding *first = report->findings->len ? report->findings->pdata[0] : NULL;
    if (first && first->severity == SEVERITY_ERROR && trace_command_failed(first->process->trace))
        return first->process->trace;
    FOR_EACH (const struct trace, trace, report->traces)
        if (trace_command_failed(trace))
            return trace;
    return NULL;
}

/* Leaving work behind is legal, and a command that does so and succeeds gets no output of ours. */
static bool has_only_unfinished_work(const struct report *report)
{
    FOR_EACH (const struct finding, finding, report->findings)
        if ((finding->severity == SEVERITY_ERROR || finding->may_hide_error) &&
            !finding_is(finding, FINDING_UNFINISHED_WORK))
            return false;
    FOR_EACH (const struct finding, finding, report->suppressed)
        if (finding->may_hide_error)
            return false;
    return report_is_complete(report);
}

static bool has_finding_to_show(const struct report *report)
{
    FOR_EACH (const struct finding, finding, report->findings)
        if (!finding->incidental)
            return true;
    return report->suppressed->len;
}

/* Whether it is not healthy for some reason other than a quiet gap. */
static bool has_trouble_to_show(const struct report *report)
{
    FOR_EACH (const struct finding, finding, report->findings)
        if (finding->severity == SEVERITY_ERROR || finding->may_hide_error)
            return true;
    FOR_EACH (const struct finding, finding, report->suppressed)
        if (finding->may_hide_error)
            return true;
    FOR_EACH (const struct trace, trace, report->traces)
        FOR_EACH (const struct gap, gap, trace->gaps)
            if (gap->kind >= GAP_STATE && !gap->quiet)
                return true;
    return false;
}

bool report_should_print(const struct report *report)
{
    if (!report_failed_command(report) && has_only_unfinished_work(report))
        return false;
    return has_trouble_to_show(report) ||
           (has_finding_to_show(report) && report_failed_command(report));
}

void report_count(const struct report *report, uint64_t *processes, uint64_t *launches)
{
    *processes = *launches = 0;
    FOR_EACH (const struct trace, trace, report->traces) {
        *processes += trace->processes->len;
        FOR_EACH (const struct process, process, trace->processes)
            *launches += process->launches;
    }
}
