/* Kernel launches: the limits they must keep and the arguments they carry. */
#include "tests/fakes/cuda/driver.h"

#include <stdlib.h>
#include <string.h>

#define MAX_CLUSTER_BLOCKS 8
#define PROCESSOR_THREADS 2048
#define PROCESSOR_BLOCKS 32

static uint64_t block_threads(const CUDA_KERNEL_NODE_PARAMS *p)
{
    return (uint64_t)p->blockDimX * p->blockDimY * p->blockDimZ;
}

static CUresult check_shape(const CUDA_KERNEL_NODE_PARAMS *p, CUfunction function)
{
    if (!p->gridDimX || !p->gridDimY || !p->gridDimZ || p->gridDimX > INT32_MAX ||
        p->gridDimY > 65535 || p->gridDimZ > 65535)
        return FAIL(CUDA_ERROR_INVALID_VALUE, "Grid size (%u,%u,%u) is out of range", p->gridDimX,
                    p->gridDimY, p->gridDimZ);
    uint64_t threads = block_threads(p);
    if (!threads || threads > (uint64_t)function->code->max_threads || p->blockDimZ > 64)
        return FAIL(CUDA_ERROR_INVALID_VALUE,
                    "Block size (%u,%u,%u) is out of range: the kernel takes %d threads",
                    p->blockDimX, p->blockDimY, p->blockDimZ, function->code->max_threads);
    if (p->sharedMemBytes > (unsigned)function->max_dynamic_shared)
        return FAIL(CUDA_ERROR_INVALID_VALUE,
                    "Dynamic shared memory of %u bytes exceeds the limit of %d", p->sharedMemBytes,
                    function->max_dynamic_shared);
    return CUDA_SUCCESS;
}

static CUresult pack_arguments(const CUDA_KERNEL_NODE_PARAMS *p, const struct ptx_kernel *code,
                               void **packed)
{
    REQUIRE(!(p->kernelParams && p->extra));
    const void *buffer = NULL;
    size_t size = 0;
    for (void **extra = p->extra; extra && extra[0] != CU_LAUNCH_PARAM_END; extra += 2) {
        REQUIRE(extra[1] && (extra[0] == CU_LAUNCH_PARAM_BUFFER_POINTER ||
                             extra[0] == CU_LAUNCH_PARAM_BUFFER_SIZE));
        if (extra[0] == CU_LAUNCH_PARAM_BUFFER_POINTER)
            buffer = extra[1];
        else
            size = *(size_t *)extra[1];
    }
    REQUIRE(p->kernelParams || (buffer && size) || code->param_count == 0);
    if (size > code->param_bytes)
        return FAIL(CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES,
                    "The kernel takes %zu bytes of arguments, not %zu", code->param_bytes, size);
    char *bytes = *packed = zeroed(code->param_bytes);
    if (buffer)
        memcpy(bytes, buffer, size);
    for (size_t i = 0; p->kernelParams && i < code->param_count; i++)
        memcpy(bytes + code->params[i].offset, p->kernelParams[i], code->params[i].size);
    return CUDA_SUCCESS;
}

CUresult op_init_kernel(struct op *op, const CUDA_KERNEL_NODE_PARAMS *params, CUcontext context)
{
    REQUIRE(params);
    CUfunction function;
    TRY(function_resolve(params->func ? params->func : (CUfunction)params->kern, context,
                         &function));
    TRY(check_shape(params, function));
    if (function->code->opaque)
        return FAIL(CUDA_ERROR_NOT_SUPPORTED, "The fake driver runs only uncompressed PTX");
    *op = (struct op){.kind = OP_KERNEL, .size = function->code->param_bytes, .kernel = *params};
    op->kernel.func = function;
    op->kernel.kern = (CUkernel)function->kernel;
    op->kernel.ctx = context;
    op->kernel.kernelParams = op->kernel.extra = NULL;
    return pack_arguments(params, function->code, &op->data);
}

static CUresult check_resident(const CUDA_KERNEL_NODE_PARAMS *p, CUdevice device)
{
    uint64_t each = block_threads(p) ? PROCESSOR_THREADS / block_threads(p) : PROCESSOR_BLOCKS;
    uint64_t limit =
        (each < PROCESSOR_BLOCKS ? each : PROCESSOR_BLOCKS) * devices[device].processors;
    return (uint64_t)p->gridDimX * p->gridDimY * p->gridDimZ > limit
               ? CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE
               : CUDA_SUCCESS;
}

static CUresult check_attribute(const CUDA_KERNEL_NODE_PARAMS *p,
                                const CUlaunchAttribute *attribute, CUdevice device)
{
    if (attribute->id == CU_LAUNCH_ATTRIBUTE_COOPERATIVE && attribute->value.cooperative)
        return check_resident(p, device);
    if (attribute->id != CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION)
        return CUDA_SUCCESS;
    unsigned x = attribute->value.clusterDim.x, y = attribute->value.clusterDim.y,
             z = attribute->value.clusterDim.z;
    if (devices[device].sm < 90 || !x || !y || !z || x * y * z > MAX_CLUSTER_BLOCKS ||
        p->gridDimX % x || p->gridDimY % y || p->gridDimZ % z)
        return CUDA_ERROR_INVALID_CLUSTER_SIZE;
    return CUDA_SUCCESS;
}

static CUresult launch(const CUlaunchConfig *config, CUfunction function, void **arguments,
                       void **extra)
{
    REQUIRE(config && (config->attrs || !config->numAttrs));
    CUstream stream = config->hStream;
    TRY(stream_resolve(&stream));
    CUcontext context = stream->object.context;
    CUDA_KERNEL_NODE_PARAMS params = {function,
                                      config->gridDimX,
                                      config->gridDimY,
                                      config->gridDimZ,
                                      config->blockDimX,
                                      config->blockDimY,
                                      config->blockDimZ,
                                      config->sharedMemBytes,
                                      arguments,
                                      extra,
                                      NULL,
                                      NULL};
    for (unsigned i = 0; i < config->numAttrs; i++)
        TRY(check_attribute(&params, &config->attrs[i], context->device));
    struct op op;
    TRY(op_init_kernel(&op, &params, context));
    op.alone = !stream->capture;
    for (unsigned i = 0; i < config->numAttrs; i++)
        op.overlaps |=
            config->attrs[i].id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION &&
            config->attrs[i].value.programmaticStreamSerializationAllowed;
    TRY(stream_submit(stream, op));
    const char *blocking = getenv("CUDA_LAUNCH_BLOCKING");
    return blocking && *blocking == '1' && !stream->capture ? stream_drain(stream) : CUDA_SUCCESS;
}

STREAM_API(cuLaunchKernel, CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
           unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared, CUstream stream,
           void **arguments, void **extra)
{
    ENTER(NEEDS_INIT);
    CUlaunchConfig config = {grid_x,  grid_y, grid_z, block_x, block_y,
                             block_z, shared, stream, NULL,    0};
    return launch(&config, function, arguments, extra);
}

STREAM_API_SINCE(11060, cuLaunchKernelEx, _ptsz, const CUlaunchConfig *config, CUfunction function,
                 void **arguments, void **extra)
{
    ENTER(NEEDS_INIT);
    return launch(config, function, arguments, extra);
}

STREAM_API(cuLaunchCooperativeKernel, CUfunction function, unsigned grid_x, unsigned grid_y,
           unsigned grid_z, unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared,
           CUstream stream, void **arguments)
{
    ENTER(NEEDS_INIT);
    CUlaunchAttribute together = {.id = CU_LAUNCH_ATTRIBUTE_COOPERATIVE, .value.cooperative = 1};
    CUlaunchConfig config = {grid_x,  grid_y, grid_z, block_x,   block_y,
                             block_z, shared, stream, &together, 1};
    return launch(&config, function, arguments, NULL);
}
