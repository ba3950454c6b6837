/*
 * Hooks the shared CUDA runtime, which refuses some calls without asking the driver. The hooks only
 * look at results and make no call of their own, so the program's last error stays as it is.
 */
#include "format/cuda_api.h"
#include "preload/libraries/hook_errors.h"

#define INSUFFICIENT_DRIVER 35
#define LAST_ERROR_CODE 10000

struct dim3 {
    unsigned x, y, z;
};

/* The compiler must not leave the rest of the register out: a new function may return a pointer. */
typedef uint64_t any_result;

static bool is_worth_recording(int result)
{
    /* With no usable driver there is nothing to record, and the loader's log tells why. */
    if (result == INSUFFICIENT_DRIVER || result == CUDA_ERROR_STUB_LIBRARY)
        return recorder_loaded() && this_thread.thread;
    /* The driver's own error is in the trace, but may be one of the runtime's routine probes. */
    if (result == last_driver_error && result != CUDA_ERROR_INVALID_DEVICE)
        return false;
    return result > 0 && result <= LAST_ERROR_CODE && result != CUDA_ERROR_NOT_READY &&
           result != CUDA_ERROR_DEINITIALIZED;
}

static __attribute__((cold, noinline)) void record(struct hooked_call *call, const void *params,
                                                   int result)
{
    if (result && !is_worth_recording(result))
        return;
    struct hooked_function *function = call->function;
    struct runtime_result told = {
        .symbol = function->symbol,
        .result = result,
        .params = params,
        .driver_failed = last_driver_error != 0,
        .caller = call->caller,
        .frame = (uint64_t *)call,
        .awaits_retry = __atomic_load_n(&function->has_failed, __ATOMIC_RELAXED),
    };
    hook_runtime_returned(&told);
    __atomic_store_n(&function->has_failed, told.awaits_retry, __ATOMIC_RELAXED);
}

/* A success matters only as the retry of a failure. */
static bool may_matter(const struct hooked_call *call, int result)
{
    return __builtin_expect(
        result || __atomic_load_n(&call->function->has_failed, __ATOMIC_RELAXED), 0);
}

static any_result any_call(ANY_PARAMETERS)
{
    struct hooked_call call = HOOKED_CALL;
    last_driver_error = 0;
    any_result result = ORIGINAL(call, any_call)(ANY_ARGUMENTS);
    if (may_matter(&call, (int)result))
        record(&call, (const uint64_t[RUNTIME_WORDS]){a0, a1, a2, a3, a4, a5, a6}, (int)result);
    return result;
}

static int launch(const void *kernel, struct dim3 grid, struct dim3 block, void **arguments,
                  size_t shared, void *stream)
{
    struct hooked_call call = HOOKED_CALL;
    last_driver_error = 0;
    int result = ORIGINAL(call, launch)(kernel, grid, block, arguments, shared, stream);
    if (may_matter(&call, result)) {
        struct {
            const void *kernel;
            struct dim3 grid, block;
            void **arguments;
            size_t shared;
        } params = {kernel, grid, block, arguments, shared};
        record(&call, &params, result);
    }
    return result;
}

/* clang-format off */
HOOK_LIBRARY("libcudart",
    /* These repeat an earlier call's result, or return something else than a result. */
    LEAVE_ALONE("cudaGetLastError"),
    LEAVE_ALONE("cudaPeekAtLastError"),
    LEAVE_ALONE("cudaGetError*"),
    LEAVE_ALONE("cudaCreateChannelDesc"),
    LEAVE_ALONE("cudaGetExportTable"),
    HOOK("cudaLaunchKernel", launch),
    HOOK("cudaLaunchKernel_ptsz", launch),
    HOOK("cudaLaunchCooperativeKernel", launch),
    HOOK("cudaLaunchCooperativeKernel_ptsz", launch),
    HOOK("__cudaLaunchKernel", launch),
    HOOK("__cudaLaunchKernel_ptsz", launch),
    HOOK("cuda*", any_call));
/* clang-format on */
