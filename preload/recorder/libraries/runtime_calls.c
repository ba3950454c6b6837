/* Records failing runtime calls, as hooks or CUPTI see them, and ranges and kernel times. */
#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "preload/recorder/faults/sticky_error.h"
#include "preload/recorder/libraries/cupti.h"
#include "preload/recorder/libraries/library_errors.h"
#include "preload/recorder/map.h"
#include "preload/recorder/resources/handles.h"
#include "preload/recorder/resources/resources.h"
#include "preload/recorder/stacks/unwind.h"

#define STRAY_LOGS_MAX 16
#define FRAMES_TO_RUNTIME 16
#define SYMBOL_SIZE 1024
#define WORD sizeof(uint64_t)
#define SIZES (6 * sizeof(uint32_t)) /* a grid and a block */

static PER_PROCESS uint32_t stray_logs;

void stray_log_emit(struct thread *thread)
{
    if (LOAD(stray_logs) < STRAY_LOGS_MAX && ADD(stray_logs, 1) <= STRAY_LOGS_MAX)
        EMIT(stray_log, .log = thread->log);
    thread->log_size = 0;
}

/* While this is held, the thread's driver calls are only forwarded. */
struct visit {
    struct thread_link *link;
    bool was_busy;
    int saved_errno;
};

static struct thread *visit_init(struct visit *visit)
{
    struct thread_link *link = preload->link();
    *visit = (struct visit){link, link->busy, errno};
    link->busy = true;
    return link->thread || visit->was_busy ? link->thread : thread_attach(link);
}

static void visit_deinit(const struct visit *visit)
{
    visit->link->busy = visit->was_busy;
    errno = visit->saved_errno;
}

/* The stack is wanted from the frame that called CUPTI. */
static void *caller_of_cupti(void)
{
    void *frames[FRAMES_TO_RUNTIME];
    for (int i = stack_addresses(frames, FRAMES_TO_RUNTIME) - 1; i > 0; i--)
        if (is_in_cupti(frames[i - 1]))
            return frames[i];
    return NULL;
}

struct stale_call {
    struct record record;
    const char *call;
    uint64_t stream;
};

static void note_stale_call(void *data)
{
    struct stale_call *stale = data;
    handles_note_use(&stale->record, stale->call, stale->stream);
}

static void runtime_entered(const struct runtime_function *function, const void *params)
{
    if (!LOAD(tracing.attached))
        return;
    struct visit visit;
    struct thread *thread = visit_init(&visit);
    if (thread && !visit.was_busy) {
        thread->runtime = (struct runtime_call){.call = function->name};
        if (thread->log_size)
            stray_log_emit(thread);
        uint64_t stream = runtime_destroyed_stream(function->name, params);
        if (stream) {
            struct stale_call stale = {
                {.args = &stream, .caller = caller_of_cupti(), .entry = ENTRY_COUNT},
                function->name,
                stream};
            preload->with_stack(note_stale_call, &stale);
            thread->runtime.stale_use = stale.record.stale_use;
        }
    }
    visit_deinit(&visit);
}

void runtime_hook_entered(struct runtime_result *told)
{
    struct runtime_function function;
    runtime_function_name(&function, told->symbol);
    uint64_t stream = runtime_destroyed_stream(function.name, told->params);
    struct record record = {.args = told->frame, .caller = told->caller, .entry = ENTRY_COUNT};
    told->stale_use = stream ? handles_note_use(&record, function.name, stream) : 0;
}

static void read_geometry(uint64_t sizes_at, uint64_t shared_at, struct event_runtime_error *event)
{
    uint32_t sizes[6];
    uint64_t shared;
    if (safe_read(sizes_at, sizes, sizeof sizes) != sizeof sizes ||
        safe_read(shared_at, &shared, sizeof shared) != sizeof shared)
        return;
    event->has_geometry = true;
    event->grid_x = sizes[0], event->grid_y = sizes[1], event->grid_z = sizes[2];
    event->block_x = sizes[3], event->block_y = sizes[4], event->block_z = sizes[5];
    event->shared = shared > UINT32_MAX ? UINT32_MAX : (uint32_t)shared;
}

/* Where a kind of runtime function keeps the arguments that explain its failure. */
static const struct shape {
    const char *name;
    uint8_t device; /* the position of that argument, counted from 1 */
    uint8_t words;  /* how many arguments to keep */
    enum { NO_LAUNCH, LAUNCH_PLAIN, LAUNCH_BY_CONFIG } launch;
} shapes[] = {
    {"cudaSetDevice", .device = 1},
    {"cudaInitDevice", .device = 1},
    {"cudaDeviceEnablePeerAccess", .device = 1},
    {"cudaGetDeviceProperties", .device = 2},
    {"cudaDeviceGetDefaultMemPool", .device = 2},
    {"cudaDeviceGetAttribute", .device = 3},
    {"cudaDeviceGetPCIBusId", .device = 3},
    {"cudaMemcpy", .words = 4},
    {"cudaMemcpyAsync", .words = 4},
    {"cudaMemcpyToSymbol", .words = 5},
    {"cudaMemcpyToSymbolAsync", .words = 5},
    {"cudaMemcpyFromSymbol", .words = 5},
    {"cudaMemcpyFromSymbolAsync", .words = 5},
    {"cudaMemcpy2D", .words = RUNTIME_WORDS},
    {"cudaMemcpy2DAsync", .words = RUNTIME_WORDS},
    {"cudaLaunchKernel", .launch = LAUNCH_PLAIN},
    {"cudaLaunchCooperativeKernel", .launch = LAUNCH_PLAIN},
    {"cudaLaunchKernelExC", .launch = LAUNCH_BY_CONFIG},
};

/* One return of a runtime function, whether a hook or CUPTI told of it. */
struct outcome {
    const char *call;
    const struct shape *shape;
    uint64_t params; /* its arguments, laid out as a struct */
    bool from_cupti; /* `params` may then be invalid, and two ints share a word there */
    uint32_t cause;
    struct record record;
    char symbol[SYMBOL_SIZE], address[24];
};

static const struct shape *shape_of(const char *call)
{
    static const struct shape other;
    for (size_t i = 0; i < COUNT_OF(shapes); i++)
        if (strcmp(call, shapes[i].name) == 0)
            return &shapes[i];
    return &other;
}

static uint64_t read_word(uint64_t address)
{
    uint64_t word;
    return safe_read(address, &word, WORD) == WORD ? word : 0;
}

/* The host function or the driver's handle that a launch was given, or 0. */
static uint64_t function_of(const struct outcome *outcome)
{
    if (outcome->shape->launch == NO_LAUNCH)
        return 0;
    uint64_t address = outcome->params + (outcome->shape->launch == LAUNCH_PLAIN ? 0 : WORD);
    return outcome->from_cupti ? read_word(address) : *(const uint64_t *)address;
}

/* Only the third argument can follow an int. */
static size_t device_offset(const struct outcome *outcome)
{
    size_t position = outcome->shape->device - 1U;
    return position * WORD - (outcome->from_cupti && position == 2 ? sizeof(int) : 0);
}

static void read_arguments(const struct outcome *outcome, struct event_runtime_error *event,
                           uint64_t words[RUNTIME_WORDS])
{
    const struct shape *shape = outcome->shape;
    uint64_t params = outcome->params;
    if (shape->device) {
        event->has_device = safe_read(params + device_offset(outcome), &event->device,
                                      sizeof event->device) == sizeof event->device;
    } else if (shape->launch == LAUNCH_PLAIN) {
        read_geometry(params + WORD, params + WORD + SIZES + WORD, event);
    } else if (shape->launch == LAUNCH_BY_CONFIG) {
        uint64_t config = read_word(params);
        read_geometry(config, config + SIZES, event);
    } else if (shape->words) {
        /* The last is the kind of copy, an int. */
        size_t size = shape->words * WORD - sizeof(int);
        event->args =
            (struct words){words, safe_read(params, words, size) == size ? shape->words : 0};
    }
}

static void record_failure(struct thread *thread, struct outcome *outcome)
{
    char range[RANGE_TEXT_SIZE];
    uint64_t words[RUNTIME_WORDS] = {0};
    struct record *record = &outcome->record;
    struct event_runtime_error event = {
        .call = outcome->call,
        .code = record->result,
        .cause = outcome->cause,
        .kernel = outcome->symbol,
        .function = function_of(outcome),
        .log = thread->log_size ? thread->log : "",
        .after_snapshot = LOAD(page->header.failed),
        .exiting = threads_exiting(),
        .launches = LOAD(page->header.launches),
    };
    read_arguments(outcome, &event, words);
    event.stack = record->caller ? record_stack(record) : 0;
    record->image = (uint32_t)hash_mix(hash_mix(1, event.cause), (uint64_t)event.device);
    event.id = error_count_if_new(record);
    if (event.id) {
        event.range = range_describe(range_current(), range);
        emit_runtime_error(&event);
    }
    EMIT(runtime_call, .call = event.call, .result = event.code, .stack = event.stack);
    thread->log_size = 0;
}

static void record_outcome(void *data)
{
    struct outcome *outcome = data;
    /* A launch is retried by one of the same kernel, whether or not that has a name here. */
    uint64_t function = *outcome->symbol ? 0 : function_of(outcome);
    const struct kernel *kernel =
        function && kernel_is_known(function) ? kernel_for(function) : NULL;
    if (kernel)
        snprintf(outcome->symbol, sizeof outcome->symbol, "%s", kernel->name);
    snprintf(outcome->address, sizeof outcome->address, "%" PRIx64, function);
    outcome->record.name = function && !kernel ? outcome->address : outcome->symbol;
    if (outcome->record.result)
        record_failure(thread_current(), outcome);
    else
        errors_note_success(&outcome->record);
}

static void record_return(struct thread *thread, const struct runtime_return *returned)
{
    uint64_t frame = 0;
    struct outcome outcome = {
        .call = returned->function->name,
        .shape = shape_of(returned->function->name),
        .params = (uint64_t)returned->params,
        .from_cupti = true,
        .cause = thread->runtime.last_error,
        .record = {.args = &frame,
                   .caller = returned->result ? caller_of_cupti() : NULL,
                   .entry = FIRST_RUNTIME_ENTRY + returned->function->id,
                   .result = returned->result},
    };
    if (outcome.shape->launch != NO_LAUNCH && returned->symbol)
        safe_read((uint64_t)returned->symbol, outcome.symbol, SYMBOL_SIZE - 1);
    preload->with_stack(record_outcome, &outcome);
}

/* The functions that hooks have told of are numbered as they come. 0 if there is no room. */
static unsigned hooked_entry(const char *call)
{
    static PER_PROCESS uint64_t names[RUNTIME_FUNCTIONS];
    uint64_t name = hash_text(0, call) | 1;
    for (unsigned i = 0; i < RUNTIME_FUNCTIONS; i++) {
        uint64_t there = 0;
        if (__atomic_compare_exchange_n(&names[i], &there, name, false, __ATOMIC_SEQ_CST,
                                        __ATOMIC_SEQ_CST) ||
            there == name)
            return FIRST_RUNTIME_ENTRY + RUNTIME_FUNCTIONS + i;
    }
    report_full_table("functions of the CUDA runtime");
    return 0;
}

void runtime_hook_returned(struct runtime_result *told)
{
    if (told->stale_use)
        EMIT(stale_result, .use = told->stale_use, .code = told->result);
    if (!told->is_outcome || (LOAD(tracing.attached) && tracing.tracer->follows(told->symbol)))
        return;
    struct runtime_function function;
    runtime_function_name(&function, told->symbol);
    struct thread *thread = thread_current();
    struct outcome outcome = {
        .call = function.name,
        .shape = shape_of(function.name),
        .params = (uint64_t)told->params,
        .cause = told->driver_failed ? thread->runtime.last_error : 0,
        .record = {.args = told->frame,
                   .caller = told->caller,
                   .entry = hooked_entry(function.name),
                   .result = told->result},
    };
    if (!outcome.record.entry)
        return;
    record_outcome(&outcome);
    /* An error that the driver gave is retried there. */
    bool is_own = !told->driver_failed || told->result == CUDA_ERROR_INVALID_DEVICE;
    told->awaits_retry = (is_own || told->awaits_retry) && errors_await_retry(outcome.record.entry);
}

static void runtime_returned(const struct runtime_return *returned)
{
    if (!LOAD(tracing.attached))
        return;
    struct visit visit;
    struct thread *thread = visit_init(&visit);
    if (thread && !visit.was_busy) {
        if (thread->runtime.stale_use)
            EMIT(stale_result, .use = thread->runtime.stale_use, .code = returned->result);
        if (returned->result || errors_await_retry(FIRST_RUNTIME_ENTRY + returned->function->id))
            record_return(thread, returned);
        thread->runtime = (struct runtime_call){0};
    }
    visit_deinit(&visit);
}

static void range_passed(const struct event_range *event)
{
    if (!LOAD(tracing.tracer))
        return;
    struct visit visit;
    if (visit_init(&visit) && !visit.was_busy)
        emit_range(event);
    visit_deinit(&visit);
}

/* On CUPTI's own thread, or on one of the program's that is inside the recorder or the driver. */
static void kernel_ran(const struct event_kernel_time *event)
{
    if (!LOAD(tracing.tracer))
        return;
    struct visit visit;
    if (visit_init(&visit) || thread_attach(visit.link))
        emit_kernel_time(event);
    visit_deinit(&visit);
}

const struct cupti_tracer_host cupti_tracer_host = {runtime_entered, runtime_returned, range_passed,
                                                    kernel_ran};
