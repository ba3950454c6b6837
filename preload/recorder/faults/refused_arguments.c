#include "preload/recorder/faults/refused_arguments.h"

#include <fnmatch.h>
#include <stddef.h>
#include <string.h>

#define VALUES_MAX 16
#define DESCRIPTOR_SIZE_MAX 256

struct field {
    const char *name;
    uint8_t offset, size, kind;
};

/* clang-format off */
#define FIELD(type, name, kind) {#name, offsetof(type, name), sizeof(((type *)0)->name), kind}
#define NUMBER(type, name) FIELD(type, name, KIND_UNSIGNED)
#define ADDRESS(type, name) {#name, offsetof(type, name), sizeof(void *), KIND_POINTER}
#define PLANE(type, side) NUMBER(type, side##MemoryType), ADDRESS(type, side##Host), \
    ADDRESS(type, side##Device), ADDRESS(type, side##Array), NUMBER(type, side##XInBytes), \
    NUMBER(type, side##Y), NUMBER(type, side##Pitch)
#define VOLUME(type, side) PLANE(type, side), NUMBER(type, side##Z), NUMBER(type, side##Height)
#define COPY_3D(type) NUMBER(type, WidthInBytes), NUMBER(type, Height), NUMBER(type, Depth), \
    VOLUME(type, src), VOLUME(type, dst)

static const struct field copy_2d[] = {
    NUMBER(CUDA_MEMCPY2D, WidthInBytes), NUMBER(CUDA_MEMCPY2D, Height),
    PLANE(CUDA_MEMCPY2D, src), PLANE(CUDA_MEMCPY2D, dst), {0}};
static const struct field copy_3d[] = {COPY_3D(CUDA_MEMCPY3D), {0}};
static const struct field copy_3d_peer[] = {COPY_3D(CUDA_MEMCPY3D_PEER), {0}};
static const struct field fill_node[] = {
    ADDRESS(CUDA_MEMSET_NODE_PARAMS, dst), NUMBER(CUDA_MEMSET_NODE_PARAMS, pitch),
    NUMBER(CUDA_MEMSET_NODE_PARAMS, elementSize), NUMBER(CUDA_MEMSET_NODE_PARAMS, width),
    NUMBER(CUDA_MEMSET_NODE_PARAMS, height), {0}};
static const struct field kernel_node[] = {
    NUMBER(CUDA_KERNEL_NODE_PARAMS, gridDimX), NUMBER(CUDA_KERNEL_NODE_PARAMS, gridDimY),
    NUMBER(CUDA_KERNEL_NODE_PARAMS, gridDimZ), NUMBER(CUDA_KERNEL_NODE_PARAMS, blockDimX),
    NUMBER(CUDA_KERNEL_NODE_PARAMS, blockDimY), NUMBER(CUDA_KERNEL_NODE_PARAMS, blockDimZ),
    NUMBER(CUDA_KERNEL_NODE_PARAMS, sharedMemBytes), {0}};
static const struct field array_2d[] = {
    NUMBER(CUDA_ARRAY_DESCRIPTOR, Width), NUMBER(CUDA_ARRAY_DESCRIPTOR, Height),
    NUMBER(CUDA_ARRAY_DESCRIPTOR, Format), NUMBER(CUDA_ARRAY_DESCRIPTOR, NumChannels), {0}};
static const struct field array_3d[] = {
    NUMBER(CUDA_ARRAY3D_DESCRIPTOR, Width), NUMBER(CUDA_ARRAY3D_DESCRIPTOR, Height),
    NUMBER(CUDA_ARRAY3D_DESCRIPTOR, Depth), NUMBER(CUDA_ARRAY3D_DESCRIPTOR, Format),
    NUMBER(CUDA_ARRAY3D_DESCRIPTOR, NumChannels), NUMBER(CUDA_ARRAY3D_DESCRIPTOR, Flags), {0}};
static const struct field allocation[] = {
    NUMBER(CUmemAllocationProp, type), NUMBER(CUmemAllocationProp, requestedHandleTypes),
    NUMBER(CUmemAllocationProp, location.type),
    FIELD(CUmemAllocationProp, location.id, KIND_SIGNED), {0}};
static const struct field pool[] = {
    NUMBER(CUmemPoolProps, allocType), NUMBER(CUmemPoolProps, handleTypes),
    NUMBER(CUmemPoolProps, location.type), FIELD(CUmemPoolProps, location.id, KIND_SIGNED), {0}};

/* The functions without _v2 are those of CUDA 3.1, whose structs have narrower fields. */
static const struct descriptor {
    const char *calls, *parameter;
    const struct field *fields;
} descriptors[] = {
    {"cuMemcpy2D*_v2*", "pCopy", copy_2d},
    {"cuMemcpy3D*_v2*", "pCopy", copy_3d},
    {"cuMemcpy3DPeer*", "pCopy", copy_3d_peer},
    {"cuGraphAddMemcpyNode", "copyParams", copy_3d},
    {"cuGraphExecMemcpyNodeSetParams", "copyParams", copy_3d},
    {"cuGraphMemcpyNodeSetParams", "nodeParams", copy_3d},
    {"cuGraphAddMemsetNode", "memsetParams", fill_node},
    {"cuGraphExecMemsetNodeSetParams", "memsetParams", fill_node},
    {"cuGraphMemsetNodeSetParams", "nodeParams", fill_node},
    {"cuGraphAddKernelNode*", "nodeParams", kernel_node},
    {"cuGraph*KernelNodeSetParams*", "nodeParams", kernel_node},
    {"cuArrayCreate_v2", "pAllocateArray", array_2d},
    {"cuArray3DCreate_v2", "pAllocateArray", array_3d},
    {"cuMipmappedArrayCreate", "pMipmappedArrayDesc", array_3d},
    {"cuMemCreate", "prop", allocation},
    {"cuMemGetAllocationGranularity", "prop", allocation},
    {"cuMemPoolCreate", "poolProps", pool},
};

/* An array has `fewer` elements than its call's parameter `count` says. */
static const struct array {
    const char *calls, *parameter, *count;
    uint8_t fewer, size, kind;
} arrays[] = {
    {"cuTensorMapEncode*", "globalDim", "tensorRank", 0, 8, KIND_UNSIGNED},
    {"cuTensorMapEncode*", "globalStrides", "tensorRank", 1, 8, KIND_UNSIGNED},
    {"cuTensorMapEncode*", "boxDim", "tensorRank", 0, 4, KIND_UNSIGNED},
    {"cuTensorMapEncode*", "elementStrides", "tensorRank", 0, 4, KIND_UNSIGNED},
    {"cuTensorMapEncode*", "pixelBoxLowerCorner", "tensorRank", 2, 4, KIND_SIGNED},
    {"cuTensorMapEncode*", "pixelBoxUpperCorner", "tensorRank", 2, 4, KIND_SIGNED},
    {"cuMem*BatchAsync*", "dsts", "count", 0, 8, KIND_POINTER},
    {"cuMem*BatchAsync*", "srcs", "count", 0, 8, KIND_POINTER},
    {"cuMem*BatchAsync*", "dptrs", "count", 0, 8, KIND_POINTER},
    {"cuMem*BatchAsync*", "sizes", "count", 0, 8, KIND_UNSIGNED},
    {"cuMem*BatchAsync*", "attrsIdxs", "numAttrs", 0, 8, KIND_UNSIGNED},
};
/* clang-format on */

/* 0 if the call is not one of `calls`, or has no such parameter. */
static uint64_t argument(const struct record *record, const char *calls, const char *name)
{
    const struct api *api = record->api;
    for (unsigned i = 0; api->params && i < api->param_count; i++)
        if (strcmp(api->params[i].name, name) == 0)
            return fnmatch(calls, api->name, 0) == 0 ? record->args[i] : 0;
    return 0;
}

static uint64_t decode(const uint8_t *bytes, unsigned size, enum api_kind kind)
{
    uint64_t value = 0;
    memcpy(&value, bytes, size);
    return kind == KIND_SIGNED && size == sizeof(int32_t) ? (uint64_t)(int32_t)value : value;
}

static void describe_array(const struct record *record, const struct array *array, uint32_t error)
{
    uint64_t address = argument(record, array->calls, array->parameter);
    uint64_t count = address ? argument(record, array->calls, array->count) : 0;
    if (count <= array->fewer)
        return;
    count -= array->fewer;
    uint8_t bytes[VALUES_MAX * sizeof(uint64_t)];
    uint64_t values[VALUES_MAX];
    size_t wanted = (count < VALUES_MAX ? count : VALUES_MAX) * array->size;
    uint32_t read = (uint32_t)(safe_read(address, bytes, wanted) / array->size);
    for (size_t i = 0; i < read; i++)
        values[i] = decode(bytes + i * array->size, array->size, array->kind);
    if (read)
        EMIT(error_argument, .error = error, .parameter = array->parameter, .kind = array->kind,
             .values = {values, read}, .count = count);
}

static void describe_descriptor(const struct record *record, const struct descriptor *descriptor,
                                uint32_t error)
{
    uint64_t address = argument(record, descriptor->calls, descriptor->parameter);
    if (!address)
        return;
    uint8_t bytes[DESCRIPTOR_SIZE_MAX];
    size_t size = 0;
    for (const struct field *field = descriptor->fields; field->name; field++)
        size = field->offset + field->size > size ? field->offset + field->size : size;
    if (size > sizeof bytes || safe_read(address, bytes, size) != size)
        return;
    for (const struct field *field = descriptor->fields; field->name; field++) {
        uint64_t value = decode(bytes + field->offset, field->size, field->kind);
        EMIT(error_argument, .error = error, .parameter = descriptor->parameter,
             .field = field->name, .kind = field->kind, .values = {&value, 1}, .count = 1);
    }
}

void refused_arguments_describe(const struct record *record, uint32_t error)
{
    if (api_error_is_sticky(record->result))
        return;
    for (size_t i = 0; i < COUNT_OF(arrays); i++)
        describe_array(record, &arrays[i], error);
    for (size_t i = 0; i < COUNT_OF(descriptors); i++)
        describe_descriptor(record, &descriptors[i], error);
}
