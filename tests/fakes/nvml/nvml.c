/* Enough of NVML to ask for the memory of a GPU and of its one process. */
#include <stdint.h>
#include <stdlib.h>
#include <unistd.h>

#define API(name, ...)                                                                             \
    __attribute__((visibility("default"))) int name(__VA_ARGS__);                                  \
    int name(__VA_ARGS__)

enum { SUCCESS, UNINITIALIZED, INVALID_ARGUMENT, INSUFFICIENT_SIZE = 7 };

struct process {
    unsigned pid;
    uint64_t memory;
    unsigned gpu_instance, compute_instance;
};

static int started;

static int planned(const char *variable)
{
    const char *result = getenv(variable);
    return result ? (int)strtol(result, NULL, 10) : SUCCESS;
}

API(nvmlInit_v2, void)
{
    int result = planned("FAKE_NVML_INIT");
    started |= result == SUCCESS;
    return result;
}

API(nvmlDeviceGetHandleByIndex_v2, unsigned index, void **device)
{
    *device = &started;
    return !started ? UNINITIALIZED : index ? INVALID_ARGUMENT : SUCCESS;
}

API(nvmlDeviceGetMemoryInfo, void *device, uint64_t total_free_used[3])
{
    total_free_used[0] = total_free_used[1] = (uint64_t)80 << 30;
    total_free_used[2] = 0;
    return device == &started ? planned("FAKE_NVML_MEMORY") : INVALID_ARGUMENT;
}

API(nvmlDeviceGetComputeRunningProcesses_v3, void *device, unsigned *count, struct process *list)
{
    int result = device == &started ? planned("FAKE_NVML_PROCESSES") : INVALID_ARGUMENT;
    if (result != SUCCESS)
        return result;
    unsigned room = *count;
    *count = 1;
    if (!room)
        return INSUFFICIENT_SIZE;
    *list = (struct process){(unsigned)getpid(), getenv("FAKE_NVML_USED") ? UINT64_MAX : 1 << 20,
                             UINT32_MAX, UINT32_MAX};
    return SUCCESS;
}
