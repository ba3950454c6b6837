/* Writes down who held the memory when the driver, or PyTorch's allocator, had none to give. */
#include <stdlib.h>

#include "preload/recorder/faults/sticky_error.h"
#include "preload/recorder/gpu/gpu.h"
#include "preload/recorder/libraries/cupti.h"
#include "preload/recorder/memory/memory.h"
#include "preload/recorder/resources/resources.h"
#include "preload/recorder/test_runners/current_test.h"
#include "preload/tensor_recorder_interface.h"

/* A program that runs out and recovers for days must not fill the state channel. */
#define PROMPT_USAGES 16
#define TORCH_ALLOCATOR_ENTRY (FIRST_RUNTIME_ENTRY - 1)

/* Each is indexed by `by_torch`, as the allocator's retries are many and say less. */
static PER_PROCESS struct {
    uint64_t count[2];
    struct event_memory_usage unwritten[2];
    uint64_t changes; /* at the last of them */
    uint32_t error;
    /* Each GPU's last failure in the driver, and the state of things then. */
    struct refusal {
        uint32_t error, thread;
        uint64_t tensors_made;
    } refusals[MEMORY_DEVICES];
} shortages;

static struct event_memory_usage measure(int device, uint32_t error, uint64_t asked)
{
    size_t available = 0, total = 0;
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    DRIVER(cuThreadExchangeStreamCaptureMode, &mode);
    if (device >= 0)
        DRIVER(cuMemGetInfo_v2, &available, &total);
    DRIVER(cuThreadExchangeStreamCaptureMode, &mode);
    return (struct event_memory_usage){.error = error,
                                       .device = device,
                                       .asked = asked,
                                       .free = available,
                                       .total = total,
                                       .held = device >= 0 ? buffers_held(device) : 0};
}

static void describe_first(const struct event_memory_usage *usage)
{
    EMIT(error_memory, .error = usage->error, .asked = usage->asked, .free = usage->free,
         .total = usage->total, .held = usage->held);
}

static void replace(struct event_memory_usage *kept, struct event_memory_usage usage)
{
    free((void *)kept->rows.data);
    *kept = usage;
}

static void describe(struct event_memory_usage *kept, bool is_last)
{
    if (!kept->error)
        return;
    usage_describe_samples(kept->device, is_last);
    emit_memory_usage(kept);
    replace(kept, (struct event_memory_usage){0});
}

static void note_usage(struct event_memory_usage usage)
{
    memory_lock();
    uint64_t reserved = tensor_log_apply(usage.device);
    usage.reserved = usage.by_torch ? usage.reserved : reserved;
    usage_read(&usage);
    replace(&shortages.unwritten[usage.by_torch], usage);
    shortages.changes = usage_count(usage.device).changes;
    shortages.error = usage.error;
    if (++shortages.count[usage.by_torch] <= PROMPT_USAGES)
        describe(&shortages.unwritten[usage.by_torch], false);
    memory_unlock();
}

/* False if the last usage that was noted still holds. */
static bool note_refusal(int device, uint32_t error)
{
    memory_lock();
    tensor_log_apply(device);
    shortages.refusals[device % MEMORY_DEVICES] =
        (struct refusal){error, thread_current()->id, usage_count(device).tensors_made};
    bool is_news = error != shortages.error || usage_count(device).changes != shortages.changes;
    memory_unlock();
    return is_news;
}

/* The driver's error in the request that the allocator is failing, or 0. */
static uint32_t take_refusal(int device)
{
    memory_lock();
    tensor_log_apply(device);
    struct refusal *last = &shortages.refusals[device % MEMORY_DEVICES];
    bool is_its = last->thread == thread_current()->id &&
                  last->tensors_made == usage_count(device).tensors_made;
    uint32_t error = is_its ? last->error : 0;
    last->error = 0;
    memory_unlock();
    return error;
}

void shortage_in_driver(const struct record *record, uint32_t error, bool is_new)
{
    int device = record->context ? record->context->device : -1;
    if (!(device >= 0 && note_refusal(device, error)) && !is_new)
        return;
    uint64_t asked = api_role_allocates(record->api->role) ? buffer_size_asked(record) : 0;
    struct event_memory_usage usage = measure(device, error, asked);
    if (is_new)
        describe_first(&usage);
    if (device >= 0)
        note_usage(usage);
}

/* The allocator has a limit of its own, at which it fails without asking the driver. */
static void add_error(struct block_report *report, struct event_memory_usage *usage)
{
    struct record record = {.args = (uint64_t *)report,
                            .caller = report->caller,
                            .entry = TORCH_ALLOCATOR_ENTRY,
                            .result = CUDA_ERROR_OUT_OF_MEMORY};
    const struct context *context = context_current();
    bool is_new;
    record_stack(&record);
    tests_note_error(&record);
    usage->error = error_count(&record, &is_new);
    if (!usage->error || !is_new)
        return;
    EMIT(error, .id = usage->error, .call = TORCH_ALLOCATOR_CALL, .code = record.result,
         .stack = record.stack, .context = context ? context->id : 0, .device = usage->device,
         .after_snapshot = LOAD(page->header.failed), .launches = LOAD(page->header.launches),
         .exiting = threads_exiting());
    describe_first(usage);
}

void shortage_in_torch(void *block_report)
{
    struct block_report *report = block_report;
    if (!process_is_this_one() || !(thread_current() || thread_attach(preload->link())))
        return;
    uint32_t error = take_refusal((int)report->device);
    struct event_memory_usage usage = measure((int)report->device, error, (uint64_t)report->size);
    usage.by_torch = true;
    usage.reserved = report->reserved;
    if (!error)
        add_error(report, &usage);
    if (usage.error)
        note_usage(usage);
}

void shortage_describe_last(void)
{
    memory_lock();
    describe(&shortages.unwritten[false], true);
    describe(&shortages.unwritten[true], true);
    memory_unlock();
}
