/* Green contexts: contexts with their own id and streams, inside the primary one. */
#include "tests/fakes/cuda/driver.h"

static CUdevResource processors(unsigned count)
{
    return (CUdevResource){.type = CU_DEV_RESOURCE_TYPE_SM, .sm.smCount = count};
}

API_SINCE(12040, cuDeviceGetDevResource, CUdevice device, CUdevResource *resource,
          CUdevResourceType type)
{
    ENTER(NEEDS_INIT);
    REQUIRE(resource && type == CU_DEV_RESOURCE_TYPE_SM);
    TRY(device_check(device));
    *resource = processors(devices[device].processors);
    return CUDA_SUCCESS;
}

API_SINCE(12040, cuDevSmResourceSplitByCount, CUdevResource *groups, unsigned *count,
          const CUdevResource *whole, CUdevResource *rest, unsigned flags, unsigned each)
{
    ENTER(NEEDS_INIT);
    (void)flags;
    REQUIRE(count && whole && each);
    unsigned total = whole->sm.smCount;
    if (!groups || *count > total / each)
        *count = total / each;
    for (unsigned i = 0; groups && i < *count; i++)
        groups[i] = processors(each);
    if (rest)
        *rest = processors(total - *count * each);
    return CUDA_SUCCESS;
}

API_SINCE(12040, cuDevResourceGenerateDesc, CUdevResourceDesc *description,
          CUdevResource *resources, unsigned count)
{
    ENTER(NEEDS_INIT);
    REQUIRE(description && resources && count);
    /* Nothing reads it: the fake does not divide its processors. */
    *description = (CUdevResourceDesc)resources;
    return CUDA_SUCCESS;
}

API_SINCE(12040, cuGreenCtxCreate, CUgreenCtx *green, CUdevResourceDesc description,
          CUdevice device, unsigned flags)
{
    ENTER(NEEDS_INIT);
    REQUIRE(green && description && flags == CU_GREEN_CTX_DEFAULT_STREAM);
    return context_create_green(device, (CUcontext *)green);
}

static bool is_green(CUgreenCtx green)
{
    return IS(green, CONTEXT) && ((CUcontext)green)->root != (CUcontext)green;
}

API_SINCE(12040, cuGreenCtxDestroy, CUgreenCtx green)
{
    ENTER(NEEDS_INIT);
    REQUIRE(is_green(green));
    context_destroy_green((CUcontext)green);
    return CUDA_SUCCESS;
}

API_SINCE(12040, cuCtxFromGreenCtx, CUcontext *context, CUgreenCtx green)
{
    ENTER(NEEDS_INIT);
    REQUIRE(context && is_green(green));
    *context = (CUcontext)green;
    return CUDA_SUCCESS;
}

API_SINCE(12050, cuGreenCtxStreamCreate, CUstream *stream, CUgreenCtx green, unsigned flags,
          int priority)
{
    ENTER(NEEDS_INIT);
    REQUIRE(stream && is_green(green) && flags == CU_STREAM_NON_BLOCKING);
    TRY(context_health((CUcontext)green));
    *stream = stream_create((CUcontext)green, flags);
    (*stream)->priority = priority;
    return CUDA_SUCCESS;
}
