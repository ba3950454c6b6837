#include "analyzer/rules/setup/library_errors.h"
#include "analyzer/findings/error_links.h"
#include "analyzer/model/error_history.h"
#include "analyzer/model/test_spans.h"

#include <string.h>

/* clang-format off */
static const char *const nvvm_results[] = {
    [1] = "OUT_OF_MEMORY", "PROGRAM_CREATION_FAILURE", "IR_VERSION_MISMATCH", "INVALID_INPUT",
    "INVALID_PROGRAM", "INVALID_IR", "INVALID_OPTION", "NO_MODULE_IN_PROGRAM", "COMPILATION",
    "CANCELLED"};
static const char *const nvrtc_results[] = {
    [1] = "OUT_OF_MEMORY", [3] = "INVALID_INPUT", "INVALID_PROGRAM", "INVALID_OPTION",
    "COMPILATION", "BUILTIN_OPERATION_FAILURE", [10] = "NAME_EXPRESSION_NOT_VALID",
    "INTERNAL_ERROR", [16] = "CANCELLED"};
static const char *const link_results[] = {
    [1] = "UNRECOGNIZED_OPTION", "MISSING_ARCH", "INVALID_INPUT", "PTX_COMPILE", "NVVM_COMPILE",
    "INTERNAL", "THREADPOOL", "UNRECOGNIZED_INPUT", "FINALIZE", "NULL_INPUT",
    "INCOMPATIBLE_OPTIONS", "INCORRECT_INPUT_TYPE", "ARCH_MISMATCH", "OUTDATED_LIBRARY",
    "MISSING_FATBIN", "UNRECOGNIZED_ARCH", "UNSUPPORTED_ARCH", "LTO_NOT_ENABLED"};
static const char *const nvml_results[] = {
    [1] = "UNINITIALIZED", "INVALID_ARGUMENT", "NOT_SUPPORTED", "NO_PERMISSION", [6] = "NOT_FOUND",
    [9] = "DRIVER_NOT_LOADED", "TIMEOUT", "IRQ_ISSUE", "LIBRARY_NOT_FOUND", "FUNCTION_NOT_FOUND",
    [15] = "GPU_IS_LOST", "RESET_REQUIRED", "OPERATING_SYSTEM", "LIB_RM_VERSION_MISMATCH"};
/* clang-format on */

static const struct library_names {
    const char *name, *prefix;
    const char *const *results;
    size_t count;
} libraries[LIBRARY_KINDS] = {
    [LIBRARY_NVVM] = {"NVVM", "NVVM", nvvm_results, G_N_ELEMENTS(nvvm_results)},
    [LIBRARY_NVRTC] = {"NVRTC", "NVRTC", nvrtc_results, G_N_ELEMENTS(nvrtc_results)},
    [LIBRARY_JITLINK] = {"nvJitLink", "NVJITLINK", link_results, G_N_ELEMENTS(link_results)},
    [LIBRARY_NVML] = {"NVML", "NVML", nvml_results, G_N_ELEMENTS(nvml_results)},
};

const char *library_kind_name(enum library_kind kind)
{
    return libraries[kind].name;
}

const char *library_result_name(struct arena *arena, const struct event_tool_error *event)
{
    const struct library_names *names = &libraries[event->tool];
    if ((size_t)event->code >= names->count || !names->results[event->code])
        return arena_printf(arena, "result %d", event->code);
    return arena_printf(arena, "%s_ERROR_%s (%d)", names->prefix, names->results[event->code],
                        event->code);
}

GPtrArray *library_errors(struct arena *arena, const struct process *process)
{
    GPtrArray *failures = arena_list(arena);
    FOR_EACH (const struct event, event, process_events(process, EVENT_tool_error)) {
        if (event->as.tool_error.tool >= LIBRARY_KINDS)
            continue;
        const struct error_history *history =
            process_error_history(process, TEST_LIBRARY_ERRORS + event->as.tool_error.id);
        struct library_error failure = {&event->as.tool_error, process,       event->time,
                                        history->count,        event->thread, history->retried};
        g_ptr_array_add(failures, arena_copy(arena, &failure, sizeof failure));
    }
    return failures;
}

struct finding *report_add_for_library(struct report *report, enum finding_kind kind,
                                       const struct library_error *failure)
{
    const struct event_tool_error *event = failure->event;
    struct finding *finding = report_add(report, kind, failure->process, failure->time);
    const char *call = event->call + strspn(event->call, "_");
    call = arena_printf(report->arena, "%.*s", (int)strcspn(call, "_"), call);
    finding->count = failure->count;
    finding_add_cause_error(finding, TEST_LIBRARY_ERRORS + event->id);
    finding->first_seen.call = finding->first_seen.subject = call;
    finding->first_seen.stack = process_stack(failure->process, event->stack);
    finding->first_seen.thread = failure->thread;
    finding_detail(finding, "tool", library_kind_name(event->tool));
    if (event->code) {
        const char *result = library_result_name(report->arena, event);
        finding->first_seen.subject = arena_printf(report->arena, "%s returned %s", call, result);
        finding_detail(finding, "result", result);
    }
    return finding;
}

bool library_error_was_survived(const struct library_error *failure)
{
    return failure->process->launches > failure->event->launches;
}

struct finding *report_find(const struct report *report, const struct process *process,
                            enum finding_kind kind)
{
    FOR_EACH (struct finding, finding, report->findings)
        if (finding->process == process && finding_is(finding, kind))
            return finding;
    return NULL;
}
