/* Copies and memsets. */
#include "tests/fakes/cuda/driver.h"

enum { TO_DEVICE = 1, FROM_DEVICE = 2, BLOCKS = 4 };

CUresult op_init_copy(struct op *op, CUdeviceptr to, CUdeviceptr from, size_t size)
{
    bool to_pageable = !allocation_at(to);
    bool from_pageable = !allocation_at(from);
    REQUIRE(to && from);
    if ((!to_pageable && !memory_at(to, size)) || (!from_pageable && !memory_at(from, size)))
        return FAIL(CUDA_ERROR_INVALID_VALUE,
                    "A copy of %zu bytes runs past the end of an allocation", size);
    *op = (struct op){.kind = OP_COPY, .copy = {to, from, size, to_pageable, from_pageable}};
    return CUDA_SUCCESS;
}

static CUresult copy(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream, unsigned how)
{
    TRY(stream_resolve(&stream));
    if (size == 0)
        return CUDA_SUCCESS;
    REQUIRE((!(how & TO_DEVICE) || allocation_at(to)) &&
            (!(how & FROM_DEVICE) || allocation_at(from)));
    struct op op;
    TRY(op_init_copy(&op, to, from, size));
    if (how & BLOCKS)
        TRY(capture_forbid(stream));
    if (stream->capture)
        return stream_submit(stream, op);
    /* The program may reuse pageable memory as soon as the call returns. */
    if (op.copy.from_pageable) {
        op.data = duplicate((void *)from, size);
        op.size = size;
    }
    TRY(stream_submit(stream, op));
    return (how & BLOCKS) || op.copy.to_pageable ? stream_drain(stream) : CUDA_SUCCESS;
}

#define COPY_APIS(since, blocking, async, to_type, from_type, how, blocks)                         \
    STREAM_API_SINCE(since, blocking, _ptds, to_type to, from_type from, size_t size)              \
    {                                                                                              \
        ENTER(NEEDS_INIT);                                                                         \
        return copy((CUdeviceptr)to, (CUdeviceptr)from, size, NULL, (how) | (blocks));             \
    }                                                                                              \
    STREAM_API_SINCE(since, async, _ptsz, to_type to, from_type from, size_t size,                 \
                     CUstream stream)                                                              \
    {                                                                                              \
        ENTER(NEEDS_INIT);                                                                         \
        return copy((CUdeviceptr)to, (CUdeviceptr)from, size, stream, how);                        \
    }

COPY_APIS(4000, cuMemcpy, cuMemcpyAsync, CUdeviceptr, CUdeviceptr, 0, BLOCKS)
COPY_APIS(3020, cuMemcpyHtoD_v2, cuMemcpyHtoDAsync_v2, CUdeviceptr, const void *, TO_DEVICE, BLOCKS)
COPY_APIS(3020, cuMemcpyDtoH_v2, cuMemcpyDtoHAsync_v2, void *, CUdeviceptr, FROM_DEVICE, BLOCKS)
COPY_APIS(3020, cuMemcpyDtoD_v2, cuMemcpyDtoDAsync_v2, CUdeviceptr, CUdeviceptr,
          TO_DEVICE | FROM_DEVICE, 0)

CUresult op_init_set(struct op *op, const CUDA_MEMSET_NODE_PARAMS *set)
{
    REQUIRE(set && set->height &&
            (set->elementSize == 1 || set->elementSize == 2 || set->elementSize == 4));
    REQUIRE(set->dst % set->elementSize == 0);
    REQUIRE(memory_at(set->dst, (set->height - 1) * set->pitch + set->width * set->elementSize));
    *op = (struct op){.kind = OP_SET, .set = *set};
    return CUDA_SUCCESS;
}

static CUresult fill(CUdeviceptr to, unsigned value, unsigned element, size_t count,
                     CUstream stream)
{
    TRY(stream_resolve(&stream));
    if (count == 0)
        return CUDA_SUCCESS;
    struct op op;
    TRY(op_init_set(&op, &(CUDA_MEMSET_NODE_PARAMS){to, 0, value, element, count, 1}));
    return stream_submit(stream, op);
}

#define SET_APIS(plain, async, type)                                                               \
    STREAM_API_SINCE(3020, plain, _ptds, CUdeviceptr to, type value, size_t count)                 \
    {                                                                                              \
        ENTER(NEEDS_INIT);                                                                         \
        return fill(to, value, sizeof value, count, NULL);                                         \
    }                                                                                              \
    STREAM_API(async, CUdeviceptr to, type value, size_t count, CUstream stream)                   \
    {                                                                                              \
        ENTER(NEEDS_INIT);                                                                         \
        return fill(to, value, sizeof value, count, stream);                                       \
    }

SET_APIS(cuMemsetD8_v2, cuMemsetD8Async, unsigned char)
SET_APIS(cuMemsetD16_v2, cuMemsetD16Async, unsigned short)
SET_APIS(cuMemsetD32_v2, cuMemsetD32Async, unsigned)
