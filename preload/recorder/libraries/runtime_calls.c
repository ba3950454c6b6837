/* Records what the CUPTI tracer sees: failing runtime calls, ranges and kernel times. */
#include <errno.h>
#include <string.h>

#include "preload/recorder/faults/sticky_error.h"
#include "preload/recorder/libraries/cupti.h"
#include "preload/recorder/map.h"
#include "preload/recorder/stacks/unwind.h"

#define STRAY_LOGS_MAX 16
#define FRAMES_TO_RUNTIME 16
#define SYMBOL_SIZE 1024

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

static void runtime_entered(const struct runtime_function *function)
{
    if (!LOAD(tracing.attached))
        return;
    struct visit visit;
    struct thread *thread = visit_init(&visit);
    if (thread && !visit.was_busy) {
        thread->runtime = (struct runtime_call){.call = function->name};
        if (thread->log_size)
            stray_log_emit(thread);
    }
    visit_deinit(&visit);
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

/* CUPTI lays the arguments out as a struct. */
static void read_arguments(const struct runtime_return *returned, struct event_runtime_error *event)
{
    enum { WORD = 8, SIZES = 24 };
    enum runtime_shape shape = returned->function->shape;
    uint64_t params = (uint64_t)returned->params, config;
    if (shape == SHAPE_DEVICE_FIRST || shape == SHAPE_DEVICE_SECOND)
        event->has_device = safe_read(params + (shape == SHAPE_DEVICE_SECOND ? WORD : 0),
                                      &event->device, sizeof event->device) == sizeof event->device;
    else if (shape == SHAPE_LAUNCH)
        read_geometry(params + WORD, params + WORD + SIZES + WORD, event);
    else if (shape == SHAPE_LAUNCH_CONFIG && safe_read(params, &config, WORD) == WORD)
        read_geometry(config, config + SIZES, event);
}

static void read_symbol(const struct runtime_return *returned, char symbol[SYMBOL_SIZE])
{
    bool launches = returned->function->shape >= SHAPE_LAUNCH && returned->symbol;
    symbol[launches ? safe_read((uint64_t)returned->symbol, symbol, SYMBOL_SIZE - 1) : 0] = 0;
}

static void record_failure(struct thread *thread, const struct runtime_return *returned,
                           struct record *record)
{
    char range[RANGE_TEXT_SIZE];
    struct event_runtime_error event = {
        .call = returned->function->name,
        .code = returned->result,
        .cause = thread->runtime.last_error,
        .kernel = record->name,
        .log = thread->log_size ? thread->log : "",
        .after_snapshot = LOAD(page->header.failed),
        .exiting = threads_exiting(),
    };
    read_arguments(returned, &event);
    record->caller = caller_of_cupti();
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

static void record_return(struct thread *thread, const struct runtime_return *returned)
{
    uint64_t stack_place = 0;
    char symbol[SYMBOL_SIZE];
    read_symbol(returned, symbol);
    struct record record = {.args = &stack_place,
                            .entry = FIRST_RUNTIME_ENTRY + returned->function->id,
                            .result = returned->result,
                            .name = symbol};
    if (returned->result)
        record_failure(thread, returned, &record);
    else
        errors_note_success(&record);
}

static void runtime_returned(const struct runtime_return *returned)
{
    if (!LOAD(tracing.attached))
        return;
    struct visit visit;
    struct thread *thread = visit_init(&visit);
    if (thread && !visit.was_busy) {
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
