/* launch-rejected: the driver refused a launch, mostly for asking more than some limit allows. */
#include <inttypes.h>

#include "analyzer/rules/failed_call.h"
#include "analyzer/rules/rules.h"
#include "analyzer/rules/survival.h"
#include "common/text.h"
#include "format/cuda_codes.h"

enum { AXES = 3, WARP = 32, REGISTER_UNIT = 8, WARP_UNIT = 4 };

/* A limit of 0 is unknown. */
struct rejection {
    struct finding *finding;
    const char *kernel;
    const struct event_error_launch *launch;
    const struct event_device *device;
};

static void state_limit(const struct rejection *r, const char *name, uint64_t asked, uint64_t limit)
{
    finding_identify(r->finding, "%s", name);
    finding_detail(r->finding, "exceeded", name);
    finding_detail(r->finding, "asked", arena_printf(r->finding->arena, "%" PRIu64, asked));
    finding_detail(r->finding, "limit", arena_printf(r->finding->arena, "%" PRIu64, limit));
}

static uint64_t threads_of(const struct event_error_launch *launch)
{
    uint64_t threads;
    return __builtin_mul_overflow((uint64_t)launch->block_x * launch->block_y, launch->block_z,
                                  &threads)
               ? UINT64_MAX
               : threads;
}

static void help_smaller_blocks(const struct rejection *r, int limit)
{
    int own = r->launch->max_threads;
    finding_help(r->finding, "launch at most %d threads per block, and more blocks",
                 own > 0 ? MIN(own, limit) : limit);
}

static unsigned round_up(unsigned value, unsigned unit)
{
    return (value + unit - 1) / unit * unit;
}

/* Registers are handed out in units, so a block may not fit although the plain product does. */
static bool registers_set_limit(const struct rejection *r)
{
    if (r->launch->registers <= 0 || r->device->max_registers <= 0)
        return false;
    unsigned per_warp = round_up((unsigned)r->launch->registers, REGISTER_UNIT) * WARP;
    unsigned warps = (unsigned)r->device->max_registers / per_warp / WARP_UNIT * WARP_UNIT;
    return (unsigned)r->launch->max_threads >= warps * WARP;
}

static void note_registers(const struct rejection *r)
{
    finding_note(r->finding,
                 "each thread uses %d registers, and a block can have %d: enough for %d threads",
                 r->launch->registers, r->device->max_registers, r->launch->max_threads);
}

static bool exceeds_device_threads(const struct rejection *r)
{
    uint64_t threads = threads_of(r->launch);
    int limit = r->device->max_threads, own = r->launch->max_threads;
    if (limit <= 0 || threads <= (uint64_t)limit)
        return false;
    finding_title(r->finding,
                  "%s was launched with %" PRIu64 " threads per block; the GPU allows %d",
                  r->kernel, threads, limit);
    state_limit(r, "threads", threads, (uint64_t)limit);
    if (own > 0 && own < limit) {
        if (registers_set_limit(r))
            note_registers(r);
        else
            finding_note(r->finding, "the kernel itself allows only %d", own);
    }
    help_smaller_blocks(r, limit);
    return true;
}

static bool exceeds_kernel_threads(const struct rejection *r)
{
    uint64_t threads = threads_of(r->launch);
    int limit = r->launch->max_threads;
    if (limit <= 0 || threads <= (uint64_t)limit)
        return false;
    bool registers = registers_set_limit(r);
    bool bounds = !registers && r->launch->registers > 0 && r->device->max_registers > 0;
    finding_title(r->finding, "%s was launched with %" PRIu64 " threads per block; %s %d",
                  r->kernel, threads,
                  registers ? "its registers allow"
                  : bounds  ? "its launch bounds allow"
                            : "the kernel allows",
                  limit);
    state_limit(r, registers ? "registers" : "kernel threads", threads, (uint64_t)limit);
    help_smaller_blocks(r, limit);
    if (registers)
        note_registers(r);
    finding_help(r->finding, "or declare the kernel with __launch_bounds__(%" PRIu64 ")%s", threads,
                 registers ? ", which makes the compiler use fewer registers" : "");
    return true;
}

/* Its user chooses the input, and not the grid. */
static bool is_frameworks_kernel(const struct rejection *r)
{
    static const char *const namespaces[] = {"at::native::", "pytorch_flash::", "at_cuda_detail::"};
    return HAS_ANY_PART(r->kernel, namespaces);
}

static bool has_bad_size(const struct rejection *r, const char *part, const uint32_t sizes[AXES],
                         const int32_t limits[AXES])
{
    for (int axis = 0; axis < AXES; axis++) {
        uint32_t size = sizes[axis];
        if (size && (limits[axis] <= 0 || size <= (uint32_t)limits[axis]))
            continue;
        const char *name = arena_printf(r->finding->arena, "%s.%c", part, "xyz"[axis]);
        state_limit(r, name, size, size ? (uint64_t)limits[axis] : 1);
        if (!size) {
            finding_title(r->finding, "%s was launched with %s = 0; it must be at least 1",
                          r->kernel, name);
            finding_help(r->finding, "skip the launch when there is no work, and round up when "
                                     "dividing the work into blocks");
            return true;
        }
        finding_title(r->finding, "%s was launched with %s = %u; the GPU allows %d", r->kernel,
                      name, size, limits[axis]);
        if (size > INT32_MAX)
            finding_help(r->finding, "as an int that is %d: check how the size is computed",
                         (int32_t)size);
        else if (is_frameworks_kernel(r))
            finding_help(r->finding, "split the input along its dimension of %u, often the batch",
                         size);
        else if (axis && limits[0] > 0 && size <= (uint32_t)limits[0])
            finding_help(r->finding, "put the long dimension in %s.x, which can be up to %d", part,
                         limits[0]);
        else
            finding_help(r->finding, "make the %s smaller, and loop in the kernel", part);
        return true;
    }
    return false;
}

static bool exceeds_shared_memory(const struct rejection *r)
{
    const struct event_error_launch *launch = r->launch;
    int64_t most = (int64_t)r->device->max_shared_opt_in - launch->static_shared;
    /* A kernel that could be asked about has a thread limit, and its 0 bytes are then real. */
    int64_t now = launch->max_threads > 0 ? launch->max_dynamic_shared : most;
    if (now < 0 || (!now && launch->max_threads <= 0) || launch->shared <= now)
        return false;
    bool can_opt_in = launch->shared <= most;
    int64_t limit = can_opt_in ? now : MAX(now, most);
    finding_title(r->finding, "%s was launched with %u bytes of dynamic shared memory; %s %" PRId64,
                  r->kernel, launch->shared, limit == most ? "the GPU allows" : "its limit is",
                  limit);
    state_limit(r, "shared memory", launch->shared, (uint64_t)limit);
    if (launch->static_shared)
        finding_note(r->finding, "the kernel also has %d bytes of static shared memory",
                     launch->static_shared);
    if (can_opt_in)
        finding_help(r->finding,
                     "this GPU allows up to %" PRId64
                     "; before the launch, call cudaFuncSetAttribute"
                     "(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, %u)",
                     most, launch->shared);
    else
        finding_help(r->finding, "use less shared memory per block, for example smaller tiles");
    return true;
}

static bool exceeds_a_limit(const struct rejection *r)
{
    const struct event_error_launch *l = r->launch;
    const struct event_device *d = r->device;
    return exceeds_device_threads(r) ||
           has_bad_size(r, "block", (uint32_t[]){l->block_x, l->block_y, l->block_z},
                        (int32_t[]){d->max_block_x, d->max_block_y, d->max_block_z}) ||
           has_bad_size(r, "grid", (uint32_t[]){l->grid_x, l->grid_y, l->grid_z},
                        (int32_t[]){d->max_grid_x, d->max_grid_y, d->max_grid_z}) ||
           exceeds_kernel_threads(r) || exceeds_shared_memory(r);
}

static void quote_driver(const struct rejection *r, const struct error *error)
{
    struct finding *finding = r->finding;
    finding_title(finding, "the launch of %s was rejected with %s", r->kernel,
                  finding_keep(finding, format_result(finding->code)));
    finding_identify(finding, "%d", finding->code);
    finding_note_driver_log(finding, error);
    if (finding->code == ERROR_COOPERATIVE_LAUNCH_TOO_LARGE)
        finding_help(finding, "all blocks of a cooperative launch must run at once: launch at most "
                              "cudaOccupancyMaxActiveBlocksPerMultiprocessor times the SM count");
    else if (finding->code == ERROR_INVALID_CLUSTER_SIZE)
        finding_help(finding, "make each grid dimension a multiple of the cluster's, and keep the "
                              "cluster within cudaOccupancyMaxPotentialClusterSize");
    else
        finding_help(finding, "check the launch's attributes, and that its arguments match the "
                              "kernel's parameters in number and size");
}

/* The oldest launch functions set the shape in other calls, so it is recorded as all zeros. */
static bool has_shape(const struct event_error_launch *launch)
{
    return launch && (launch->grid_x | launch->grid_y | launch->grid_z | launch->block_x |
                      launch->block_y | launch->block_z);
}

static void add_rejection(struct report *report, struct error *error)
{
    static const struct event_device unknown_device;
    struct finding *finding = report_add_for_error(report, FINDING_LAUNCH_REJECTED, error);
    const char *symbol = finding->first_seen.symbol;
    const struct event_device *device = process_device(error->process, error->event->device);
    struct rejection rejection = {finding, finding->kernel ? finding->kernel : "a kernel",
                                  error->launch, device ? device : &unknown_device};
    finding->first_seen.subject = arena_printf(
        report->arena, "%s%s returned %d", finding->first_seen.call,
        has_shape(error->launch) ? finding_keep(finding, FORMAT_GEOMETRY(error->launch)) : "",
        finding->code);
    finding_identify(finding, "%s", symbol ? symbol : "");
    finding_identify_site(finding, finding->first_seen.stack, symbol);
    if (!has_shape(error->launch) || !exceeds_a_limit(&rejection))
        quote_driver(&rejection, error);
    bool carried_on = !finding_may_have_failed_command(finding);
    if (error_was_retried(error, true) || (carried_on && error_is_tolerated(error))) {
        finding->severity = SEVERITY_WARNING;
        finding_note(finding, "a later launch probably took its place");
    } else if (carried_on) {
        finding_note(finding, "the kernel did not run, and the program carried on");
        finding_help(finding,
                     "check each launch's result; after <<<...>>>, call cudaGetLastError()");
    }
}

void rule_launch_rejected(struct report *report, const struct process *process)
{
    FOR_EACH (struct error, error, process->errors) {
        int code = error->event->code;
        if (!error->claimed && call_launches(error->event->call) &&
            (code == ERROR_INVALID_VALUE || code == ERROR_LAUNCH_OUT_OF_RESOURCES ||
             code == ERROR_COOPERATIVE_LAUNCH_TOO_LARGE || code == ERROR_INVALID_CLUSTER_SIZE))
            add_rejection(report, error);
    }
}
