/* Streams, the default streams' implicit order, and value operations. */
#include "tests/fakes/cuda/driver.h"

#include <stdlib.h>

#define QUEUE_DEPTH 1021
#define DEFAULT_CONNECTIONS 8
#define MPS_CONNECTIONS 2
#define MAX_BATCH 256
#define THREAD_CONTEXTS 64

CUstream stream_create(CUcontext context, unsigned flags)
{
    CUstream stream = object_create(STREAM, sizeof *stream, context);
    stream->queue = queue_create(context, !(flags & CU_STREAM_NON_BLOCKING));
    counters_create(stream);
    return stream;
}

static CUstream thread_stream(CUcontext context)
{
    static _Thread_local struct {
        unsigned long long context_id;
        CUstream stream;
    } own[THREAD_CONTEXTS];
    size_t slot = context->id % THREAD_CONTEXTS;
    if (own[slot].context_id != context->id) {
        own[slot].context_id = context->id;
        own[slot].stream = stream_create(context, CU_STREAM_DEFAULT);
    }
    return own[slot].stream;
}

static CUresult stream_find(CUstream *stream)
{
    if (!*stream)
        *stream = per_thread_default ? CU_STREAM_PER_THREAD : CU_STREAM_LEGACY;
    if (*stream == CU_STREAM_LEGACY || *stream == CU_STREAM_PER_THREAD) {
        CUcontext context = context_current();
        TRY(context_usable(context));
        *stream = *stream == CU_STREAM_LEGACY ? context->legacy : thread_stream(context);
    }
    HANDLE(*stream, STREAM);
    return CUDA_SUCCESS;
}

CUresult stream_resolve(CUstream *stream)
{
    TRY(stream_find(stream));
    return context_health((*stream)->object.context);
}

/* The legacy stream and the blocking streams wait for each other's earlier work. */
static void order_with_legacy(struct queue *queue)
{
    struct queue *legacy = queue->context->legacy->queue;
    if (queue == legacy) {
        for (struct queue *other = busy_queues; other; other = other->next_busy)
            if (other->context == queue->context && other->blocking)
                queue_follow(queue, queue_end(other));
    } else if (queue->blocking) {
        queue_follow(queue, queue_end(legacy));
    }
}

/* A value operation or a launch that waits for its turn holds one of the GPU's connections. When
 * all are held, the work of other streams lines up behind one of them. */
static void share_connection(struct queue *queue)
{
    const char *text = getenv("CUDA_DEVICE_MAX_CONNECTIONS");
    long available = text                      ? strtol(text, NULL, 10)
                     : getenv("FAKE_CUDA_MPS") ? MPS_CONNECTIONS
                                               : DEFAULT_CONNECTIONS;
    if (queue->last_waiting_op > queue->completed)
        return;
    for (struct queue *other = busy_queues; other; other = other->next_busy) {
        if (other->context == queue->context && other->last_waiting_op > other->completed &&
            --available == 0) {
            queue_follow(queue, (struct point){other, other->last_waiting_op});
            return;
        }
    }
}

CUresult queue_make_room(struct queue *queue, enum entry entry)
{
    while (queue->entries[entry] >= QUEUE_DEPTH)
        TRY(point_wait((struct point){queue, queue->completed + 1}));
    return CUDA_SUCCESS;
}

CUresult stream_make_room(CUstream stream)
{
    TRY(capture_check_legacy(stream, true));
    return queue_make_room(stream->queue, ENTRY_OWN);
}

void stream_push(CUstream stream, struct op op)
{
    struct queue *queue = stream->queue;
    order_with_legacy(queue);
    share_connection(queue);
    bool waits = queue->head && op.alone && !op.overlaps;
    queue_push(queue, op);
    if (op.kind == OP_VALUES || waits)
        queue->last_waiting_op = queue->submitted;
}

CUresult stream_submit(CUstream stream, struct op op)
{
    if (stream->capture)
        return capture_add(stream, op);
    CUresult result = stream_make_room(stream);
    if (result == CUDA_SUCCESS)
        stream_push(stream, op);
    else
        free(op.data);
    return result;
}

static CUresult stream_end(CUstream stream, struct point *end)
{
    TRY(capture_forbid(stream));
    if (stream == stream->object.context->legacy)
        order_with_legacy(stream->queue);
    *end = queue_end(stream->queue);
    return CUDA_SUCCESS;
}

CUresult stream_drain(CUstream stream)
{
    struct point end;
    TRY(stream_end(stream, &end));
    return point_wait(end);
}

static CUresult create(CUstream *stream, unsigned flags, int priority)
{
    REQUIRE(stream && flags <= CU_STREAM_NON_BLOCKING);
    *stream = stream_create(context_current(), flags);
    (*stream)->priority = priority;
    return CUDA_SUCCESS;
}

API(cuStreamCreate, CUstream *stream, unsigned flags)
{
    ENTER(NEEDS_HEALTH);
    return create(stream, flags, 0);
}

API(cuStreamCreateWithPriority, CUstream *stream, unsigned flags, int priority)
{
    ENTER(NEEDS_HEALTH);
    return create(stream, flags, priority);
}

API_SINCE(4000, cuStreamDestroy_v2, CUstream stream)
{
    ENTER(NEEDS_INIT);
    if (!stream || stream == CU_STREAM_LEGACY || stream == CU_STREAM_PER_THREAD)
        return CUDA_ERROR_INVALID_HANDLE;
    TRY(stream_resolve(&stream));
    TRY(capture_forbid(stream));
    object_destroy(stream);
    return CUDA_SUCCESS;
}

STREAM_API(cuStreamQuery, CUstream stream)
{
    ENTER(BREAKS_CAPTURE);
    TRY(stream_resolve(&stream));
    struct point end;
    TRY(stream_end(stream, &end));
    return point_query(end);
}

STREAM_API(cuStreamSynchronize, CUstream stream)
{
    ENTER(BREAKS_CAPTURE);
    TRY(stream_resolve(&stream));
    return stream_drain(stream);
}

STREAM_API_SINCE(12000, cuStreamGetId, _ptsz, CUstream stream, unsigned long long *id)
{
    ENTER(NEEDS_INIT);
    REQUIRE(id);
    TRY(stream_resolve(&stream));
    TRY(capture_forbid(stream));
    *id = stream->queue->id;
    return CUDA_SUCCESS;
}

static CUgreenCtx green_of(CUstream stream)
{
    CUcontext context = stream->object.context;
    return context->root == context ? NULL : (CUgreenCtx)context;
}

#define STREAM_GETTER(since, name, type, value)                                                    \
    STREAM_API_SINCE(since, name, _ptsz, CUstream stream, type *result)                            \
    {                                                                                              \
        ENTER(NEEDS_INIT);                                                                         \
        REQUIRE(result);                                                                           \
        TRY(stream_resolve(&stream));                                                              \
        *result = (value);                                                                         \
        return CUDA_SUCCESS;                                                                       \
    }

STREAM_GETTER(0, cuStreamGetFlags, unsigned, stream->queue->blocking ? 0 : CU_STREAM_NON_BLOCKING)
STREAM_GETTER(0, cuStreamGetPriority, int, stream->priority)
STREAM_GETTER(0, cuStreamGetCtx, CUcontext, stream->object.context)
STREAM_GETTER(12080, cuStreamGetDevice, CUdevice, stream->object.context->device)

API_SINCE(12040, cuStreamGetGreenCtx, CUstream stream, CUgreenCtx *green)
{
    ENTER(NEEDS_INIT);
    REQUIRE(green);
    TRY(stream_resolve(&stream));
    *green = green_of(stream);
    return CUDA_SUCCESS;
}

STREAM_API_SINCE(12050, cuStreamGetCtx_v2, _ptsz, CUstream stream, CUcontext *context,
                 CUgreenCtx *green)
{
    ENTER(NEEDS_INIT);
    TRY(stream_resolve(&stream));
    if (context)
        *context = stream->object.context->root;
    if (green)
        *green = green_of(stream);
    return CUDA_SUCCESS;
}

STREAM_API(cuLaunchHostFunc, CUstream stream, CUhostFn function, void *data)
{
    ENTER(NEEDS_INIT);
    REQUIRE(function);
    TRY(stream_resolve(&stream));
    return stream_submit(stream, (struct op){.kind = OP_HOST, .host = {function, data}});
}

CUresult op_init_values(struct op *op, const CUstreamBatchMemOpParams *values, unsigned count)
{
    REQUIRE(values && count && count <= MAX_BATCH);
    for (unsigned i = 0; i < count; i++) {
        CUstreamBatchMemOpType type = values[i].operation;
        bool wide =
            type == CU_STREAM_MEM_OP_WAIT_VALUE_64 || type == CU_STREAM_MEM_OP_WRITE_VALUE_64;
        if (!wide && type != CU_STREAM_MEM_OP_WAIT_VALUE_32 &&
            type != CU_STREAM_MEM_OP_WRITE_VALUE_32)
            return CUDA_ERROR_NOT_SUPPORTED;
        size_t size = wide ? 8 : 4;
        REQUIRE(values[i].waitValue.address % size == 0 &&
                memory_at(values[i].waitValue.address, size));
    }
    size_t size = count * sizeof *values;
    *op = (struct op){.kind = OP_VALUES, .data = duplicate(values, size), .size = size};
    return CUDA_SUCCESS;
}

static CUresult submit_values(CUstream stream, const CUstreamBatchMemOpParams *values,
                              unsigned count)
{
    TRY(stream_resolve(&stream));
    struct op op;
    TRY(op_init_values(&op, values, count));
    return stream_submit(stream, op);
}

STREAM_API_SINCE(11070, cuStreamBatchMemOp_v2, _ptsz, CUstream stream, unsigned count,
                 CUstreamBatchMemOpParams *values, unsigned flags)
{
    ENTER(NEEDS_INIT);
    REQUIRE(flags == 0);
    return submit_values(stream, values, count);
}

#define VALUE_API(name, type, word)                                                                \
    STREAM_API_SINCE(11070, name, _ptsz, CUstream stream, CUdeviceptr address, word value,         \
                     unsigned flags)                                                               \
    {                                                                                              \
        ENTER(NEEDS_INIT);                                                                         \
        CUstreamBatchMemOpParams params = {                                                        \
            .waitValue = {                                                                         \
                .operation = type, .address = address, .value64 = value, .flags = flags}};         \
        return submit_values(stream, &params, 1);                                                  \
    }

VALUE_API(cuStreamWriteValue32_v2, CU_STREAM_MEM_OP_WRITE_VALUE_32, cuuint32_t)
VALUE_API(cuStreamWriteValue64_v2, CU_STREAM_MEM_OP_WRITE_VALUE_64, cuuint64_t)
VALUE_API(cuStreamWaitValue32_v2, CU_STREAM_MEM_OP_WAIT_VALUE_32, cuuint32_t)
VALUE_API(cuStreamWaitValue64_v2, CU_STREAM_MEM_OP_WAIT_VALUE_64, cuuint64_t)
