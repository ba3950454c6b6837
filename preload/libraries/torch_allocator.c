/*
 * PyTorch's caching allocator tells its profiler of each block that it gives out or takes back, and
 * of each request that it fails, whether or not the profiler runs. These hooks listen in.
 */
#include <errno.h>

#include "preload/libraries/hook.h"
#include "preload/tensor_recorder_interface.h"

#define DEVICE_TYPE_CUDA 1

struct torch_device {
    int8_t type;
    uint8_t index;
};

static void *export;

static __attribute__((cold, noinline)) void record(struct block_report report, bool ran_out)
{
    /* A process with nothing on the GPU has no recorder, and gets none for this. */
    if (!recorder_loaded())
        return;
    int saved = errno;
    const struct tensor_recorder *recorder = hook_recorder_enter(TENSOR_RECORDER, &export);
    if (recorder) {
        with_stack(ran_out ? recorder->ran_out : recorder->note_slowly, &report);
        hook_recorder_leave();
    }
    errno = saved;
}

static void report_block(uint64_t address, int64_t size, size_t in_use, size_t reserved,
                         struct torch_device device)
{
    struct hooked_call call = HOOKED_CALL;
    if (device.type == DEVICE_TYPE_CUDA) {
        const struct tensor_recorder *recorder = __atomic_load_n(&export, __ATOMIC_ACQUIRE);
        if (!recorder || !recorder->note(address, size, reserved, device.index))
            record((struct block_report){address, size, reserved, device.index, NULL}, false);
    }
    ORIGINAL(call, report_block)(address, size, in_use, reserved, device);
}

static void report_failure(int64_t size, size_t in_use, size_t reserved, struct torch_device device)
{
    struct hooked_call call = HOOKED_CALL;
    if (device.type == DEVICE_TYPE_CUDA)
        record((struct block_report){0, size, reserved, device.index, call.caller}, true);
    ORIGINAL(call, report_failure)(size, in_use, reserved, device);
}

/* The totals were signed before PyTorch 2.0. */
HOOK_LIBRARY("libc10.so",
             HOOK("_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE", report_block),
             HOOK("_ZN3c1027reportMemoryUsageToProfilerEPvlllNS_6DeviceE", report_block),
             HOOK("_ZN3c1027reportOutOfMemoryToProfilerElmmNS_6DeviceE", report_failure),
             HOOK("_ZN3c1027reportOutOfMemoryToProfilerElllNS_6DeviceE", report_failure));
