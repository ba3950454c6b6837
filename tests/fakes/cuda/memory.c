/* Allocations. As on a GPU, the host cannot read a device pointer: its bytes are kept elsewhere. */
#include "tests/fakes/cuda/driver.h"
#include "tests/fakes/cuda/graph_nodes.h"

#include <stdlib.h>
#include <sys/mman.h>

#define PITCH_ALIGNMENT 512

static struct allocation *allocations;

void *pages_map(size_t size, int protection)
{
    void *pages = mmap(NULL, size, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    return pages == MAP_FAILED ? NULL : pages;
}

CUresult device_memory_take(CUdevice device, size_t size)
{
    if (size > devices[device].memory - devices[device].used)
        return CUDA_ERROR_OUT_OF_MEMORY;
    devices[device].used += size;
    return CUDA_SUCCESS;
}

void allocation_add(struct allocation allocation)
{
    allocation.next = allocations;
    allocations = duplicate(&allocation, sizeof allocation);
}

CUresult allocation_create(enum memory_kind kind, size_t size, CUcontext context,
                           CUdeviceptr *address)
{
    REQUIRE(address && size);
    CUdevice device = context ? context->device : 0;
    char *bytes = pages_map(size, PROT_READ | PROT_WRITE);
    if (!bytes)
        return CUDA_ERROR_OUT_OF_MEMORY;
    void *visible = kind == MEMORY_DEVICE ? pages_map(size, PROT_NONE) : bytes;
    if (!visible || (kind == MEMORY_DEVICE && device_memory_take(device, size) != CUDA_SUCCESS)) {
        munmap(bytes, size);
        if (visible)
            munmap(visible, size);
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    *address = (CUdeviceptr)visible;
    allocation_add((struct allocation){*address, size, bytes, kind, context, device, true, NULL});
    return CUDA_SUCCESS;
}

void allocation_destroy(struct allocation *allocation)
{
    if (!allocation)
        return;
    struct allocation **link = &allocations;
    while (*link != allocation)
        link = &(*link)->next;
    *link = allocation->next;
    if (allocation->kind == MEMORY_DEVICE) {
        devices[allocation->device].used -= allocation->size;
        munmap((void *)allocation->address, allocation->size);
    }
    if (allocation->kind != MEMORY_REGISTERED && allocation->kind != MEMORY_MAPPED)
        munmap(allocation->bytes, allocation->size);
    free(allocation);
}

void allocations_destroy_owned(CUcontext context)
{
    for (struct allocation *allocation = allocations, *next; allocation; allocation = next) {
        next = allocation->next;
        if (allocation->context == context)
            allocation_destroy(allocation);
    }
}

struct allocation *allocation_at(CUdeviceptr address)
{
    struct allocation *allocation = allocations;
    while (allocation && address - allocation->address >= allocation->size)
        allocation = allocation->next;
    return allocation;
}

void *memory_at(CUdeviceptr address, size_t size)
{
    const struct allocation *allocation = allocation_at(address);
    if (!allocation || !allocation->accessible ||
        size > allocation->address + allocation->size - address)
        return NULL;
    return allocation->bytes + (address - allocation->address);
}

static bool starts(CUdeviceptr address, enum memory_kind kind)
{
    const struct allocation *allocation = allocation_at(address);
    return allocation && allocation->address == address && allocation->kind == kind;
}

static bool is_host(const struct allocation *allocation)
{
    return allocation && (allocation->kind == MEMORY_HOST || allocation->kind == MEMORY_REGISTERED);
}

/* Waits for the GPU first, so it is often the call that hears of a fault. */
static CUresult release(CUdeviceptr address)
{
    CUcontext context = allocation_at(address)->context;
    if (context)
        TRY(context_drain(context));
    allocation_destroy(allocation_at(address));
    return CUDA_SUCCESS;
}

API_SINCE(3020, cuMemGetInfo_v2, size_t *available, size_t *total)
{
    ENTER(NEEDS_HEALTH);
    const struct device *device = &devices[context_current()->device];
    if (available)
        *available = device->memory - device->used;
    if (total)
        *total = device->memory;
    return CUDA_SUCCESS;
}

API_SINCE(3020, cuMemAlloc_v2, CUdeviceptr *address, size_t size)
{
    ENTER(NEEDS_HEALTH | BREAKS_CAPTURE);
    return allocation_create(MEMORY_DEVICE, size, context_current(), address);
}

API_SINCE(3020, cuMemAllocPitch_v2, CUdeviceptr *address, size_t *pitch, size_t width,
          size_t height, unsigned element)
{
    ENTER(NEEDS_HEALTH | BREAKS_CAPTURE);
    REQUIRE(pitch && (element == 4 || element == 8 || element == 16));
    *pitch = (width + PITCH_ALIGNMENT - 1) / PITCH_ALIGNMENT * PITCH_ALIGNMENT;
    return allocation_create(MEMORY_DEVICE, *pitch * height, context_current(), address);
}

API(cuMemAllocManaged, CUdeviceptr *address, size_t size, unsigned flags)
{
    ENTER(NEEDS_HEALTH | BREAKS_CAPTURE);
    REQUIRE(flags == CU_MEM_ATTACH_GLOBAL || flags == CU_MEM_ATTACH_HOST);
    return allocation_create(MEMORY_MANAGED, size, context_current(), address);
}

API_SINCE(3020, cuMemFree_v2, CUdeviceptr address)
{
    ENTER(BREAKS_CAPTURE);
    if (!address)
        return CUDA_SUCCESS;
    REQUIRE(starts(address, MEMORY_DEVICE) || starts(address, MEMORY_MANAGED));
    return release(address);
}

STREAM_API(cuMemAllocAsync, CUdeviceptr *address, size_t size, CUstream stream)
{
    ENTER(NEEDS_INIT);
    TRY(stream_resolve(&stream));
    if (stream->capture)
        return capture_allocation(stream, size, address);
    TRY(capture_forbid(stream));
    return allocation_create(MEMORY_DEVICE, size, stream->object.context, address);
}

STREAM_API(cuMemFreeAsync, CUdeviceptr address, CUstream stream)
{
    ENTER(NEEDS_INIT);
    TRY(stream_resolve(&stream));
    if (stream->capture)
        return capture_free(stream, address);
    TRY(capture_forbid(stream));
    REQUIRE(starts(address, MEMORY_DEVICE));
    return stream_submit(stream, (struct op){.kind = OP_FREE, .freed = address});
}

static CUresult allocate_host(void **pointer, size_t size)
{
    REQUIRE(pointer);
    CUdeviceptr address;
    TRY(allocation_create(MEMORY_HOST, size, context_current(), &address));
    *pointer = (void *)address;
    return CUDA_SUCCESS;
}

API_SINCE(3020, cuMemAllocHost_v2, void **pointer, size_t size)
{
    ENTER(NEEDS_HEALTH | BREAKS_CAPTURE);
    return allocate_host(pointer, size);
}

API(cuMemHostAlloc, void **pointer, size_t size, unsigned flags)
{
    ENTER(NEEDS_HEALTH | BREAKS_CAPTURE);
    REQUIRE(flags < 8);
    return allocate_host(pointer, size);
}

API(cuMemFreeHost, void *pointer)
{
    ENTER(BREAKS_CAPTURE);
    if (!pointer)
        return CUDA_SUCCESS;
    REQUIRE(starts((CUdeviceptr)pointer, MEMORY_HOST));
    return release((CUdeviceptr)pointer);
}

API_SINCE(6050, cuMemHostRegister_v2, void *pointer, size_t size, unsigned flags)
{
    ENTER(NEEDS_HEALTH | BREAKS_CAPTURE);
    REQUIRE(pointer && size && flags < 16);
    CUdeviceptr address = (CUdeviceptr)pointer;
    for (const struct allocation *other = allocations; other; other = other->next)
        if (address < other->address + other->size && other->address < address + size)
            return CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED;
    CUcontext context = context_current();
    allocation_add((struct allocation){address, size, pointer, MEMORY_REGISTERED, context,
                                       context->device, true, NULL});
    return CUDA_SUCCESS;
}

API(cuMemHostUnregister, void *pointer)
{
    ENTER(BREAKS_CAPTURE);
    if (!starts((CUdeviceptr)pointer, MEMORY_REGISTERED))
        return CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED;
    return release((CUdeviceptr)pointer);
}

API_SINCE(3020, cuMemHostGetDevicePointer_v2, CUdeviceptr *address, void *pointer, unsigned flags)
{
    ENTER(NEEDS_HEALTH);
    REQUIRE(address && flags == 0 && is_host(allocation_at((CUdeviceptr)pointer)));
    *address = (CUdeviceptr)pointer;
    return CUDA_SUCCESS;
}

API_SINCE(3020, cuMemGetAddressRange_v2, CUdeviceptr *base, size_t *size, CUdeviceptr address)
{
    ENTER(NEEDS_CONTEXT);
    const struct allocation *allocation = allocation_at(address);
    if (!allocation)
        return CUDA_ERROR_NOT_FOUND;
    if (base)
        *base = allocation->address;
    if (size)
        *size = allocation->size;
    return CUDA_SUCCESS;
}

API(cuPointerGetAttribute, void *value, CUpointer_attribute attribute, CUdeviceptr address)
{
    ENTER(NEEDS_INIT);
    const struct allocation *allocation = allocation_at(address);
    REQUIRE(value && allocation);
    switch (attribute) {
    case CU_POINTER_ATTRIBUTE_CONTEXT:
        *(CUcontext *)value = allocation->context;
        return CUDA_SUCCESS;
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
        *(unsigned *)value = is_host(allocation) ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE;
        return CUDA_SUCCESS;
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
        *(int *)value = allocation->device;
        return CUDA_SUCCESS;
    default:
        return CUDA_ERROR_NOT_SUPPORTED;
    }
}
