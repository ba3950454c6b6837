/*
 * Hooks the NVML calls that programs depend on: start-up, finding GPUs, and memory. The hundreds of
 * others ask about features, and "not supported" is one of their answers.
 */
#include "preload/libraries/hook_errors.h"

#define INSUFFICIENT_SIZE 7 /* how a program learns the length of a list */
#define VALUE_NOT_AVAILABLE UINT64_MAX

enum step { STEP_INIT, STEP_DEVICE, STEP_MEMORY, STEP_PROCESSES };

/* The entries' size differs between drivers, so only the first is read. */
struct process_info {
    unsigned pid;
    uint64_t memory;
};

static int note(struct hooked_call *call, enum step step, int result)
{
    if (result)
        hook_failed(call, step, (struct event_tool_error){.tool = LIBRARY_NVML, .code = result});
    else
        hook_succeeded(LIBRARY_NVML, step);
    return result;
}

static int init(ANY_PARAMETERS)
{
    struct hooked_call call = HOOKED_CALL;
    return note(&call, STEP_INIT, ORIGINAL(call, init)(ANY_ARGUMENTS));
}

static int find_device(ANY_PARAMETERS)
{
    struct hooked_call call = HOOKED_CALL;
    return note(&call, STEP_DEVICE, ORIGINAL(call, find_device)(ANY_ARGUMENTS));
}

static int get_memory(void *device, void *memory)
{
    struct hooked_call call = HOOKED_CALL;
    return note(&call, STEP_MEMORY, ORIGINAL(call, get_memory)(device, memory));
}

static int get_processes(void *device, unsigned *count, struct process_info *first)
{
    struct hooked_call call = HOOKED_CALL;
    int result = ORIGINAL(call, get_processes)(device, count, first);
    if (result == INSUFFICIENT_SIZE || (!result && !(count && *count && first)))
        return result;
    if (result || first->memory != VALUE_NOT_AVAILABLE)
        return note(&call, STEP_PROCESSES, result);
    hook_failed(&call, STEP_PROCESSES, (struct event_tool_error){.tool = LIBRARY_NVML});
    return result;
}

/* clang-format off */
HOOK_LIBRARY("libnvidia-ml",
    HOOK("nvmlInit*", init),
    HOOK("nvmlDeviceGetCount*", find_device),
    HOOK("nvmlDeviceGetHandleBy*", find_device),
    HOOK("nvmlDeviceGetMemoryInfo*", get_memory),
    HOOK("nvmlDeviceGetComputeRunningProcesses*", get_processes));
/* clang-format on */
