#include "analyzer/rules/setup/library_errors.h"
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

static const struct tool {
    const char *name, *prefix;
    const char *const *results;
    size_t count;
} tools[TOOL_KINDS] = {
    [TOOL_NVVM] = {"NVVM", "NVVM", nvvm_results, G_N_ELEMENTS(nvvm_results)},
    [TOOL_NVRTC] = {"NVRTC", "NVRTC", nvrtc_results, G_N_ELEMENTS(nvrtc_results)},
    [TOOL_JITLINK] = {"nvJitLink", "NVJITLINK", link_results, G_N_ELEMENTS(link_results)},
    [TOOL_NVML] = {"NVML", "NVML", nvml_results, G_N_ELEMENTS(nvml_results)},
};

const char *tool_name(enum tool_kind tool)
{
    return tools[tool].name;
}

const char *tool_result(struct arena *arena, const struct event_tool_error *event)
{
    const struct tool *tool = &tools[event->tool];
    if ((size_t)event->code >= tool->count || !tool->results[event->code])
        return arena_printf(arena, "result %d", event->code);
    return arena_printf(arena, "%s_ERROR_%s (%d)", tool->prefix, tool->results[event->code],
                        event->code);
}

GPtrArray *tool_failures(struct arena *arena, const struct process *process)
{
    GPtrArray *failures = arena_list(arena);
    FOR_EACH (const struct event, event, process_events(process, EVENT_tool_error)) {
        if (event->as.tool_error.tool >= TOOL_KINDS)
            continue;
        struct tool_failure failure = {&event->as.tool_error, process, event->time, 1,
                                       event->thread,         false};
        FOR_EACH (const struct event, status, process_events(process, EVENT_tool_status)) {
            if (status->as.tool_status.error == failure.event->id) {
                failure.count = status->as.tool_status.count;
                failure.recovered = status->as.tool_status.recovered;
            }
        }
        g_ptr_array_add(failures, arena_copy(arena, &failure, sizeof failure));
    }
    return failures;
}

struct finding *report_add_for_tool(struct report *report, const char *id,
                                    const struct tool_failure *failure)
{
    const struct event_tool_error *event = failure->event;
    struct finding *finding = report_add(report, id, failure->process, failure->time);
    const char *call = event->call + strspn(event->call, "_");
    call = arena_printf(report->arena, "%.*s", (int)strcspn(call, "_"), call);
    finding->count = failure->count;
    finding_add_cause_error(finding, TEST_TOOL_ERRORS + event->id);
    finding->class = CLASS_ENVIRONMENT;
    finding->first_seen.call = finding->first_seen.subject = call;
    finding->first_seen.stack = process_stack(failure->process, event->stack);
    finding->first_seen.thread = failure->thread;
    finding_detail(finding, "tool", tool_name(event->tool));
    if (event->code) {
        const char *result = tool_result(report->arena, event);
        finding->first_seen.subject = arena_printf(report->arena, "%s returned %s", call, result);
        finding_detail(finding, "result", result);
    }
    return finding;
}

bool tool_failure_was_survived(const struct tool_failure *failure)
{
    return failure->process->launches > failure->event->launches;
}

struct finding *report_find(const struct report *report, const struct process *process,
                            const char *id)
{
    FOR_EACH (struct finding, finding, report->findings)
        if (finding->process == process && strcmp(finding->id, id) == 0)
            return finding;
    return NULL;
}
