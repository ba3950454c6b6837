/* driver-stub, no-device and driver-mismatch: the driver could not be used at all. */
#include <string.h>

#include "analyzer/findings/error_links.h"
#include "analyzer/libraries/load_results.h"
#include "analyzer/rules/failed_call.h"
#include "analyzer/rules/rules.h"
#include "analyzer/rules/setup/library_advice.h"
#include "analyzer/rules/setup/library_errors.h"
#include "analyzer/rules/survival.h"
#include "common/ptx_versions.h"
#include "common/text.h"
#include "format/cuda_codes.h"

enum { INVALID_DEVICE = 101, INSUFFICIENT_DRIVER = 35 };

static bool is_work(const char *call)
{
    enum api_role role = call_role(call);
    return call_launches(call) || call_allocates(call) || role == ROLE_COPY ||
           role == ROLE_LOAD_DATA || role == ROLE_LOAD_FILE;
}

/* NVRTC and nvJitLink try to start the driver, and work as well without it. */
static bool is_compiler(const char *path)
{
    static const char *const compilers[] = {"libnvrtc", "libnvJitLink"};
    return HAS_ANY_PREFIX(file_name(path), compilers);
}

static bool made_by_compiler(const struct process *process, uint32_t stack_id)
{
    const struct stack *stack = process_stack(process, stack_id);
    return stack && stack->count && stack->addresses[0].object &&
           is_compiler(stack->addresses[0].object->path);
}

static bool got_context_after(const struct process *process, uint64_t time)
{
    FOR_EACH (const struct event, event, process_events(process, EVENT_context))
        if (event->time > time)
            return true;
    return false;
}

/* Such as a job's helper that has its GPUs hidden on purpose. */
static bool is_bystander(const struct process *process)
{
    if (process->pid == process->trace->pid)
        return false;
    FOR_EACH (const struct process, other, process->trace->processes)
        if (other != process && other->launches)
            return true;
    return false;
}

/* Takes the errors that follow, and decides whether the program could do without the GPU. */
static void weigh(struct finding *finding)
{
    const struct process *process = finding->process;
    bool recovered = got_context_after(process, finding->time), tried_work = false;
    /* When a stub was called is not always known. */
    uint64_t last = finding->code == ERROR_STUB_LIBRARY && !finding->first_seen.call
                        ? UINT64_MAX
                        : finding->time;
    FOR_EACH (struct error, error, process->errors) {
        int code = error->event->code;
        if (error->claimed || error->time < finding->time || error_is_benign(error))
            continue;
        if (code == finding->code ||
            (!recovered && (!process->init || code == ERROR_INVALID_CONTEXT))) {
            tried_work |= is_work(error->event->call);
            last = MAX(last, error->time);
            finding_absorb(finding, error);
        }
    }
    if (recovered) {
        finding->severity = SEVERITY_WARNING;
        finding_note(finding, "the process did get a GPU afterwards");
    } else if (!tried_work) {
        if (!trace_command_failed(process->trace) || is_bystander(process) ||
            process_succeeded(process) || process_carried_on(process, last) ||
            parent_went_on(process) ||
            (finding_error_links(finding)->len && !finding_may_have_failed_command(finding)))
            finding->severity = SEVERITY_WARNING;
        finding_admit_doubt(finding);
    }
}

static struct finding *add_for_error(struct report *report, enum finding_kind kind,
                                     struct error *error)
{
    struct finding *finding = report_add_for_error(report, kind, error);
    finding->first_seen.subject =
        arena_printf(report->arena, "%s returned %s", finding->first_seen.call,
                     finding_keep(finding, format_result(finding->code)));
    finding_identify(finding, "%d", finding->code);
    return finding;
}

static const char *driver_path(const struct process *process, const struct event_machine *machine)
{
    return machine ? machine->driver_path : process->event ? process->event->driver_path : "";
}

static void describe_stub(struct finding *finding, const char *path)
{
    const struct library_choice *choice = libraries_choice(finding->process, "cuda", path);
    finding_title(finding, "%s is the toolkit's stub, not the driver", *path ? path : "libcuda");
    finding_note(finding, "the stub is only for linking: each of its functions returns 34");
    if (choice)
        finding_note_choice(finding, choice);
    else
        finding_detail(finding, "path", path);
    const struct library_copy *real = NULL;
    for (unsigned i = 0; choice && i < choice->others->len && !real; i++) {
        const struct library_copy *copy = choice->others->pdata[i];
        real = copy->stub || strstr(copy->path, "compat") ? NULL : copy;
    }
    if ((choice && finding_help_drop_stubs(finding, choice)) ||
        finding_help_drop_folder(finding, "cuda", path))
        return;
    if (real)
        finding_help_prefer(finding, choice, real);
    else
        finding_help(finding, "keep its folder out of RUNPATH and the loader's cache, remove any "
                              "link to it, and check that nvidia-smi finds a driver");
}

/* A stub that comes by dlopen does not announce itself, so none of its calls is recorded. */
static void add_unrecorded_stub(struct report *report, const struct process *process)
{
    const struct library_choice *choice = libraries_choice(process, "cuda", NULL);
    if (!choice || !choice->winner || !choice->winner->stub || process->init ||
        is_compiler(choice->requester))
        return;
    struct finding *finding = report_add(report, FINDING_DRIVER_STUB, process, choice->time);
    finding->code = ERROR_STUB_LIBRARY;
    finding_identify(finding, "%d", finding->code);
    describe_stub(finding, choice->winner->path);
    weigh(finding);
}

static const char *note_visible(struct finding *finding, const struct event_machine *machine)
{
    const char *visible = !machine ? process_variable(finding->process, "CUDA_VISIBLE_DEVICES")
                          : machine->has_visible ? machine->visible
                                                 : NULL;
    if (visible) {
        finding_note(finding, "CUDA_VISIBLE_DEVICES is \"%s\"", visible);
        finding_detail(finding, "visible_devices", visible);
    }
    return visible;
}

static unsigned note_installed(struct finding *finding, const struct event_machine *machine)
{
    if (!machine)
        return 0;
    /* A container has files only for its own GPUs, and may list all of the host's. */
    unsigned count = machine->gpu_files;
    finding_detail(finding, "machine_gpus", arena_printf(finding->arena, "%u", count));
    if (count)
        finding_note(finding, "the machine has %u GPU%s in /dev", count, plural(count));
    else if (machine->gpus)
        finding_note(finding, "the kernel module lists %u GPU%s, but there is no /dev/nvidiaN",
                     machine->gpus, plural(machine->gpus));
    else
        finding_note(finding, "the machine shows no GPU in /dev or /proc/driver/nvidia");
    return count;
}

/* The driver reads the list up to its first bad entry. */
static bool hides_all(const char *visible, unsigned installed)
{
    if (g_str_has_prefix(visible, "GPU-") || g_str_has_prefix(visible, "MIG-"))
        return false;
    char *end;
    int64_t first = g_ascii_strtoll(visible, &end, 10);
    return end == visible || first < 0 || (installed && first >= installed);
}

static void describe_no_device(struct finding *finding, const struct event_machine *machine)
{
    const char *visible = note_visible(finding, machine);
    unsigned installed = note_installed(finding, machine);
    bool hidden = visible && hides_all(visible, installed);
    finding_identify(finding, "%d", hidden);
    if (hidden)
        finding_title(finding, "CUDA_VISIBLE_DEVICES hides every GPU");
    else
        finding_title(finding, "the driver found no GPU");
    if (hidden || (visible && strcmp(visible, "0") != 0))
        finding_help(finding, "make every GPU visible: unset CUDA_VISIBLE_DEVICES");
    if (!installed)
        finding_help(finding, "check that nvidia-smi -L lists a GPU here; a container or a batch "
                              "job has only those that it asked for");
    else if (!hidden)
        finding_help(finding, "check that nvidia-smi -L lists a GPU here, and that this user may "
                              "open /dev/nvidia*");
}

/* False if the call has no such argument. */
static bool device_asked(const struct event_error *event, int *ordinal)
{
    static const struct {
        const char *call;
        unsigned position;
    } calls[] = {
        {"cuDeviceGet", 1},         {"cuDevicePrimaryCtxRetain", 1}, {"cuCtxCreate_v2", 2},
        {"cuCtxCreate_v3", 4},      {"cuCtxCreate_v4", 3},           {"cuDeviceGetName", 2},
        {"cuDeviceTotalMem_v2", 1},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(calls); i++) {
        if (strcmp(event->call, calls[i].call) == 0 && calls[i].position < event->args.count) {
            *ordinal = (int)event->args.data[calls[i].position];
            return true;
        }
    }
    return false;
}

static void add_out_of_range(struct report *report, struct error *error)
{
    const struct process *process = error->process;
    int ordinal, count = (int)process->devices->len;
    if (!count || !device_asked(error->event, &ordinal) || (ordinal >= 0 && ordinal < count))
        return;
    const struct event_machine *machine = machine_at(process, error->time);
    struct finding *finding = add_for_error(report, FINDING_NO_DEVICE, error);
    finding_title(finding, "there is no GPU %d: the process sees %d GPU%s", ordinal, count,
                  plural((uint64_t)count));
    finding_detail(finding, "device", arena_printf(report->arena, "%d", ordinal));
    finding_detail(finding, "visible_gpus", arena_printf(report->arena, "%d", count));
    if (note_visible(finding, machine))
        finding_note(finding, "the visible GPUs are numbered from 0, whatever that variable lists");
    if (machine && (int)machine->gpu_files > count)
        note_installed(finding, machine);
    if (count == 1)
        finding_help(finding, "use device 0");
    else
        finding_help(finding, "use a device from 0 to %d", count - 1);
    weigh(finding);
    /* Some programs count the GPUs by asking for one after another. */
    if (ordinal == count && process->launches && !finding->follow_on)
        finding->severity = SEVERITY_WARNING;
}

static void describe_mismatch(struct finding *finding, const struct event_machine *machine)
{
    const char *path = driver_path(finding->process, machine);
    const char *file = machine && *machine->driver_file ? machine->driver_file : path;
    if (finding->code == ERROR_COMPAT_NOT_SUPPORTED)
        finding_title(finding, "libcuda is not the kernel module's version, and this GPU has no "
                               "forward compatibility");
    else
        finding_title(finding, "libcuda does not match the kernel module");
    finding_note_driver_versions(finding, file, machine);
    finding_help_match_module(finding, "cuda", path, file, machine);
}

static const struct event *newest_client(const struct process *process)
{
    const struct event *best = NULL;
    FOR_EACH (const struct event, event, process_events(process, EVENT_newer_client))
        if (!best || (event->as.newer_client.is_runtime && !best->as.newer_client.is_runtime))
            best = event;
    return best;
}

/* A compatibility library that nobody put on the search path may not suit this GPU. */
static bool help_unhide_newer(struct finding *finding, const struct event_machine *machine)
{
    const struct library_choice *choice =
        libraries_choice(finding->process, "cuda", machine->driver_path);
    if (!choice || !*choice->winner->version)
        return false;
    FOR_EACH (const struct library_copy, copy, choice->others) {
        if (copy->stub || library_version_compare(copy->version, choice->winner->version) <= 0 ||
            !(is_in_library_path(choice, copy) || strcmp(copy->version, machine->module) == 0))
            continue;
        finding_note_choice(finding, choice);
        finding_note(finding, "it hides the newer %s", library_describe(finding->arena, copy));
        finding_help_prefer(finding, choice, copy);
        return true;
    }
    return false;
}

static void help_newer_driver(struct finding *finding, const struct event_machine *machine,
                              int major)
{
    const char *version = driver_file_version(machine->driver_file);
    if (help_unhide_newer(finding, machine))
        return;
    if (*version && library_version_compare(machine->module, version) > 0)
        finding_help_match_module(finding, "cuda", machine->driver_path, machine->driver_file,
                                  machine);
    else
        finding_help(finding, "update the driver to one for CUDA %d.0 or later", major);
}

/* Bindings ask an old driver for new functions too, but then go on to start it. */
static void add_old_driver(struct report *report, const struct process *process)
{
    const struct event *event = newest_client(process);
    const struct event_machine *machine = event ? machine_at(process, event->time) : NULL;
    if (!machine || machine->driver_version <= 0)
        return;
    const struct event_newer_client *client = &event->as.newer_client;
    bool started = process->init && !made_by_compiler(process, process->init->stack);
    FOR_EACH (const struct error, error, process->errors)
        started |= call_role(error->event->call) == ROLE_INIT && !error->claimed;
    if ((started && !client->is_runtime) || made_by_compiler(process, client->stack))
        return;

    struct finding *finding = report_add(report, FINDING_DRIVER_MISMATCH, process, event->time);
    const char *has = release_text(report->arena, machine->driver_version);
    const char *holder = *client->path    ? client->path
                         : process->event ? process->event->executable
                                          : "";
    int major = client->wanted / 1000;
    finding->code = INSUFFICIENT_DRIVER;
    finding->certainty = client->is_runtime ? CERTAINTY_PROVEN : CERTAINTY_LIKELY;
    finding_identify(finding, "%d %d", finding->code, major);
    finding_title(finding, "the driver is for CUDA %s, too old for the program's CUDA %d runtime",
                  has, major);
    finding_note(finding,
                 "the runtime is %s%s, and its calls return cudaErrorInsufficientDriver (35)",
                 client->is_runtime ? "" : "part of ", holder);
    finding_detail(finding, "runtime_path", holder);
    finding_detail(finding, "runtime_cuda_version", arena_printf(report->arena, "%d", major));
    finding_detail(finding, "driver_cuda_version", has);
    finding_note_driver_versions(
        finding, *machine->driver_file ? machine->driver_file : machine->driver_path, machine);
    help_newer_driver(finding, machine, major);
    finding_help(finding, "or use a build of the program for CUDA %d",
                 machine->driver_version / 1000);
    weigh(finding);
}

void rule_driver_setup(struct report *report, const struct process *process)
{
    FOR_EACH (struct error, error, process->errors)
        error->claimed |= made_by_compiler(process, error->event->stack);
    add_old_driver(report, process);
    FOR_EACH (struct error, error, process->errors) {
        int code = error->event->code;
        const struct event_machine *machine = machine_at(process, error->time);
        struct finding *finding = NULL;
        if (error->claimed)
            continue;
        if (code == ERROR_STUB_LIBRARY) {
            finding = add_for_error(report, FINDING_DRIVER_STUB, error);
            describe_stub(finding, driver_path(process, machine));
        } else if (code == ERROR_NO_DEVICE) {
            finding = add_for_error(report, FINDING_NO_DEVICE, error);
            describe_no_device(finding, machine);
        } else if (code == ERROR_SYSTEM_DRIVER_MISMATCH || code == ERROR_COMPAT_NOT_SUPPORTED) {
            finding = add_for_error(report, FINDING_DRIVER_MISMATCH, error);
            describe_mismatch(finding, machine);
        } else if (code == INVALID_DEVICE) {
            add_out_of_range(report, error);
        }
        if (finding)
            weigh(finding);
    }
    if (!report_find(report, process, FINDING_DRIVER_STUB))
        add_unrecorded_stub(report, process);
}
