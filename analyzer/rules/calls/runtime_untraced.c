/*
 * Says when errors of a statically linked CUDA runtime could not be recorded: as a gap if the
 * command failed for no known reason, and as runtime-untraced if the user had asked for CUPTI.
 */
#include <jansson.h>
#include <string.h>

#include "analyzer/libraries/load_results.h"
#include "analyzer/rules/calls/runtime.h"
#include "analyzer/rules/failed_call.h"
#include "analyzer/rules/rules.h"
#include "analyzer/rules/survival.h"
#include "common/text.h"

static const struct event_tracer *last_tracer_state(const struct process *process)
{
    const GPtrArray *states = process_events(process, EVENT_tracer);
    return states->len ? &((const struct event *)states->pdata[states->len - 1])->as.tracer : NULL;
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

static void explain_absence(struct finding *finding, const struct event_tracer *tracer)
{
    const char *unseen = tracer->insists && tracer->state != CUPTI_NO_TIMES
                             ? "errors that only a statically linked runtime sees were not recorded"
                             : "kernel times were not recorded";
    if (tracer->state == CUPTI_MISSING) {
        finding_title(finding, "%s, for lack of CUPTI", unseen);
        finding_note(finding, "%s", tracer->detail);
        finding_help(finding, "install it (pip: nvidia-cuda-cupti, conda: cuda-cupti), or set "
                              "CUDA_HOME to a toolkit that has it");
    } else if (tracer->state == CUPTI_UNUSABLE || tracer->state == CUPTI_NO_TIMES) {
        finding_title(finding, "%s, because CUPTI could not be used", unseen);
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
    }
}

/* Leaving CUPTI to a profiler is what `auto` is for, so that is no news. */
static bool lacks_kernel_times(const struct process *process, const struct event_tracer *tracer)
{
    return tracer->state == CUPTI_NO_TIMES ||
           (json_is_true(json_object_get(process->trace->manifest, "kernel_times")) &&
            (tracer->state == CUPTI_MISSING || tracer->state == CUPTI_UNUSABLE));
}

void report_tracer_notes(struct report *report, const struct process *process)
{
    const struct event_tracer *tracer = last_tracer_state(process);
    if (!process->init || !tracer || tracer->state == CUPTI_ATTACHED ||
        !(tracer->insists || lacks_kernel_times(process, tracer)))
        return;
    struct finding *finding =
        report_add(report, FINDING_RUNTIME_UNTRACED, process, process->last_time);
    finding_identify(finding, "%d", (int)tracer->state);
    explain_absence(finding, tracer);
}

/* NVIDIA's libraries answer a failure of the runtime inside them with a status of their own. */
static bool keeps_runtime_to_itself(const char *path)
{
    static const char *const libraries[] = {
        "libcublas", "libcudnn",    "libcudss",    "libcufft",    "libcufile", "libcupti",
        "libcurand", "libcusolver", "libcusparse", "libcutensor", "libnccl",   "libnpp",
        "libnvcomp", "libnvinfer",  "libnvjpeg",   "libnvshmem",  "nvshmem_"};
    return HAS_ANY_PREFIX(file_name(path), libraries);
}

/* The file whose runtime could have given the program an error that went unrecorded, or NULL. */
static const char *unseen_runtime(const struct process *process)
{
    const struct event_tracer *tracer = last_tracer_state(process);
    if (tracer && (tracer->state == CUPTI_ATTACHED || tracer->state == CUPTI_NO_TIMES))
        return NULL;
    FOR_EACH (const struct event, event, process_events(process, EVENT_static_runtime)) {
        const char *path = event->as.static_runtime.path;
        if (!*path)
            return process->event ? file_name(process->event->executable) : "the program";
        if (!keeps_runtime_to_itself(path))
            return file_name(path);
    }
    return NULL;
}

static const char *remedy(const struct process *process)
{
    const struct event_tracer *tracer = last_tracer_state(process);
    if (g_strcmp0(process->trace->mode, "deep") == 0)
        return "run without --mode deep";
    if (tracer && (tracer->state == CUPTI_MISSING || tracer->state == CUPTI_UNUSABLE))
        return "install CUPTI (pip: nvidia-cuda-cupti) or set CUDA_HOME";
    return "run with --cupti on";
}

static bool has_error(const GPtrArray *findings)
{
    FOR_EACH (const struct finding, finding, findings)
        if (finding->severity == SEVERITY_ERROR)
            return true;
    return false;
}

static bool is_in_executable(const struct process *process)
{
    FOR_EACH (const struct event, event, process_events(process, EVENT_static_runtime))
        if (!*event->as.static_runtime.path)
            return true;
    return false;
}

static void add_gap(struct trace *trace)
{
    FOR_EACH (const struct process, process, trace->processes) {
        const char *file = unseen_runtime(process);
        if (!file || process_succeeded(process) || !process_may_have_failed_command(process))
            continue;
        const char *sign = sign_of_runtime_error(process);
        g_autofree char *hint =
            sign ? g_strdup_printf(" (the driver's log has: %.*s)", (int)strcspn(sign, "\n"), sign)
                 : g_strdup("");
        guint known = trace->gaps->len;
        trace_add_gap(
            trace, GAP_STATE,
            "errors that only the CUDA runtime inside %s sees were not recorded%s; to see them, %s",
            file, hint, remedy(process));
        /* A framework that holds a runtime raises its errors itself, and scripts fail all the time.
         */
        if (trace->gaps->len > known && !sign && !is_in_executable(process))
            ((struct gap *)trace->gaps->pdata[known])->quiet = true;
        return;
    }
}

void rule_unseen_runtimes(struct report *report)
{
    if (!has_error(report->findings) && !has_error(report->suppressed))
        FOR_EACH (struct trace, trace, report->traces)
            add_gap(trace);
}
