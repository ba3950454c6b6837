/*
 * Hooks the NVML calls that programs depend on: start-up, finding GPUs, and memory. The hundreds of
 * others ask about features, and "not supported" is one of their answers.
 */
#include "preload/libraries/hook_errors.h"

#define INSUFFICIENT_SIZE 7 /* how a program learns the length of a list */
#define VALUE_NOT_AVAILABLE UINT64_MAX

enum step { STEP_INIT, STEP_DEVICE, STEP_MEMORY, STEP_PROCESSES };

static int note(struct hooked_call *call, enum step step, int result)
{
    if (result)
        hook_failed(call, step, (struct event_tool_error){.tool = LIBRARY_NVML, .code = result});
    else
        hook_succeeded(LIBRARY_NVML, step);
    return result;
}

static int init(struct hooked_call *call)
{
    return note(call, STEP_INIT, hook_forward(call));
}

static int device(struct hooked_call *call)
{
    return note(call, STEP_DEVICE, hook_forward(call));
}

static int memory(struct hooked_call *call)
{
    return note(call, STEP_MEMORY, hook_forward(call));
}

static int processes(struct hooked_call *call)
{
    /* The entries' size differs between drivers, so only the first is read. */
    const struct {
        unsigned pid;
        uint64_t memory;
    } *first = (const void *)call->args[2];
    const unsigned *count = (const unsigned *)call->args[1];
    int result = hook_forward(call);
    if (result == INSUFFICIENT_SIZE || (!result && !(count && *count && first)))
        return result;
    if (result || first->memory != VALUE_NOT_AVAILABLE)
        return note(call, STEP_PROCESSES, result);
    hook_failed(call, STEP_PROCESSES, (struct event_tool_error){.tool = LIBRARY_NVML});
    return result;
}

static const struct hook hooks[] = {
    {"nvmlInit*", init},
    {"nvmlDeviceGetCount*", device},
    {"nvmlDeviceGetHandleBy*", device},
    {"nvmlDeviceGetMemoryInfo*", memory},
    {"nvmlDeviceGetComputeRunningProcesses*", processes},
    {0},
};

const struct hooked_library hooked_nvml = {.soname = "libnvidia-ml", .hooks = hooks};
