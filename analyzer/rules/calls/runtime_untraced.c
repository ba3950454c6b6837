/* runtime-untraced: a note that the CUPTI tracer did not run, where it might have told more. */
#include <string.h>

#include "analyzer/model/frames.h"
#include "analyzer/rules/calls/runtime.h"

/* A runtime, even a static and stripped one, starts by asking for hundreds of functions. */
enum { LOOKUPS_OF_A_RUNTIME = 200 };

static bool uses_runtime(const struct process *process)
{
    uint64_t lookups = 0;
    FOR_EACH (const struct event_call_count, counted, process->call_counts)
        lookups += g_str_has_prefix(counted->call, "cuGetProcAddress") ? counted->count : 0;
    if (lookups >= LOOKUPS_OF_A_RUNTIME || process_has_object(process, "libcudart"))
        return true;
    g_autofree char *call = stack_runtime_call(process_stack(process, process->init->stack));
    return call;
}

/* The runtime looks devices up through private calls, of which only the driver's log tells. */
static const char *sign_of_runtime_error(const struct process *process)
{
    static const char pattern[] = "ordinal|device( number)?\\W+\\d";
    FOR_EACH (const struct event, event, process_events(process, EVENT_stray_log))
        if (g_regex_match_simple(pattern, event->as.stray_log.log, G_REGEX_CASELESS, 0))
            return event->as.stray_log.log;
    return NULL;
}

static bool has_error(const struct report *report)
{
    FOR_EACH (const struct finding, finding, report->findings)
        if (finding->severity == SEVERITY_ERROR)
            return true;
    return false;
}

static void explain_absence(struct finding *finding, const struct event_tracer *tracer)
{
    static const char unseen[] = "errors that only the CUDA runtime sees were not recorded";
    if (!tracer) {
        finding_title(finding, "%s", unseen);
        finding_help(finding, "to record them, run again with --cupti on");
    } else if (tracer->state == CUPTI_MISSING) {
        finding_title(finding, "%s, for lack of CUPTI", unseen);
        finding_note(finding, "%s", tracer->detail);
        finding_help(finding, "install it (pip: nvidia-cuda-cupti, conda: cuda-cupti), or set "
                              "CUDA_HOME to a toolkit that has it");
    } else if (tracer->state == CUPTI_UNUSABLE || tracer->state == CUPTI_NO_TIMES) {
        finding_title(finding, "%s, because CUPTI could not be used",
                      tracer->state == CUPTI_UNUSABLE ? unseen : "kernel times were not recorded");
        if (tracer->code)
            finding_note(finding, "%s returned %d from %s", tracer->detail, tracer->code,
                         tracer->path);
        else
            finding_note(finding, "cannot load %s: %s",
                         *tracer->path ? tracer->path : CUPTI_TRACER_FILE, tracer->detail);
    } else {
        bool left = tracer->state == CUPTI_HANDED_OVER;
        finding_title(finding, "%s%s", unseen, left ? " to the end" : "");
        finding_note(finding, "cutrace left CUPTI to %s%s", left ? "the program at its " : "",
                     tracer->detail);
        if (!tracer->insists && !g_str_equal(tracer->detail, "deep mode"))
            finding_help(finding, "to record them, run again with --cupti on and no profiler");
    }
}

void report_tracer_notes(struct report *report, const struct process *process)
{
    const GPtrArray *states = process_events(process, EVENT_tracer);
    const struct event *last = states->len ? states->pdata[states->len - 1] : NULL;
    const struct event_tracer *tracer = last ? &last->as.tracer : NULL;
    if (!process->init || (tracer && tracer->state == CUPTI_ATTACHED) ||
        (!tracer && g_strcmp0(process->trace->mode, "deep") == 0))
        return;
    const char *sign = sign_of_runtime_error(process);
    bool was_asked_for = tracer && (tracer->insists || tracer->state == CUPTI_NO_TIMES);
    /* Most failing commands fail for reasons of their own, and a note alone would be noise. */
    bool might_tell = trace_command_failed(process->trace) && !has_error(report) &&
                      (sign || report->findings->len || !report_is_complete(report)) &&
                      uses_runtime(process);
    if (!was_asked_for && !might_tell)
        return;
    struct finding *finding =
        report_add(report, FINDING_RUNTIME_UNTRACED, process, process->last_time);
    finding_identify(finding, "%d", tracer ? (int)tracer->state : -1);
    if (sign)
        finding_note(finding, "the driver said, in no call that cutrace saw: %.*s",
                     (int)strcspn(sign, "\n"), sign);
    explain_absence(finding, tracer);
}
