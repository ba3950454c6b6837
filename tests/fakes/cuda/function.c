/* Names, parameters and attributes, of a module's functions and of a library's kernels. */
#include "tests/fakes/cuda/driver.h"

#define REGISTERS_PER_THREAD 32

static CUresult get_name(const char **name, void *handle, enum kind kind)
{
    REQUIRE(name);
    HANDLE(handle, kind);
    *name = ((CUfunction)handle)->function->code->name;
    return CUDA_SUCCESS;
}

static CUresult get_param(void *handle, enum kind kind, size_t index, size_t *offset, size_t *size)
{
    HANDLE(handle, kind);
    const struct ptx_kernel *code = ((CUfunction)handle)->function->code;
    REQUIRE(offset);
    if (index >= code->param_count)
        return FAIL(CUDA_ERROR_INVALID_VALUE, "The kernel has no parameter %zu", index);
    *offset = code->params[index].offset;
    if (size)
        *size = code->params[index].size;
    return CUDA_SUCCESS;
}

static CUresult get_attribute(int *value, CUfunction_attribute attribute, void *handle,
                              enum kind kind, CUdevice device)
{
    HANDLE(handle, kind);
    REQUIRE(value && attribute < CU_FUNC_ATTRIBUTE_MAX);
    TRY(device_check(device));
    CUfunction function = ((CUfunction)handle)->function;
    const int values[CU_FUNC_ATTRIBUTE_MAX] = {
        [CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK] = function->code->max_threads,
        [CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES] = (int)function->code->shared_bytes,
        [CU_FUNC_ATTRIBUTE_NUM_REGS] = REGISTERS_PER_THREAD,
        [CU_FUNC_ATTRIBUTE_PTX_VERSION] = devices[device].sm,
        [CU_FUNC_ATTRIBUTE_BINARY_VERSION] = devices[device].sm,
        [CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES] = function->max_dynamic_shared,
    };
    *value = values[attribute];
    return CUDA_SUCCESS;
}

static CUresult set_attribute(int value, CUfunction_attribute attribute, void *handle,
                              enum kind kind, CUdevice device)
{
    HANDLE(handle, kind);
    TRY(device_check(device));
    REQUIRE(attribute >= CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES &&
            attribute < CU_FUNC_ATTRIBUTE_MAX);
    CUfunction function = ((CUfunction)handle)->function;
    if (attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES) {
        REQUIRE(value >= 0 &&
                value <= devices[device].max_shared - (int)function->code->shared_bytes);
        function->max_dynamic_shared = value;
    }
    return CUDA_SUCCESS;
}

API_SINCE(12030, cuFuncGetName, const char **name, CUfunction function)
{
    ENTER(SEES_FAULT);
    return get_name(name, function, FUNCTION);
}

API_SINCE(12030, cuKernelGetName, const char **name, CUkernel kernel)
{
    ENTER(SEES_FAULT);
    return get_name(name, kernel, KERNEL);
}

/* A real driver for an earlier release does not have this function. */
API_SINCE(13020, cuFuncGetParamCount, CUfunction function, size_t *count)
{
    int version = 0;
    if (cuDriverGetVersion(&version) || version < 13020)
        return CUDA_ERROR_NOT_SUPPORTED;
    ENTER(SEES_FAULT);
    HANDLE(function, FUNCTION);
    *count = function->function->code->param_count;
    return CUDA_SUCCESS;
}

API_SINCE(12040, cuFuncGetParamInfo, CUfunction function, size_t index, size_t *offset,
          size_t *size)
{
    ENTER(SEES_FAULT);
    return get_param(function, FUNCTION, index, offset, size);
}

API_SINCE(12040, cuKernelGetParamInfo, CUkernel kernel, size_t index, size_t *offset, size_t *size)
{
    ENTER(SEES_FAULT);
    return get_param(kernel, KERNEL, index, offset, size);
}

API(cuFuncGetAttribute, int *value, CUfunction_attribute attribute, CUfunction function)
{
    ENTER(NEEDS_HEALTH);
    return get_attribute(value, attribute, function, FUNCTION, context_current()->device);
}

API_SINCE(12000, cuKernelGetAttribute, int *value, CUfunction_attribute attribute, CUkernel kernel,
          CUdevice device)
{
    ENTER(SEES_FAULT);
    return get_attribute(value, attribute, kernel, KERNEL, device);
}

API(cuFuncSetAttribute, CUfunction function, CUfunction_attribute attribute, int value)
{
    ENTER(NEEDS_HEALTH);
    return set_attribute(value, attribute, function, FUNCTION, context_current()->device);
}

API_SINCE(12000, cuKernelSetAttribute, CUfunction_attribute attribute, int value, CUkernel kernel,
          CUdevice device)
{
    ENTER(SEES_FAULT);
    return set_attribute(value, attribute, kernel, KERNEL, device);
}
