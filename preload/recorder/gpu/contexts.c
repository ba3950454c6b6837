/* Follows contexts, and registers a row of the progress page with each. */
#include <stdlib.h>

#include "preload/recorder/faults/sticky_error.h"
#include "preload/recorder/gpu/gpu.h"
#include "preload/recorder/graphs/graphs.h"
#include "preload/recorder/resources/resources.h"

/* Later ones are written only if they are alive at a failure, and their records are reused. */
#define CONTEXTS_DESCRIBED 256
#define ENDED_KEPT 64

static PER_PROCESS struct {
    pthread_mutex_t lock;
    struct context *first;  /* live ones; readers need no lock */
    struct context *newest; /* of all, so that none looks leaked */
    uint32_t count;
    uint32_t rows_in_use;
    struct context *ended[ENDED_KEPT];
    uint32_t ended_count;
    struct context *spare;
    size_t stack_limit;
} contexts;

struct context *contexts_first(void)
{
    return LOAD(contexts.first);
}

struct context *context_by_handle(CUcontext handle)
{
    struct context *context = contexts_first();
    while (context && (context->handle != handle || LOAD(context->ended)))
        context = LOAD(context->next);
    return context;
}

static struct context *find_primary(CUdevice device)
{
    struct context *context = contexts_first();
    while (context && (!context->primary || context->device != device))
        context = LOAD(context->next);
    return context;
}

struct context *context_current(void)
{
    CUcontext handle = NULL;
    CUdevice device;
    if (DRIVER(cuCtxGetCurrent, &handle) != CUDA_SUCCESS || !handle)
        return NULL;
    struct context *context = context_by_handle(handle);
    /* A green context is a part of its device's primary one. */
    if (!context && DRIVER(cuCtxGetDevice, &device) == CUDA_SUCCESS)
        context = find_primary(device);
    return context;
}

static bool shares_device(const struct context *context)
{
    for (const struct context *other = contexts_first(); other; other = LOAD(other->next))
        if (other != context && other->device == context->device)
            return true;
    return false;
}

static bool has_streams(const struct context *context)
{
    const struct stream *stream;
    for (uint32_t i = 0; (stream = stream_in_slot(i)); i++)
        if (LOAD(stream->context) == context)
            return true;
    return false;
}

/* With the lock held. */
static void keep_ended(struct context *context)
{
    struct context **place = &contexts.ended[contexts.ended_count++ % ENDED_KEPT], *old = *place;
    *place = context;
    if (old && old->id > CONTEXTS_DESCRIBED && !old->abandoned && !has_streams(old)) {
        STORE(old->next, contexts.spare);
        contexts.spare = old;
    }
}

static void context_end(struct context *context, struct record *record)
{
    release_note_unfinished(context, record);
    if (!LOAD(context->failure) && shares_device(context) && queues_unfinished(context))
        STORE(context->abandoned, true);
    if (__atomic_exchange_n(&context->ended, true, __ATOMIC_SEQ_CST))
        return;
    flags_context_ending(context);
    if (!context->abandoned)
        queues_discard(context);
    streams_context_ended(context);
    buffers_context_ended(record, context);
    kernels_forget_functions();

    pthread_mutex_lock(&contexts.lock);
    struct context **from = &contexts.first;
    while (*from != context)
        from = &(*from)->next;
    STORE(*from, context->next);
    if (context->row >= 0 && !context->abandoned)
        contexts.rows_in_use &= ~(1U << context->row);
    keep_ended(context);
    pthread_mutex_unlock(&contexts.lock);
    if (LOAD(context->described))
        EMIT(context_end, .id = context->id);
}

/* The context is current, and none of its work has been seen, so this has nothing to wait for. */
static CUresult register_marks(struct context *context)
{
    if (context->row < 0)
        return CUDA_ERROR_OUT_OF_MEMORY;
    /* Otherwise this would count as an illegal call against another thread's capture. */
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    DRIVER(cuThreadExchangeStreamCaptureMode, &mode);
    void *row = page->marks[context->row];
    CUdeviceptr address = 0;
    CUresult result =
        DRIVER(cuMemHostRegister_v2, row, sizeof page->marks[0], CU_MEMHOSTREGISTER_DEVICEMAP);
    if (result == CUDA_SUCCESS)
        result = DRIVER(cuMemHostGetDevicePointer_v2, &address, row, 0);
    if (result == CUDA_SUCCESS)
        graph_marks_register(context);
    DRIVER(cuThreadExchangeStreamCaptureMode, &mode);
    STORE(context->marks, address);
    return result;
}

static struct context *place_for(const struct context *facts)
{
    struct context *context = contexts.spare, *older = context ? context->older : contexts.newest;
    if (context)
        contexts.spare = context->next;
    else if ((context = malloc(sizeof *context)))
        contexts.newest = context;
    else
        return NULL;
    *context = *facts;
    context->older = older;
    return context;
}

/* Returns another thread's record of the same context, if that came first. */
static struct context *publish(const struct context *facts, bool *is_new)
{
    pthread_mutex_lock(&contexts.lock);
    struct context *context = context_by_handle(facts->handle);
    *is_new = !context && (context = place_for(facts));
    if (*is_new) {
        context->id = ++contexts.count;
        int row = __builtin_ctz(~contexts.rows_in_use);
        context->row = row < PAGE_CONTEXTS ? row : -1;
        if (context->row >= 0)
            contexts.rows_in_use |= 1U << row;
        context->next = contexts.first;
        STORE(contexts.first, context);
    }
    pthread_mutex_unlock(&contexts.lock);
    return context;
}

static void describe(struct context *context)
{
    if (LOAD(context->facts.id) &&
        !__atomic_exchange_n(&context->described, true, __ATOMIC_SEQ_CST))
        emit_context(&context->facts);
}

void contexts_describe_late(void)
{
    for (struct context *context = contexts_first(); context; context = LOAD(context->next))
        describe(context);
}

static struct context *adopt(CUcontext handle, unsigned long long driver_id, struct record *record)
{
    if (DRIVER(cuCtxPushCurrent_v2, handle) != CUDA_SUCCESS)
        return NULL;
    struct context facts = {
        .handle = handle,
        .driver_id = driver_id,
        /* One that was not seen being made is the runtime's, which has a private way in. */
        .primary =
            record->api->role != ROLE_CTX_CREATE || record->entry == API_cuDevicePrimaryCtxRetain,
    };
    DRIVER(cuCtxGetDevice, &facts.device);
    bool is_new;
    struct context *context = publish(&facts, &is_new);
    CUresult error = is_new && preload->settings.marks ? register_marks(context) : CUDA_SUCCESS;
    DRIVER(cuCtxPopCurrent_v2, &handle);
    if (!context)
        preload->report_gap("a context went unrecorded", "out of memory");
    if (!is_new)
        return context;
    devices_describe();
    context->facts.device = context->device;
    context->facts.marks_error = error;
    context->facts.marks = !preload->settings.marks ? MARKS_OFF
                           : error                  ? MARKS_UNAVAILABLE
                                                    : MARKS_ON;
    context->facts.stack = record_stack(record);
    STORE(context->facts.id, context->id);
    if (context->id <= CONTEXTS_DESCRIBED)
        describe(context);
    exit_check_install();
    idle_fault_note_context(context);
    return context;
}

struct context *context_for(CUcontext handle, struct record *record)
{
    unsigned long long driver_id = 0;
    DRIVER(cuCtxGetId, handle, &driver_id);
    struct context *context = context_by_handle(handle);
    if (context && context->driver_id == driver_id)
        return context;
    if (context)
        context_end(context, record); /* it was reset unseen, and the handle reused */
    return adopt(handle, driver_id, record);
}

void context_lose_marks(struct context *context, CUresult error)
{
    if (!__atomic_exchange_n(&context->marks, 0, __ATOMIC_SEQ_CST))
        return;
    context->facts.marks = MARKS_UNAVAILABLE;
    context->facts.marks_error = error;
    if (LOAD(context->described))
        EMIT(context, .id = context->id, .device = context->device, .marks = MARKS_UNAVAILABLE,
             .marks_error = error);
}

uint64_t contexts_stack_limit(void)
{
    return LOAD(contexts.stack_limit);
}

void context_ask_stack_limit(void)
{
    size_t limit;
    if (DRIVER(cuCtxGetLimit, &limit, CU_LIMIT_STACK_SIZE) == CUDA_SUCCESS)
        STORE(contexts.stack_limit, limit);
}

void context_limit_set(struct record *record)
{
    if (record->result == CUDA_SUCCESS && (CUlimit)record->args[0] == CU_LIMIT_STACK_SIZE)
        STORE(contexts.stack_limit, record->args[1]);
}

void context_created(struct record *record)
{
    record->value = record_output(record, 0);
    struct context *context = record->value ? context_for((CUcontext)record->value, record) : NULL;
    if (context)
        ADD(context->retains, 1);
}

void context_releasing(struct record *record)
{
    struct context *context = record->api->role == ROLE_CTX_DESTROY
                                  ? context_by_handle((CUcontext)record->args[0])
                                  : find_primary((CUdevice)record->args[0]);
    record->context = context;
    if (!context || (record->api->role == ROLE_CTX_RELEASE && ADD(context->retains, -1) > 0))
        return;
    release_check(context, record);
    failure_lock();
    STORE(context->closing, true);
    failure_unlock();
    flags_sample(record);
    flags_context_ending(context);
}

void context_released(struct record *record)
{
    unsigned flags;
    if (!record->context)
        return;
    int active = record->result != CUDA_SUCCESS;
    if (!active && record->api->role == ROLE_CTX_RELEASE)
        DRIVER(cuDevicePrimaryCtxGetState, record->context->device, &flags, &active);
    if (active) {
        record->context->outlasted_check = false;
        STORE(record->context->closing, false);
    } else {
        context_end(record->context, record);
    }
}
