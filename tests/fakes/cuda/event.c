/* Events: a point in a queue, or a set of nodes in a capture. */
#include "tests/fakes/cuda/driver.h"

#include <stdlib.h>

static CUresult event_check(CUevent event)
{
    HANDLE(event, EVENT);
    return context_health(event->object.context);
}

API(cuEventCreate, CUevent *event, unsigned flags)
{
    ENTER(NEEDS_HEALTH);
    REQUIRE(event);
    *event = object_create(EVENT, sizeof **event, context_current());
    (*event)->flags = flags;
    return CUDA_SUCCESS;
}

API_SINCE(4000, cuEventDestroy_v2, CUevent event)
{
    ENTER(NEEDS_INIT);
    TRY(event_check(event));
    free(event->frontier.nodes);
    object_destroy(event);
    return CUDA_SUCCESS;
}

static CUresult record(CUevent event, CUstream stream)
{
    TRY(stream_resolve(&stream));
    HANDLE(event, EVENT);
    if (event->object.context->root != stream->object.context->root)
        return CUDA_ERROR_INVALID_HANDLE;
    if (stream->capture)
        return capture_record(stream, event);
    TRY(stream_submit(stream, (struct op){.kind = OP_STAMP, .event = event}));
    event->point = queue_end(stream->queue);
    event->capture_id = 0;
    return CUDA_SUCCESS;
}

STREAM_API(cuEventRecord, CUevent event, CUstream stream)
{
    ENTER(NEEDS_INIT);
    return record(event, stream);
}

STREAM_API(cuEventRecordWithFlags, CUevent event, CUstream stream, unsigned flags)
{
    ENTER(NEEDS_INIT);
    return flags ? CUDA_ERROR_NOT_SUPPORTED : record(event, stream);
}

API_SINCE(12050, cuCtxRecordEvent, CUcontext context, CUevent event)
{
    ENTER(NEEDS_INIT);
    TRY(context_usable(context));
    TRY(event_check(event));
    if (event->object.context->root != context->root)
        return CUDA_ERROR_INVALID_HANDLE;
    TRY(capture_check_context(context));
    struct queue *join = context_end(context).queue;
    queue_push(join, (struct op){.kind = OP_STAMP, .event = event});
    event->point = queue_end(join);
    event->capture_id = 0;
    return CUDA_SUCCESS;
}

API(cuEventQuery, CUevent event)
{
    ENTER(BREAKS_CAPTURE);
    TRY(event_check(event));
    TRY(capture_check_event(event));
    return point_query(event->point);
}

API(cuEventSynchronize, CUevent event)
{
    ENTER(BREAKS_CAPTURE);
    TRY(event_check(event));
    TRY(capture_check_event(event));
    return point_wait(event->point);
}

API_SINCE(12080, cuEventElapsedTime_v2, float *milliseconds, CUevent start, CUevent end)
{
    ENTER(NEEDS_INIT);
    REQUIRE(milliseconds);
    TRY(event_check(start));
    TRY(event_check(end));
    if (!start->point.queue || !end->point.queue ||
        ((start->flags | end->flags) & CU_EVENT_DISABLE_TIMING))
        return CUDA_ERROR_INVALID_HANDLE;
    TRY(point_query(start->point));
    TRY(point_query(end->point));
    *milliseconds = (float)(int64_t)(end->stamp - start->stamp) / 1e6F;
    return CUDA_SUCCESS;
}

STREAM_API(cuStreamWaitEvent, CUstream stream, CUevent event, unsigned flags)
{
    ENTER(NEEDS_INIT);
    REQUIRE(flags == 0);
    TRY(stream_resolve(&stream));
    HANDLE(event, EVENT);
    if (stream->capture || event->capture_id)
        return capture_wait(stream, event);
    return stream_submit(stream, (struct op){.kind = OP_AFTER, .after = event->point});
}
