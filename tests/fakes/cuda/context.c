/* Primary and created contexts, each thread's stack of them, and their sticky errors. */
#include "tests/fakes/cuda/driver.h"

#include <stdlib.h>

#define STACK_DEPTH 32
#define DEFAULT_NOTICE_MS 50

static _Thread_local CUcontext stack[STACK_DEPTH];
static _Thread_local int depth;
static CUcontext contexts;

CUcontext context_current(void)
{
    return depth ? stack[depth - 1] : NULL;
}

CUresult context_usable(CUcontext context)
{
    if (!context)
        return CUDA_ERROR_INVALID_CONTEXT;
    return context->active ? CUDA_SUCCESS : CUDA_ERROR_CONTEXT_IS_DESTROYED;
}

CUresult context_health(CUcontext context)
{
    if (!context->fault || now_ns() < context->fault_known_at)
        return CUDA_SUCCESS;
    return FAIL(context->fault, "Sticky error detected");
}

void context_fault(CUcontext origin, CUresult code, bool known)
{
    const char *text = getenv("FAKE_CUDA_NOTICE_MS");
    uint64_t delay = (text ? strtoull(text, NULL, 10) : DEFAULT_NOTICE_MS) * 1000000;
    for (CUcontext context = contexts; context; context = context->next) {
        if (context->device != origin->device || !context->active)
            continue;
        if (!context->fault) {
            context->fault = code;
            context->fault_known_at = now_ns() + delay;
        }
        if (known)
            context->fault_known_at = 0;
    }
    engine_notify();
}

/* A GPU gives the process no new context while it holds a faulted one. */
static CUresult device_health(CUdevice device)
{
    for (CUcontext context = contexts; context; context = context->next)
        if (context->device == device && context->active && context->fault)
            return context->fault;
    return CUDA_SUCCESS;
}

CUresult context_drain(CUcontext context)
{
    return point_wait(context_end(context));
}

static CUcontext context_create(CUdevice device)
{
    CUcontext context = object_create(CONTEXT, sizeof *context, NULL);
    context->device = device;
    context->root = context;
    context->next = contexts;
    return contexts = context;
}

static void context_init(CUcontext context, unsigned flags)
{
    static unsigned long long last_id;
    context->id = ++last_id;
    context->flags = flags;
    context->active = true;
    context->fault = CUDA_SUCCESS;
    context->legacy = stream_create(context, CU_STREAM_DEFAULT);
    counters_show_legacy(context);
    context->join = queue_create(context, false);
    debugger_create(context);
}

static void context_deinit(CUcontext context)
{
    if (!context || !context->active)
        return;
    context_drain(context);
    context->active = false;
    captures_drop(context);
    queues_drop(context);
    allocations_destroy_owned(context);
    objects_destroy_owned(context);
}

static CUresult push(CUcontext context)
{
    if (!IS(context, CONTEXT))
        return CUDA_ERROR_INVALID_CONTEXT;
    if (depth == STACK_DEPTH)
        return CUDA_ERROR_OUT_OF_MEMORY;
    stack[depth++] = context;
    return CUDA_SUCCESS;
}

static CUresult retain(CUdevice ordinal, CUcontext *context)
{
    REQUIRE(context);
    TRY(device_check(ordinal));
    struct device *device = &devices[ordinal];
    if (!device->primary)
        device->primary = context_create(ordinal);
    if (!device->primary->active) {
        TRY(device_health(ordinal));
        context_init(device->primary, device->primary_flags);
    }
    device->retained++;
    *context = device->primary;
    return CUDA_SUCCESS;
}

static void release(CUdevice device)
{
    if (--devices[device].retained == 0)
        context_deinit(devices[device].primary);
}

CUresult context_create_green(CUdevice device, CUcontext *green)
{
    CUcontext primary;
    TRY(device_check(device));
    TRY(device_health(device));
    TRY(retain(device, &primary));
    *green = context_create(device);
    (*green)->root = primary;
    context_init(*green, 0);
    return CUDA_SUCCESS;
}

void context_destroy_green(CUcontext green)
{
    context_deinit(green);
    object_destroy(green);
    release(green->device);
}

API(cuDevicePrimaryCtxRetain, CUcontext *context, CUdevice device)
{
    ENTER(NEEDS_INIT);
    return retain(device, context);
}

API_SINCE(11000, cuDevicePrimaryCtxRelease_v2, CUdevice device)
{
    ENTER(NEEDS_INIT);
    TRY(device_check(device));
    if (devices[device].retained == 0)
        return CUDA_ERROR_INVALID_CONTEXT;
    release(device);
    return CUDA_SUCCESS;
}

API_SINCE(11000, cuDevicePrimaryCtxReset_v2, CUdevice device)
{
    ENTER(NEEDS_INIT);
    TRY(device_check(device));
    for (CUcontext other = contexts; other; other = other->next)
        if (other->active && other->root != other && other->device == device)
            return FAIL(CUDA_ERROR_NOT_PERMITTED, "A green context still uses the primary context");
    context_deinit(devices[device].primary);
    return CUDA_SUCCESS;
}

API_SINCE(11000, cuDevicePrimaryCtxSetFlags_v2, CUdevice device, unsigned flags)
{
    ENTER(NEEDS_INIT);
    TRY(device_check(device));
    devices[device].primary_flags = flags;
    return CUDA_SUCCESS;
}

API(cuDevicePrimaryCtxGetState, CUdevice device, unsigned *flags, int *active)
{
    ENTER(NEEDS_INIT);
    REQUIRE(flags && active);
    TRY(device_check(device));
    *flags = devices[device].primary_flags;
    *active = devices[device].primary && devices[device].primary->active;
    return CUDA_SUCCESS;
}

API_SINCE(12050, cuCtxCreate_v4, CUcontext *context, CUctxCreateParams *params, unsigned flags,
          CUdevice device)
{
    ENTER(NEEDS_INIT);
    (void)params;
    REQUIRE(context);
    TRY(device_check(device));
    TRY(device_health(device));
    *context = context_create(device);
    context_init(*context, flags);
    return push(*context);
}

API_SINCE(4000, cuCtxDestroy_v2, CUcontext context)
{
    ENTER(NEEDS_INIT);
    REQUIRE(context);
    if (!IS(context, CONTEXT) || context == devices[context->device].primary)
        return CUDA_ERROR_INVALID_CONTEXT;
    context_deinit(context);
    object_destroy(context);
    if (context_current() == context)
        depth--;
    return CUDA_SUCCESS;
}

API_SINCE(4000, cuCtxPushCurrent_v2, CUcontext context)
{
    ENTER(NEEDS_INIT);
    REQUIRE(context);
    return push(context);
}

API_SINCE(4000, cuCtxPopCurrent_v2, CUcontext *context)
{
    ENTER(NEEDS_INIT);
    if (!depth)
        return CUDA_ERROR_INVALID_CONTEXT;
    if (context)
        *context = context_current();
    depth--;
    return CUDA_SUCCESS;
}

API(cuCtxSetCurrent, CUcontext context)
{
    ENTER(NEEDS_INIT);
    if (context && !IS(context, CONTEXT))
        return CUDA_ERROR_INVALID_CONTEXT;
    if (depth)
        depth--;
    return context ? push(context) : CUDA_SUCCESS;
}

API(cuCtxGetCurrent, CUcontext *context)
{
    ENTER(NEEDS_INIT);
    REQUIRE(context);
    *context = context_current();
    return CUDA_SUCCESS;
}

static CUresult given_or_current(CUcontext *context)
{
    if (!*context)
        *context = context_current();
    return context_usable(*context);
}

static CUresult get_device(CUdevice *device, CUcontext context)
{
    REQUIRE(device);
    TRY(given_or_current(&context));
    *device = context->device;
    return CUDA_SUCCESS;
}

API(cuCtxGetDevice, CUdevice *device)
{
    ENTER(NEEDS_INIT);
    return get_device(device, NULL);
}

API_SINCE(13000, cuCtxGetDevice_v2, CUdevice *device, CUcontext context)
{
    ENTER(NEEDS_INIT);
    return get_device(device, context);
}

API_SINCE(12000, cuCtxGetId, CUcontext context, unsigned long long *id)
{
    ENTER(NEEDS_INIT);
    REQUIRE(id);
    TRY(given_or_current(&context));
    *id = context->id;
    return CUDA_SUCCESS;
}

API(cuCtxGetFlags, unsigned *flags)
{
    ENTER(NEEDS_CONTEXT);
    REQUIRE(flags);
    *flags = context_current()->flags;
    return CUDA_SUCCESS;
}

API(cuCtxGetApiVersion, CUcontext context, unsigned *version)
{
    ENTER(NEEDS_INIT);
    REQUIRE(version);
    TRY(given_or_current(&context));
    *version = 3020;
    return CUDA_SUCCESS;
}

static CUresult synchronize(CUcontext context)
{
    TRY(given_or_current(&context));
    TRY(capture_check_context(context));
    return context_drain(context);
}

API(cuCtxSynchronize, void)
{
    ENTER(NEEDS_INIT);
    return synchronize(NULL);
}

API_SINCE(13000, cuCtxSynchronize_v2, CUcontext context)
{
    ENTER(NEEDS_INIT);
    return synchronize(context);
}
