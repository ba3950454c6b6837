/* profiler-conflict: the program's profiler could not have CUPTI, which serves one client. */
#include <string.h>

#include "analyzer/rules/calls/runtime.h"
#include "analyzer/rules/failed_call.h"
#include "analyzer/rules/survival.h"

enum { LIMIT_REACHED = 12, NOT_INITIALIZED = 15, NO_PRIVILEGES = 35, MULTIPLE_SUBSCRIBERS = 39 };

static const char *code_name(int code)
{
    switch (code) {
    case LIMIT_REACHED:
        return "CUPTI_ERROR_MAX_LIMIT_REACHED";
    case NOT_INITIALIZED:
        return "CUPTI_ERROR_NOT_INITIALIZED";
    case NO_PRIVILEGES:
        return "CUPTI_ERROR_INSUFFICIENT_PRIVILEGES";
    case MULTIPLE_SUBSCRIBERS:
        return "CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED";
    default:
        return NULL;
    }
}

static const char *describe_code(struct arena *arena, int code)
{
    return code_name(code) ? arena_printf(arena, "%s (%d)", code_name(code), code)
                           : arena_printf(arena, "CUPTI error %d", code);
}

/* 15 alone is also what a machine without a usable driver gives. */
static bool is_conflict(const struct process *process, const struct event_cupti_error *error)
{
    if (error->code == MULTIPLE_SUBSCRIBERS ||
        (error->code == LIMIT_REACHED && g_str_has_prefix(error->call, "cuptiSubscribe")))
        return true;
    if (error->code != NOT_INITIALIZED)
        return false;
    FOR_EACH (const struct event, other, process_events(process, EVENT_cupti_error))
        if (other->as.cupti_error.code == MULTIPLE_SUBSCRIBERS)
            return true;
    return error->holder != HOLDER_UNKNOWN;
}

static bool uses_same_copy(const struct event_cupti_error *error)
{
    return strcmp(error->path, error->holder_path) == 0;
}

static void blame_program(struct finding *finding, const struct event_cupti_error *error)
{
    const struct stack *stack = process_stack(finding->process, error->holder_stack);
    const char *site = describe_site(finding->arena, stack);
    finding_note(finding, "the first client called %s in %s%s", error->holder_name,
                 error->holder_path, describe_origin(finding->arena, stack));
    finding_help(finding, "run one profiler at a time: drop the first%s%s%s, or end it with %s%s",
                 site ? " (" : "", site ? site : "", site ? ")" : "",
                 uses_same_copy(error) ? "cuptiUnsubscribe" : "cuptiUnsubscribe and have both use ",
                 uses_same_copy(error) ? "" : error->holder_path);
}

static void blame_cutrace(struct finding *finding, const struct event_cupti_error *error)
{
    finding_note(finding, "cutrace subscribed first, through %s", error->holder_path);
    finding_help(finding, uses_same_copy(error)
                              ? "run cutrace with --cupti auto, which makes way for a profiler"
                              : "run cutrace with --cupti off");
}

static const char *explain_holder(struct finding *finding, const struct event_cupti_error *error)
{
    switch (error->holder) {
    case HOLDER_CUTRACE:
        blame_cutrace(finding, error);
        return "cutrace";
    case HOLDER_PROGRAM:
        finding->class = CLASS_CODE;
        blame_program(finding, error);
        return "another client in the process";
    case HOLDER_TOOL:
        finding_note(finding, "%s shows that the program runs under such a tool",
                     error->holder_name);
        if (g_str_equal(error->holder_name, "CUDA_INJECTION64_PATH"))
            finding_help(finding, "run without the tool that sets it, or: unset %s",
                         error->holder_name);
        else
            finding_help(finding, "run without that tool, or turn the program's profiler off");
        return "an injected tool";
    default:
        finding->certainty = CERTAINTY_LIKELY;
        finding_note(finding, "no call took it in sight of cutrace: a debugger, or a library "
                              "with CUPTI linked statically, may have it");
        finding_help(finding, "run without other profilers and debuggers");
        return "another client";
    }
}

static struct finding *add_for_error(struct report *report, enum finding_kind kind,
                                     const struct process *process, const struct event *event,
                                     const struct error_history *history)
{
    const struct event_cupti_error *error = &event->as.cupti_error;
    struct finding *finding = report_add_for_call(report, kind, process, event, history);
    finding->api = "cupti";
    finding->code_name = code_name(error->code);
    finding->class = CLASS_ENVIRONMENT;
    finding_identify(finding, "%s %u", error->call, error->holder);
    finding_detail(finding, "library", error->path);
    return finding;
}

static struct finding *add_conflict(struct report *report, const struct process *process,
                                    const struct event *event, const struct error_history *history)
{
    const struct event_cupti_error *error = &event->as.cupti_error;
    struct finding *finding =
        add_for_error(report, FINDING_PROFILER_CONFLICT, process, event, history);
    finding_note(finding, "%s returned %s from %s", error->call,
                 describe_code(finding->arena, error->code), error->path);
    const char *holder = explain_holder(finding, error);
    if (*error->holder_path && !uses_same_copy(error))
        finding_note(finding, "the driver accepts only the first copy of CUPTI in a process");
    finding_title(finding, "the program's profiler cannot use CUPTI, because %s has it", holder);
    if (*error->holder_path)
        finding_detail(finding, "first_library", error->holder_path);
    if (history->retried_closely) {
        finding->severity = SEVERITY_WARNING;
        finding_note(finding, "a later %s succeeded", error->call);
    } else if (error->holder == HOLDER_TOOL && !finding_may_have_failed_command(finding)) {
        /* Frameworks subscribe unasked, and the user has the profiler that they wanted. */
        finding->severity = SEVERITY_WARNING;
    }
    return finding;
}

static void help_with_other(struct finding *finding, const struct event_cupti_error *error)
{
    const char *version = strstr(error->path, "libcupti.so.");
    int64_t major = version ? g_ascii_strtoll(version + strlen("libcupti.so."), NULL, 10) : 0;
    const struct event_process *start = finding->process->event;
    int driver = start ? start->driver_version / 1000 : 0;
    if (error->code == NO_PRIVILEGES)
        finding_help(finding, "run as root, or let all users read the GPU's performance counters");
    /* Files named by year, such as libcupti.so.2025.3.0, do not give their CUDA release. */
    else if (driver > 0 && major > driver && major < 100)
        finding_help(finding, "this CUPTI is for CUDA %d; use one for CUDA %d, as the driver is",
                     (int)major, driver);
    else
        finding_help(finding, "the trace does not show why; cupti_result.h describes code %d",
                     error->code);
}

/* Profilers try what the GPU may lack, and do without. */
static void add_other(struct report *report, const struct process *process,
                      const struct event *event, const struct error_history *history)
{
    const struct event_cupti_error *error = &event->as.cupti_error;
    bool is_basic = g_str_has_prefix(error->call, "cuptiSubscribe") ||
                    error->code == NOT_INITIALIZED || error->code == NO_PRIVILEGES;
    if (!is_basic || !process->init || history->retried_closely)
        return;
    struct finding *finding = add_for_error(report, FINDING_API_ERROR, process, event, history);
    finding->severity = SEVERITY_WARNING;
    finding_title(finding, "%s failed with %s", error->call,
                  describe_code(finding->arena, error->code));
    finding_note(finding, "the library is %s", error->path);
    help_with_other(finding, error);
}

void report_cupti_errors(struct report *report, const struct process *process)
{
    struct finding *conflict = NULL;
    FOR_EACH (const struct event, event, process_events(process, EVENT_cupti_error)) {
        const struct event_cupti_error *error = &event->as.cupti_error;
        const struct error_history *history = process_error_history(process, error->id);
        bool conflicts = is_conflict(process, error);
        if (conflict &&
            (conflict->severity == SEVERITY_ERROR || !conflicts || error->holder == HOLDER_TOOL)) {
            if (!conflict->follow_on)
                finding_note(conflict, "then %s returned %s", error->call,
                             describe_code(report->arena, error->code));
            conflict->follow_on += history->count;
        } else if (conflicts) {
            conflict = add_conflict(report, process, event, history);
        } else {
            add_other(report, process, event, history);
        }
    }
}
