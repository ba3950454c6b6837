/*
 * Hooks the CUDA runtime, which refuses some calls without asking the driver. The hooks only
 * look at results and make no call of their own, so the program's last error stays as it is.
 */
#include "format/cuda_api.h"
#include "preload/libraries/hook_errors.h"

#define INSUFFICIENT_DRIVER 35
#define LAST_ERROR_CODE 10000

struct dim3 {
    unsigned x, y, z;
};

struct launch_config {
    struct dim3 grid, block;
    size_t shared;
    void *stream;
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

static struct runtime_result describe(struct hooked_call *call, const void *params)
{
    return (struct runtime_result){
        .symbol = call->function->symbol,
        .params = params,
        .caller = call->caller,
        .frame = (uint64_t *)call,
        .awaits_retry = __atomic_load_n(&call->function->has_failed, __ATOMIC_RELAXED),
    };
}

/* Returns the id of the event, if the call does have a destroyed stream. */
static __attribute__((cold, noinline)) uint32_t check_stream(struct hooked_call *call,
                                                             const void *params)
{
    struct runtime_result told = describe(call, params);
    hook_runtime_entered(&told);
    return told.stale_use;
}

static __attribute__((cold, noinline)) void record(struct hooked_call *call, const void *params,
                                                   int result, uint32_t stale_use)
{
    struct runtime_result told = describe(call, params);
    told.result = result;
    told.stale_use = stale_use;
    told.driver_failed = last_driver_error != 0;
    told.is_outcome = result ? is_worth_recording(result) : told.awaits_retry;
    if (!told.is_outcome && !stale_use)
        return;
    hook_runtime_returned(&told);
    __atomic_store_n(&call->function->has_failed, told.awaits_retry, __ATOMIC_RELAXED);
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
        record(&call, (const uint64_t[RUNTIME_WORDS]){a0, a1, a2, a3, a4, a5, a6}, (int)result, 0);
    return result;
}

/* The recorder knows which word is the stream. Those that are no argument hold anything. */
static int stream_call(ANY_PARAMETERS)
{
    struct hooked_call call = HOOKED_CALL;
    const uint64_t words[] = {a0, a1, a2, a3, a4, a5, a6, a7};
    bool in_doubt = false;
    for (size_t i = 0; i < sizeof words / sizeof *words; i++)
        in_doubt |= may_be_destroyed(&preload, words[i]);
    uint32_t stale_use = in_doubt ? check_stream(&call, words) : 0;
    last_driver_error = 0;
    int result = ORIGINAL(call, stream_call)(ANY_ARGUMENTS);
    if (stale_use || may_matter(&call, result))
        record(&call, words, result, stale_use);
    return result;
}

static int launch(const void *kernel, struct dim3 grid, struct dim3 block, void **arguments,
                  size_t shared, void *stream)
{
    struct hooked_call call = HOOKED_CALL;
    struct {
        const void *kernel;
        struct dim3 grid, block;
        void **arguments;
        size_t shared;
        void *stream;
    } params = {kernel, grid, block, arguments, shared, stream};
    uint32_t stale_use =
        may_be_destroyed(&preload, (uint64_t)stream) ? check_stream(&call, &params) : 0;
    last_driver_error = 0;
    int result = ORIGINAL(call, launch)(kernel, grid, block, arguments, shared, stream);
    if (stale_use || may_matter(&call, result))
        record(&call, &params, result, stale_use);
    return result;
}

static int launch_by_config(const struct launch_config *config, const void *kernel,
                            void **arguments)
{
    struct hooked_call call = HOOKED_CALL;
    const void *params[] = {config, kernel, arguments};
    bool in_doubt = config && may_be_destroyed(&preload, (uint64_t)config->stream);
    uint32_t stale_use = in_doubt ? check_stream(&call, params) : 0;
    last_driver_error = 0;
    int result = ORIGINAL(call, launch_by_config)(config, kernel, arguments);
    if (stale_use || may_matter(&call, result))
        record(&call, params, result, stale_use);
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
    /* Frameworks call this fifteen times for each launch, and it fails only as the driver does. */
    LEAVE_ALONE("cudaGetDevice"),
    HOOK("cudaLaunchKernel", launch),
    HOOK("cudaLaunchKernel_ptsz", launch),
    HOOK("cudaLaunchCooperativeKernel", launch),
    HOOK("cudaLaunchCooperativeKernel_ptsz", launch),
    HOOK("__cudaLaunchKernel", launch),
    HOOK("__cudaLaunchKernel_ptsz", launch),
    HOOK("cudaLaunchKernelExC*", launch_by_config),
    HOOK("cudaLaunchHostFunc*", stream_call),
    HOOK("cudaStream*", stream_call),
    HOOK("cudaEventRecord*", stream_call),
    HOOK("cudaGraphLaunch*", stream_call),
    HOOK("cudaGraphUpload*", stream_call),
    HOOK("cudaFreeAsync*", stream_call),
    HOOK("cudaMalloc*", stream_call),
    HOOK("cudaMemset*", stream_call),
    HOOK("cudaMemcpy*", stream_call),
    HOOK("cuda*", any_call));
/* clang-format on */
