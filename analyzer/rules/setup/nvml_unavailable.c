/* nvml-unavailable, and driver-mismatch where NVML is the one that does not fit. */
#include <string.h>

#include "analyzer/libraries/load_results.h"
#include "analyzer/rules/rules.h"
#include "analyzer/rules/setup/library_advice.h"
#include "analyzer/rules/setup/library_errors.h"
#include "analyzer/rules/survival.h"

enum {
    NVML_NO_VALUE = 0,
    NVML_UNINITIALIZED = 1,
    NVML_INVALID_ARGUMENT = 2,
    NVML_NOT_SUPPORTED = 3,
    NVML_NO_PERMISSION = 4,
    NVML_NOT_FOUND = 6,
    NVML_VERSION_MISMATCH = 18,
};

static bool is_init(const struct event_tool_error *event)
{
    return g_str_has_prefix(event->call, "nvmlInit");
}

/* Healthy programs get these, and take them for an answer. */
static bool is_benign(const struct library_error *failure)
{
    int code = failure->event->code;
    if (is_init(failure->event))
        return false;
    if (code == NVML_NOT_SUPPORTED || code == NVML_NO_PERMISSION)
        return !trace_command_failed(failure->process->trace) ||
               library_error_was_survived(failure);
    return code == NVML_UNINITIALIZED || code == NVML_INVALID_ARGUMENT || code == NVML_NOT_FOUND;
}

/* Most programs do without NVML, so it is blamed only where nothing else can be. */
static bool is_only_cause(const struct report *report, const struct library_error *failure)
{
    if (failure->recovered || library_error_was_survived(failure) ||
        !trace_command_failed(failure->process->trace) || process_succeeded(failure->process) ||
        parent_went_on(failure->process) ||
        (failure->count == 1 && process_carried_on(failure->process, failure->time)))
        return false;
    FOR_EACH (const struct finding, finding, report->findings)
        if (finding->severity == SEVERITY_ERROR &&
            finding->process->trace == failure->process->trace)
            return false;
    FOR_EACH (const struct process, process, failure->process->trace->processes)
        FOR_EACH (const struct error, error, process->errors)
            if (!error->claimed && !error_is_benign(error))
                return false;
    return true;
}

static void describe_mismatch(struct finding *finding, const struct library_error *failure)
{
    const struct event_machine *machine = machine_at(failure->process, failure->time);
    finding_title(finding, "NVML does not match the kernel module");
    finding_note_driver_versions(finding, failure->event->file, machine);
    finding_help_match_module(finding, "nvidia-ml", failure->event->path, failure->event->file,
                              machine);
}

static void describe_unavailable(struct finding *finding, const struct event_tool_error *event)
{
    bool of_processes = strstr(event->call, "Processes");
    finding_detail(finding, "path", event->file);
    if (event->code == NVML_NO_VALUE) {
        finding_title(finding, "NVML gives \"not available\" for a process's GPU memory");
        finding_note(finding, "the call succeeds, with the value 2^64 - 1; Python's bindings turn "
                              "that into None");
    } else if (is_init(event)) {
        finding_title(finding, "NVML could not start");
    } else {
        finding_title(finding, "NVML could not %s",
                      of_processes                    ? "list a GPU's processes"
                      : strstr(event->call, "Memory") ? "report a GPU's memory"
                                                      : "find the GPUs");
    }
    finding_note(finding, "the library is %s", event->file);
    if (of_processes || strstr(event->call, "Memory"))
        finding_help(finding, "allow for a missing value; cuMemGetInfo gives the GPU's free "
                              "memory without NVML");
    else if (!strstr(event->file, "/stubs/") ||
             !finding_help_drop_folder(finding, "nvidia-ml", event->path))
        finding_help(finding, "check that nvidia-smi works here; in a container, "
                              "NVIDIA_DRIVER_CAPABILITIES must include utility");
}

/* The finding about the driver that explains NVML's failure too, or NULL. */
static struct finding *wider_cause(const struct report *report, const struct library_error *failure)
{
    const struct process *process = failure->process;
    if (failure->event->code == NVML_VERSION_MISMATCH)
        return report_find(report, process, FINDING_DRIVER_MISMATCH);
    struct finding *missing = report_find(report, process, FINDING_DRIVER_MISSING);
    return !is_init(failure->event) ? NULL
           : missing                ? missing
                                    : report_find(report, process, FINDING_DRIVER_STUB);
}

void rule_nvml_unavailable(struct report *report, const struct process *process)
{
    const GPtrArray *failures = library_errors(report->arena, process);
    FOR_EACH (const struct library_error, failure, failures) {
        if (failure->event->tool != LIBRARY_NVML || is_benign(failure))
            continue;
        struct finding *finding = wider_cause(report, failure);
        if (finding) {
            finding->follow_on += failure->count;
            continue;
        }
        bool mismatch = failure->event->code == NVML_VERSION_MISMATCH;
        enum severity severity = is_only_cause(report, failure) ? SEVERITY_ERROR : SEVERITY_WARNING;
        finding = report_add_for_library(
            report, mismatch ? FINDING_DRIVER_MISMATCH : FINDING_NVML_UNAVAILABLE, failure);
        finding->severity = severity;
        finding->certainty = mismatch ? CERTAINTY_PROVEN : CERTAINTY_LIKELY;
        finding_identify(finding, "%s %d", finding->first_seen.call, failure->event->code);
        if (mismatch)
            describe_mismatch(finding, failure);
        else
            describe_unavailable(finding, failure->event);
        finding_admit_doubt(finding);
    }
}
