/* Errors of the CUDA runtime that no failing driver call accounts for. */
#include <string.h>

#include "analyzer/findings/error_links.h"
#include "analyzer/model/frames.h"
#include "analyzer/model/test_spans.h"
#include "analyzer/rules/calls/runtime.h"
#include "analyzer/rules/failed_call.h"
#include "analyzer/rules/rules.h"
#include "common/text.h"
#include "format/api.h"

enum runtime_code {
    INVALID_VALUE = 1,
    UNLOADING = 4,
    INVALID_CONFIGURATION = 9,
    INVALID_COPY_DIRECTION = 21,
    INVALID_DEVICE_FUNCTION = 98,
    INVALID_DEVICE = 101,
    NO_KERNEL_IMAGE = 209,
    INVALID_HANDLE = 400,
    NOT_SUPPORTED = 801,
};

static bool is_one_of(int code, const int *codes, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (codes[i] == code)
            return true;
    return false;
}

static bool launches(const struct event_runtime_error *error)
{
    return strstr(error->call, "Launch");
}

static bool copies(const struct event_runtime_error *error)
{
    return g_str_has_prefix(error->call, "cudaMemcpy") ||
           g_str_has_prefix(error->call, "cudaMemset");
}

static bool releases(const struct event_runtime_error *error)
{
    static const char *const parts[] = {"Free", "Destroy", "Unregister", "Unload", "Release"};
    return HAS_ANY_PART(error->call, parts);
}

static bool is_benign(const struct event_runtime_error *error)
{
    /* Shutting down, not ready, and peer access or registration that is as asked already. */
    static const int answers[] = {UNLOADING, 600, 704, 705, 712, 713};
    if (is_one_of(error->code, answers, G_N_ELEMENTS(answers)) ||
        (error->exiting && releases(error)))
        return true;
    return error->code != INVALID_DEVICE &&
           (strstr(error->call, "Get") || strstr(error->call, "GraphExecUpdate"));
}

/* The driver's failure during the call is the same failure, and has been judged already. */
static bool passes_on_driver_error(const struct process *process,
                                   const struct event_runtime_error *error)
{
    const struct error *cause = process_error(process, error->cause);
    if (!cause || !error_is_benign(cause))
        return cause;
    return cause->event->code == error->code && error->code != INVALID_DEVICE;
}

static bool is_remembered_from(const struct event_runtime_error *error, const struct finding *cause)
{
    /* The runtime keeps failures to start and to load code, and a broken capture stays broken. */
    static const int kept[] = {3, 46, 100, 200, 209, 214, 218, 221, 222, 300, 802, 803, 804};
    if (api_error_is_sticky(cause->code))
        return error->after_snapshot || api_error_is_sticky(error->code);
    if (finding_is(cause, FINDING_CAPTURE_INVALIDATED))
        return error->code >= 900 && error->code <= 908;
    bool lacks_code = error->code == INVALID_DEVICE_FUNCTION || error->code == INVALID_HANDLE ||
                      error->code == NO_KERNEL_IMAGE;
    return is_one_of(cause->code, kept, G_N_ELEMENTS(kept)) &&
           (cause->code == error->code || (lacks_code && launches(error)));
}

static bool follows_earlier_finding(const struct report *report, const struct process *process,
                                    const struct event *event)
{
    const struct event_runtime_error *error = &event->as.runtime_error;
    FOR_EACH (struct finding, finding, report->findings) {
        if (finding->process == process && finding->time <= event->time &&
            is_remembered_from(error, finding)) {
            finding->follow_on += counted_times(process, error->id);
            finding_add_follow_on_error(finding, error->id, error->code);
            return true;
        }
    }
    return false;
}

static void explain_device(struct finding *finding, const struct event_runtime_error *error)
{
    unsigned count = finding->process->devices->len;
    const char *visible = process_variable(finding->process, "CUDA_VISIBLE_DEVICES");
    finding_title(finding, "%s asked for GPU %d, but the process sees %u GPU%s", error->call,
                  error->device, count, plural(count));
    finding_detail(finding, "device", arena_printf(finding->arena, "%d", error->device));
    finding_detail(finding, "count", arena_printf(finding->arena, "%u", count));
    if (visible) {
        finding_note(finding, "CUDA_VISIBLE_DEVICES is %s; the GPUs that it lists count from 0",
                     finding_keep(finding, format_word(visible)));
        finding_detail(finding, "CUDA_VISIBLE_DEVICES", visible);
    } else {
        finding_note(finding, "CUDA_VISIBLE_DEVICES is not set");
    }
    if (count == 1)
        finding_help(finding, "use device 0");
    else
        finding_help(finding, "use a device from 0 to %u", count - 1);
    if (visible && error->device > 0)
        finding_help(finding, "or, if the machine has more than %d GPU%s: unset %s", error->device,
                     plural((uint64_t)error->device), "CUDA_VISIBLE_DEVICES");
}

/* Gives the help if the launch is over one of the limits that every visible GPU has. */
static const char *exceeded_limit(struct finding *finding, const struct event_runtime_error *error)
{
    struct event_device most = {0};
    FOR_EACH (const struct event_device, device, finding->process->devices)
        most = device->max_shared_opt_in >= most.max_shared_opt_in ? *device : most;
    if (!error->has_geometry || most.max_threads <= 0)
        return NULL;
    const uint32_t sizes[] = {error->grid_x,  error->grid_y,  error->grid_z,
                              error->block_x, error->block_y, error->block_z};
    const int32_t limits[] = {most.max_grid_x,  most.max_grid_y,  most.max_grid_z,
                              most.max_block_x, most.max_block_y, most.max_block_z};
    if ((double)error->block_x * error->block_y * error->block_z > most.max_threads)
        return arena_printf(finding->arena, "launch at most %d threads per block, and more blocks",
                            most.max_threads);
    for (size_t i = 0; i < G_N_ELEMENTS(sizes); i++)
        if (!sizes[i] || sizes[i] > (uint32_t)limits[i])
            return arena_printf(finding->arena, "keep %s.%c between 1 and %d",
                                i < 3 ? "grid" : "block", "xyz"[i % 3], limits[i]);
    if (error->shared > (uint32_t)most.max_shared_opt_in)
        return arena_printf(finding->arena, "use at most %d bytes of dynamic shared memory",
                            most.max_shared);
    return NULL;
}

static void explain_launch(struct finding *finding, const struct event_runtime_error *error)
{
    const char *help = exceeded_limit(finding, error);
    finding_title(finding, "the runtime rejected a launch of %s with %s",
                  finding->kernel ? finding->kernel : "a kernel",
                  finding_keep(finding, format_runtime_result(error->code)));
    finding_help(finding, "%s",
                 help ? help : "keep the launch within what cudaFuncGetAttributes gives for it");
}

static void explain_other(struct finding *finding, const struct event_runtime_error *error)
{
    finding_title(finding, "%s failed with %s", error->call,
                  finding_keep(finding, format_runtime_result(error->code)));
    finding_note(finding, "the runtime gave this itself: no driver call failed");
    if (error->code == INVALID_COPY_DIRECTION)
        finding_help(finding, "pass cudaMemcpyDefault as the kind of copy");
    else
        finding_help(finding, "for the calls that led up to it, run: cutrace log --pid %u %s",
                     finding->process->pid, finding_trace(finding));
}

static void weigh(struct finding *finding, const struct event_runtime_error *error)
{
    static const char *const work[] = {"Malloc",    "HostAlloc", "Synchronize",
                                       "SetDevice", "Capture",   "InitDevice"};
    bool loses_work = launches(error) || copies(error) ||
                      (HAS_ANY_PART(error->call, work) && error->code != NOT_SUPPORTED &&
                       !strstr(error->call, "Flags"));
    bool closely = launches(error) && *error->kernel;
    if (!copies(error) && counted_was_retried(finding->process, error->id, closely)) {
        finding->severity = SEVERITY_WARNING;
        finding_note(finding, "a later call of the same kind succeeded");
    } else if (!loses_work && !process_may_have_failed_command(finding->process)) {
        finding->severity = SEVERITY_WARNING;
    }
}

static void note_facts(struct finding *finding, const struct event_runtime_error *error)
{
    if (error->has_geometry)
        finding_note(finding, "the launch asked for %s",
                     finding_keep(finding, FORMAT_GEOMETRY(error)));
    if (*error->log)
        finding_note(finding, "the driver says: %.*s", (int)strcspn(error->log, "\n"), error->log);
}

static void add_runtime_error(struct report *report, const struct process *process,
                              const struct event *event)
{
    const struct event_runtime_error *error = &event->as.runtime_error;
    bool no_device = error->code == INVALID_DEVICE && error->has_device && process->devices->len &&
                     (uint32_t)error->device >= process->devices->len;
    bool rejected = launches(error) && (error->code == INVALID_CONFIGURATION ||
                                        (error->code == INVALID_VALUE && error->has_geometry));
    enum finding_kind kind = no_device  ? FINDING_NO_DEVICE
                             : rejected ? FINDING_LAUNCH_REJECTED
                                        : FINDING_API_ERROR;
    struct finding *finding = report_add_for_call(report, kind, process, event);
    finding->api = "runtime";
    finding->code_name = runtime_error_name(error->code);
    finding->first_seen.runtime_call = error->call;
    finding->first_seen.range = error->range;
    finding->first_seen.subject = arena_printf(report->arena, "error %d", error->code);
    if (*error->kernel) {
        finding->first_seen.symbol = error->kernel;
        finding->kernel = finding_keep(finding, demangle(error->kernel));
        finding->first_seen.subject = finding->kernel;
    }
    if (error->exiting || stack_in_cleanup(finding->first_seen.stack))
        finding->when = WHEN_FINALIZER;
    finding_identify(finding, "%s %d %s", error->call, error->code, error->kernel);
    finding_identify_site(finding, finding->first_seen.stack, finding->first_seen.symbol);
    (no_device ? explain_device : rejected ? explain_launch : explain_other)(finding, error);
    note_facts(finding, error);
    weigh(finding, error);
}

void rule_runtime_error(struct report *report, const struct process *process)
{
    FOR_EACH (const struct event, event, process_events(process, EVENT_runtime_error)) {
        const struct event_runtime_error *error = &event->as.runtime_error;
        if (!passes_on_driver_error(process, error) && error->code != UNLOADING &&
            !follows_earlier_finding(report, process, event) && !is_benign(error))
            add_runtime_error(report, process, event);
    }
    report_cupti_errors(report, process);
    report_tracer_notes(report, process);
}
