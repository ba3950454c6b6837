/* Describes the GPUs once the program has initialised the driver. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "format/uuid.h"
#include "preload/recorder/faults/sticky_error.h"
#include "preload/recorder/gpu/gpu.h"
#include "preload/recorder/libraries/cupti.h"

#define DEVICES_MAX 64

static PER_PROCESS struct {
    bool initialised, described, mps;
    unsigned archs[DEVICES_MAX];
} devices;

static int attribute(CUdevice device, int which)
{
    int value = 0;
    return DRIVER(cuDeviceGetAttribute, &value, which, device) == CUDA_SUCCESS ? value : 0;
}

/* A driver before CUDA 12.3 does not say, but is a client if it finds the daemon's pipe. */
static bool is_mps_client(CUdevice device, int driver_version)
{
    if (driver_version >= 12030)
        return attribute(device, CU_DEVICE_ATTRIBUTE_MPS_ENABLED);
    const char *named = getenv("CUDA_MPS_PIPE_DIRECTORY");
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/control", named ? named : "/tmp/nvidia-mps");
    int control = open(path, O_PATH | O_CLOEXEC);
    if (control >= 0)
        close(control);
    return control >= 0;
}

static void describe_device(CUdevice device, int driver_version)
{
    char name[128] = "", uuid[UUID_TEXT_SIZE] = "";
    size_t memory = 0;
    DRIVER(cuDeviceGetName, name, sizeof name - 1, device);
    DRIVER(cuDeviceTotalMem_v2, &memory, device);
    CUuuid id;
    if (DRIVER(cuDeviceGetUuid_v2, &id, device) == CUDA_SUCCESS)
        uuid_format(id.bytes, uuid);
#define ATTRIBUTE(name) attribute(device, CU_DEVICE_ATTRIBUTE_##name)
    int major = ATTRIBUTE(COMPUTE_CAPABILITY_MAJOR), minor = ATTRIBUTE(COMPUTE_CAPABILITY_MINOR);
    if (device < DEVICES_MAX)
        STORE(devices.archs[device], (unsigned)(major * 10 + minor));
    bool mps = is_mps_client(device, driver_version);
    if (mps)
        STORE(devices.mps, true);
    EMIT(device, .ordinal = device, .name = name, .uuid = uuid, .memory = memory, .major = major,
         .minor = minor, .mps = mps, .pageable_access = ATTRIBUTE(PAGEABLE_MEMORY_ACCESS),
         .max_threads = ATTRIBUTE(MAX_THREADS_PER_BLOCK), .max_block_x = ATTRIBUTE(MAX_BLOCK_DIM_X),
         .max_block_y = ATTRIBUTE(MAX_BLOCK_DIM_Y), .max_block_z = ATTRIBUTE(MAX_BLOCK_DIM_Z),
         .max_grid_x = ATTRIBUTE(MAX_GRID_DIM_X), .max_grid_y = ATTRIBUTE(MAX_GRID_DIM_Y),
         .max_grid_z = ATTRIBUTE(MAX_GRID_DIM_Z),
         .max_shared = ATTRIBUTE(MAX_SHARED_MEMORY_PER_BLOCK),
         .max_shared_opt_in = ATTRIBUTE(MAX_SHARED_MEMORY_PER_BLOCK_OPTIN),
         .max_registers = ATTRIBUTE(MAX_REGISTERS_PER_BLOCK));
}

unsigned gpu_arch_of(int ordinal)
{
    return ordinal >= 0 && ordinal < DEVICES_MAX ? LOAD(devices.archs[ordinal]) : 0;
}

bool devices_use_mps(void)
{
    return LOAD(devices.mps);
}

void devices_describe(void)
{
    if (__atomic_exchange_n(&devices.described, true, __ATOMIC_SEQ_CST))
        return;
    int count = 0, version = 0;
    DRIVER(cuDriverGetVersion, &version);
    DRIVER(cuDeviceGetCount, &count);
    for (int ordinal = 0; ordinal < count; ordinal++)
        describe_device(ordinal, version);
    driver_log_listen();
}

void driver_initialised(struct record *record)
{
    if (record->result != CUDA_SUCCESS ||
        __atomic_exchange_n(&devices.initialised, true, __ATOMIC_SEQ_CST))
        return;
    EMIT(init, .stack = record_stack(record));
    devices_describe();
    cupti_tracer_start();
}
