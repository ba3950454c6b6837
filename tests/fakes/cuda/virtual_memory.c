/* Address ranges and physical memory that the program joins itself. */
#include "tests/fakes/cuda/driver.h"

#include <sys/mman.h>

#define GRANULARITY ((size_t)2 << 20)

struct physical {
    struct object object;
    char *bytes;
    size_t size;
    CUdevice device;
    unsigned users;
};

static struct mapping {
    CUdeviceptr address;
    struct physical *physical;
} * mappings;
static size_t mapping_count;

static void physical_release(struct physical *physical)
{
    if (--physical->users)
        return;
    devices[physical->device].used -= physical->size;
    munmap(physical->bytes, physical->size);
    object_destroy(physical);
}

API(cuMemGetAllocationGranularity, size_t *granularity, const CUmemAllocationProp *properties,
    CUmemAllocationGranularity_flags option)
{
    ENTER(NEEDS_INIT);
    REQUIRE(granularity && properties && option <= CU_MEM_ALLOC_GRANULARITY_RECOMMENDED);
    *granularity = GRANULARITY;
    return CUDA_SUCCESS;
}

API(cuMemAddressReserve, CUdeviceptr *address, size_t size, size_t alignment, CUdeviceptr hint,
    unsigned long long flags)
{
    ENTER(NEEDS_INIT);
    (void)hint;
    REQUIRE(address && size && size % GRANULARITY == 0 && flags == 0);
    alignment = alignment > GRANULARITY ? alignment : GRANULARITY;
    CUdeviceptr start = (CUdeviceptr)pages_map(size + alignment, PROT_NONE);
    *address = (start + alignment - 1) / alignment * alignment;
    return start ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

API(cuMemAddressFree, CUdeviceptr address, size_t size)
{
    ENTER(NEEDS_INIT);
    REQUIRE(address && !allocation_at(address) && munmap((void *)address, size) == 0);
    return CUDA_SUCCESS;
}

API(cuMemCreate, CUmemGenericAllocationHandle *handle, size_t size,
    const CUmemAllocationProp *properties, unsigned long long flags)
{
    ENTER(NEEDS_INIT);
    REQUIRE(handle && size && size % GRANULARITY == 0 && properties && flags == 0);
    CUdevice device = properties->location.id;
    TRY(device_check(device));
    TRY(device_memory_take(device, size));
    char *bytes = pages_map(size, PROT_READ | PROT_WRITE);
    if (!bytes) {
        devices[device].used -= size;
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    struct physical *physical = object_create(PHYSICAL, sizeof *physical, NULL);
    *physical = (struct physical){physical->object, bytes, size, device, 1};
    *handle = (CUmemGenericAllocationHandle)physical;
    return CUDA_SUCCESS;
}

API(cuMemRelease, CUmemGenericAllocationHandle handle)
{
    ENTER(NEEDS_INIT);
    REQUIRE(IS(handle, PHYSICAL));
    physical_release((struct physical *)handle);
    return CUDA_SUCCESS;
}

API(cuMemMap, CUdeviceptr address, size_t size, size_t offset, CUmemGenericAllocationHandle handle,
    unsigned long long flags)
{
    ENTER(NEEDS_INIT);
    struct physical *physical = (struct physical *)handle;
    REQUIRE(IS(physical, PHYSICAL) && size <= physical->size && offset == 0 && flags == 0);
    REQUIRE(address && address % GRANULARITY == 0 && !allocation_at(address));
    physical->users++;
    APPEND(mappings, mapping_count, ((struct mapping){address, physical}));
    allocation_add((struct allocation){address, size, physical->bytes, MEMORY_MAPPED, NULL,
                                       physical->device, false, NULL});
    return CUDA_SUCCESS;
}

API(cuMemUnmap, CUdeviceptr address, size_t size)
{
    ENTER(NEEDS_INIT);
    size_t before = mapping_count;
    for (size_t i = mapping_count; i-- > 0;) {
        if (mappings[i].address - address >= size)
            continue;
        allocation_destroy(allocation_at(mappings[i].address));
        physical_release(mappings[i].physical);
        mappings[i] = mappings[--mapping_count];
    }
    REQUIRE(mapping_count < before);
    return CUDA_SUCCESS;
}

API(cuMemSetAccess, CUdeviceptr address, size_t size, const CUmemAccessDesc *access, size_t count)
{
    ENTER(NEEDS_INIT);
    REQUIRE(access && count);
    for (CUdeviceptr at = address; at < address + size;) {
        struct allocation *allocation = allocation_at(at);
        REQUIRE(allocation && allocation->kind == MEMORY_MAPPED);
        allocation->accessible = access->flags != CU_MEM_ACCESS_FLAGS_PROT_NONE;
        at = allocation->address + allocation->size;
    }
    return CUDA_SUCCESS;
}
