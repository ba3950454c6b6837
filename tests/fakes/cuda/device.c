/* The GPUs that FAKE_CUDA_DEVICES lists and CUDA_VISIBLE_DEVICES leaves in sight. */
#include "tests/fakes/cuda/driver.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define GIB ((size_t)1 << 30)
#define UUID_START "GPU-face0000-0000-0000-0000-"

struct device devices[MAX_DEVICES];
int device_count;

static struct device device_of(int sm, int index)
{
    static const struct device models[] = {
        {.sm = 75, .name = "Fake T4", .memory = 16 * GIB, .processors = 40, .max_shared = 65536},
        {.sm = 80,
         .name = "Fake A100",
         .memory = 40 * GIB,
         .processors = 108,
         .max_shared = 166912},
        {.sm = 90,
         .name = "Fake H100",
         .memory = 80 * GIB,
         .processors = 132,
         .max_shared = 232448},
        {.sm = 100,
         .name = "Fake B200",
         .memory = 180 * GIB,
         .processors = 148,
         .max_shared = 232448},
    };
    struct device device = {
        .sm = sm, .name = "Fake GPU", .memory = 24 * GIB, .processors = 64, .max_shared = 101376};
    for (size_t i = 0; i < COUNT(models); i++)
        if (models[i].sm == sm)
            device = models[i];
    device.physical_index = index;
    return device;
}

CUresult devices_init(void)
{
    struct device installed[MAX_DEVICES];
    int count = 0;
    const char *text = getenv("FAKE_CUDA_DEVICES");
    for (text = text ? text : "sm_90"; *text; count++) {
        int sm, used = 0;
        if (count == MAX_DEVICES || sscanf(text, "sm_%d%n", &sm, &used) != 1) {
            fprintf(stderr,
                    "fake libcuda: FAKE_CUDA_DEVICES takes a list like sm_90,sm_80, not '%s'\n",
                    text);
            abort();
        }
        installed[count] = device_of(sm, count);
        text += used + (text[used] == ',');
    }

    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    for (device_count = 0; device_count < count; device_count++) {
        long index = device_count;
        if (visible) {
            /* The list ends at its first bad entry. */
            char *end;
            bool by_uuid = strncmp(visible, UUID_START, strlen(UUID_START)) == 0;
            index = by_uuid ? strtol(visible + strlen(UUID_START), &end, 16) - 1
                            : strtol(visible, &end, 10);
            if (end == visible || index < 0 || index >= count)
                break;
            visible = end + (*end == ',');
        }
        devices[device_count] = installed[index];
    }
    return device_count ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}

CUresult device_check(CUdevice device)
{
    if (device < 0 || device >= device_count)
        return FAIL(CUDA_ERROR_INVALID_DEVICE,
                    "Invalid device number %d provided, must be in the range of 0 to %d", device,
                    device_count - 1);
    return CUDA_SUCCESS;
}

API(cuDeviceGetCount, int *count)
{
    ENTER(NEEDS_INIT);
    REQUIRE(count);
    *count = device_count;
    return CUDA_SUCCESS;
}

API(cuDeviceGet, CUdevice *device, int ordinal)
{
    ENTER(NEEDS_INIT);
    REQUIRE(device);
    TRY(device_check(ordinal));
    *device = ordinal;
    return CUDA_SUCCESS;
}

API(cuDeviceGetName, char *name, int size, CUdevice device)
{
    ENTER(NEEDS_INIT);
    REQUIRE(name && size > 0);
    TRY(device_check(device));
    snprintf(name, size, "%s", devices[device].name);
    return CUDA_SUCCESS;
}

API_SINCE(11040, cuDeviceGetUuid_v2, CUuuid *uuid, CUdevice device)
{
    ENTER(NEEDS_INIT);
    REQUIRE(uuid);
    TRY(device_check(device));
    *uuid = (CUuuid){{(char)0xfa, (char)0xce}};
    uuid->bytes[15] = (char)(devices[device].physical_index + 1);
    return CUDA_SUCCESS;
}

API(cuDeviceGetPCIBusId, char *id, int size, CUdevice device)
{
    ENTER(NEEDS_INIT);
    REQUIRE(id && size > 0);
    TRY(device_check(device));
    snprintf(id, size, "0000:%02X:00.0", devices[device].physical_index + 1);
    return CUDA_SUCCESS;
}

API_SINCE(3020, cuDeviceTotalMem_v2, size_t *bytes, CUdevice device)
{
    ENTER(NEEDS_INIT);
    REQUIRE(bytes);
    TRY(device_check(device));
    *bytes = devices[device].memory;
    return CUDA_SUCCESS;
}

API(cuDeviceGetAttribute, int *value, CUdevice_attribute attribute, CUdevice ordinal)
{
    ENTER(NEEDS_INIT);
    REQUIRE(value && attribute > 0 && attribute < CU_DEVICE_ATTRIBUTE_MAX);
    TRY(device_check(ordinal));
    const struct device *device = &devices[ordinal];
#define ATTRIBUTE(name) [CU_DEVICE_ATTRIBUTE_##name]
    const int values[CU_DEVICE_ATTRIBUTE_MAX] = {
        ATTRIBUTE(COMPUTE_CAPABILITY_MAJOR) = device->sm / 10,
        ATTRIBUTE(COMPUTE_CAPABILITY_MINOR) = device->sm % 10,
        ATTRIBUTE(MULTIPROCESSOR_COUNT) = device->processors,
        ATTRIBUTE(PCI_BUS_ID) = device->physical_index + 1,
        ATTRIBUTE(MAX_THREADS_PER_BLOCK) = MAX_BLOCK_THREADS,
        ATTRIBUTE(MAX_THREADS_PER_MULTIPROCESSOR) = 2048,
        ATTRIBUTE(MAX_BLOCK_DIM_X) = 1024,
        ATTRIBUTE(MAX_BLOCK_DIM_Y) = 1024,
        ATTRIBUTE(MAX_BLOCK_DIM_Z) = 64,
        ATTRIBUTE(MAX_GRID_DIM_X) = INT32_MAX,
        ATTRIBUTE(MAX_GRID_DIM_Y) = 65535,
        ATTRIBUTE(MAX_GRID_DIM_Z) = 65535,
        ATTRIBUTE(MAX_SHARED_MEMORY_PER_BLOCK) = DEFAULT_SHARED_BYTES,
        ATTRIBUTE(MAX_SHARED_MEMORY_PER_BLOCK_OPTIN) = device->max_shared,
        ATTRIBUTE(MAX_REGISTERS_PER_BLOCK) = BLOCK_REGISTERS,
        ATTRIBUTE(MPS_ENABLED) = getenv("FAKE_CUDA_MPS") != NULL,
        ATTRIBUTE(WARP_SIZE) = 32,
        ATTRIBUTE(CAN_MAP_HOST_MEMORY) = 1,
        ATTRIBUTE(CONCURRENT_KERNELS) = 1,
        ATTRIBUTE(ECC_ENABLED) = 1,
        ATTRIBUTE(UNIFIED_ADDRESSING) = 1,
        ATTRIBUTE(MANAGED_MEMORY) = 1,
        ATTRIBUTE(HOST_REGISTER_SUPPORTED) = 1,
        ATTRIBUTE(CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM) = 1,
        ATTRIBUTE(CAN_USE_64_BIT_STREAM_MEM_OPS) = 1,
        ATTRIBUTE(COOPERATIVE_LAUNCH) = 1,
        ATTRIBUTE(MEMORY_POOLS_SUPPORTED) = 1,
        ATTRIBUTE(VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED) = 1,
        ATTRIBUTE(CLUSTER_LAUNCH) = device->sm >= 90,
    };
    *value = values[attribute];
    return CUDA_SUCCESS;
}
