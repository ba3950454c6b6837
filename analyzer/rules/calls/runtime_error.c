/* Errors of the CUDA runtime that no failing driver call accounts for. */
#include <inttypes.h>
#include <string.h>

#include "analyzer/findings/error_links.h"
#include "analyzer/libraries/load_results.h"
#include "analyzer/model/frames.h"
#include "analyzer/model/test_spans.h"
#include "analyzer/rules/calls/runtime.h"
#include "analyzer/rules/failed_call.h"
#include "analyzer/rules/rules.h"
#include "analyzer/rules/survival.h"
#include "common/text.h"
#include "format/api.h"

enum runtime_code {
    INVALID_VALUE = 1,
    UNLOADING = 4,
    INVALID_CONFIGURATION = 9,
    INVALID_PITCH = 12,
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

/* Shutting down, not ready, and peer access or registration that is as asked already. */
static bool is_answer(const struct event_runtime_error *error)
{
    static const int answers[] = {UNLOADING, 600, 704, 705, 712, 713};
    return is_one_of(error->code, answers, G_N_ELEMENTS(answers)) ||
           (error->exiting && releases(error));
}

static bool is_query(const struct event_runtime_error *error)
{
    static const char *const parts[] = {"Get",       "Query",       "Occupancy",
                                        "CanAccess", "IsCapturing", "GraphExecUpdate"};
    return HAS_ANY_PART(error->call, parts);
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

/* The runtime keeps failures to start, and gives them to every later call. */
static bool is_failure_to_start(int code)
{
    static const int codes[] = {3, 34, 35, 46, 100, 802, 803, 804};
    return is_one_of(code, codes, G_N_ELEMENTS(codes));
}

/* It keeps failures to load code too. */
static bool is_kept(int code)
{
    static const int codes[] = {200, 209, 214, 218, 221, 222, 300};
    return is_failure_to_start(code) || is_one_of(code, codes, G_N_ELEMENTS(codes));
}

static bool is_remembered_from(const struct event_runtime_error *error, const struct finding *cause)
{
    if (api_error_is_sticky(cause->code))
        return error->after_snapshot || api_error_is_sticky(error->code);
    if (finding_is(cause, FINDING_CAPTURE_INVALIDATED))
        return error->code >= 900 && error->code <= 908;
    bool lacks_code = error->code == INVALID_DEVICE_FUNCTION || error->code == INVALID_HANDLE ||
                      error->code == NO_KERNEL_IMAGE;
    return cause->code == error->code || (lacks_code && launches(error));
}

/* Keeps only the earliest of each code and severity, so that the list stays short. */
static void add_lasting_cause(GPtrArray *causes, struct finding *finding)
{
    if (!is_kept(finding->code) && !api_error_is_sticky(finding->code) &&
        !finding_is(finding, FINDING_CAPTURE_INVALIDATED))
        return;
    for (guint i = 0; i < causes->len; i++) {
        const struct finding *known = causes->pdata[i];
        if (known->code == finding->code && known->severity == finding->severity) {
            if (finding->time < known->time)
                causes->pdata[i] = finding;
            return;
        }
    }
    g_ptr_array_add(causes, finding);
}

static struct finding *earlier_cause(const GPtrArray *causes, const struct event *event)
{
    struct finding *best = NULL;
    FOR_EACH (struct finding, cause, causes)
        if ((cause->time <= event->time || is_failure_to_start(cause->code)) &&
            is_remembered_from(&event->as.runtime_error, cause) &&
            (!best || cause->severity < best->severity))
            best = cause;
    return best;
}

static bool follows_earlier_finding(const GPtrArray *causes, const struct event *event,
                                    const struct error_history *history)
{
    const struct event_runtime_error *error = &event->as.runtime_error;
    struct finding *cause = earlier_cause(causes, event);
    if (!cause)
        return false;
    /* Lost work must not vanish into a warning, which may be about another library's probe. */
    if (cause->severity != SEVERITY_ERROR && (launches(error) || copies(error))) {
        if (!is_failure_to_start(cause->code))
            return false;
        cause->severity = SEVERITY_ERROR;
    }
    cause->follow_on += history->count;
    finding_add_follow_on_error(cause, error->id, error->code);
    return true;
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

/* Returns whether the copy's kind or a pitch explains the error. */
static bool explain_copy(struct finding *finding, const struct event_runtime_error *error)
{
    enum { TARGET_PITCH = 1, SOURCE_PITCH = 3, WIDTH = 4, WORDS_OF_2D = 7 };
    const uint64_t *args = error->args.data;
    if (error->code == INVALID_COPY_DIRECTION) {
        if (error->args.count)
            finding_note(finding, "the kind of copy was %d", (int)args[error->args.count - 1]);
        finding_help(finding, "pass cudaMemcpyDefault as the kind of copy");
        return true;
    }
    if (error->code != INVALID_PITCH || error->args.count != WORDS_OF_2D ||
        MIN(args[TARGET_PITCH], args[SOURCE_PITCH]) >= args[WIDTH])
        return false;
    bool of_target = args[TARGET_PITCH] < args[WIDTH];
    finding_note(finding, "%s is %" PRIu64 ", less than the width of %" PRIu64 " bytes",
                 of_target ? "dpitch" : "spitch", args[of_target ? TARGET_PITCH : SOURCE_PITCH],
                 args[WIDTH]);
    finding_help(finding, "give both pitches and the width in bytes, not in elements");
    return true;
}

static void explain_other(struct finding *finding, const struct event_runtime_error *error)
{
    finding_title(finding, "%s failed with %s", error->call,
                  finding_keep(finding, format_runtime_result(error->code)));
    finding_note(finding, "the runtime gave this itself: no driver call failed");
    if (!explain_copy(finding, error))
        finding_help(finding, "for the calls that led up to it, run: cutrace log --pid %u %s",
                     finding->process->pid, finding_trace(finding));
}

static bool may_have_ended_command(const struct process *process, uint32_t id)
{
    return process_failed_with_command(process) && !error_was_survived(process, id);
}

static void weigh(struct finding *finding, const struct event_runtime_error *error,
                  const struct error_history *history)
{
    static const char *const work[] = {"Malloc", "HostAlloc", "Synchronize", "BeginCapture",
                                       "EndCapture"};
    bool loses_work = launches(error) || copies(error) ||
                      (HAS_ANY_PART(error->call, work) && error->code != NOT_SUPPORTED);
    bool closely = launches(error) && (*error->kernel || error->function);
    if (!copies(error) && (closely ? history->retried_closely : history->retried)) {
        finding->severity = SEVERITY_WARNING;
        finding_note(finding, NOTE_RETRIED);
    } else if (!loses_work && !may_have_ended_command(finding->process, error->id)) {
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

/* nvcc gives each kernel a host function with the same symbol, and a launch is given that. */
static const char *kernel_symbol(const struct process *process,
                                 const struct event_runtime_error *error)
{
    const struct stack *stack = process_stack(process, error->stack);
    if (*error->kernel || !stack)
        return error->kernel;
    /* Addresses are looked up as return addresses, which lie just past their instruction. */
    struct address address = {.value = error->function + 1};
    FOR_EACH (const struct event_object, object, process->objects)
        if (error->function >= object->start && error->function < object->end)
            address.object = object;
    const GPtrArray *frames = address.object ? symbols_resolve(stack->symbols, &address) : NULL;
    return frames ? ((const struct frame *)frames->pdata[frames->len - 1])->symbol : "";
}

static struct finding *add_runtime_error(struct report *report, const struct process *process,
                                         const struct event *event,
                                         const struct error_history *history)
{
    const struct event_runtime_error *error = &event->as.runtime_error;
    bool no_device = error->code == INVALID_DEVICE && error->has_device && process->devices->len &&
                     (uint32_t)error->device >= process->devices->len;
    bool rejected = launches(error) && (error->code == INVALID_CONFIGURATION ||
                                        (error->code == INVALID_VALUE && error->has_geometry));
    enum finding_kind kind = no_device  ? FINDING_NO_DEVICE
                             : rejected ? FINDING_LAUNCH_REJECTED
                                        : FINDING_API_ERROR;
    struct finding *finding = report_add_for_call(report, kind, process, event, history);
    const char *symbol = kernel_symbol(process, error);
    finding->api = "runtime";
    finding->code_name = runtime_error_name(error->code);
    finding->first_seen.runtime_call = error->call;
    finding->first_seen.range = error->range;
    finding->first_seen.subject = arena_printf(report->arena, "error %d", error->code);
    if (*symbol) {
        finding->first_seen.symbol = symbol;
        finding->kernel = finding_keep(finding, demangle(symbol));
        finding->first_seen.subject = finding->kernel;
    }
    if (error->exiting || stack_in_cleanup(finding->first_seen.stack))
        finding->when = WHEN_FINALIZER;
    finding_identify(finding, "%s %d %s", error->call, error->code, symbol);
    finding_identify_site(finding, finding->first_seen.stack, finding->first_seen.symbol);
    (no_device ? explain_device : rejected ? explain_launch : explain_other)(finding, error);
    note_facts(finding, error);
    weigh(finding, error, history);
    return finding;
}

void rule_runtime_error(struct report *report, const struct process *process)
{
    g_autoptr(GPtrArray) causes = g_ptr_array_new();
    const GPtrArray *errors = process_events(process, EVENT_runtime_error);
    for (guint i = 0; errors->len && i < report->findings->len; i++) {
        struct finding *finding = report->findings->pdata[i];
        if (finding->process == process)
            add_lasting_cause(causes, finding);
    }
    FOR_EACH (const struct event, event, errors) {
        const struct event_runtime_error *error = &event->as.runtime_error;
        const struct error_history *history = process_error_history(process, error->id);
        if (passes_on_driver_error(process, error) || error->code == UNLOADING ||
            follows_earlier_finding(causes, event, history) || is_answer(error) ||
            (is_query(error) && (history->retried || !may_have_ended_command(process, error->id))))
            continue;
        add_lasting_cause(causes, add_runtime_error(report, process, event, history));
    }
    report_cupti_errors(report, process);
    report_tracer_notes(report, process);
}
