/* Stream capture, and the calls that invalidate it. */
#include "tests/fakes/cuda/driver.h"

#include <stdlib.h>

struct capture {
    unsigned long long id;
    CUstreamCaptureMode mode;
    pthread_t thread;
    bool invalid;
    CUgraph graph;
    CUstream *streams; /* the first began it */
    size_t stream_count;
    struct capture *next;
};

static struct capture *captures;
static _Thread_local CUstreamCaptureMode thread_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;

static CUresult invalidate(struct capture *capture, CUresult code)
{
    capture->invalid = true;
    return FAIL(code, "The call is not permitted during stream capture %llu", capture->id);
}

static void join(struct capture *capture, CUstream stream)
{
    APPEND(capture->streams, capture->stream_count, stream);
    stream->capture = capture;
}

static void capture_destroy(struct capture *capture)
{
    struct capture **link = &captures;
    while (*link != capture)
        link = &(*link)->next;
    *link = capture->next;
    for (size_t i = 0; i < capture->stream_count; i++) {
        CUstream stream = capture->streams[i];
        free(stream->frontier.nodes);
        stream->frontier = (struct node_list){0};
        stream->capture = NULL;
    }
    graph_destroy(capture->graph);
    free(capture->streams);
    free(capture);
}

void captures_drop(CUcontext context)
{
    for (struct capture *capture = captures, *next; capture; capture = next) {
        next = capture->next;
        if (capture->streams[0]->object.context == context)
            capture_destroy(capture);
    }
}

CUresult capture_check_unsafe_call(void)
{
    CUresult result = CUDA_SUCCESS;
    if (thread_mode == CU_STREAM_CAPTURE_MODE_RELAXED)
        return result;
    for (struct capture *capture = captures; capture; capture = capture->next) {
        bool forbidden = pthread_equal(capture->thread, pthread_self())
                             ? capture->mode != CU_STREAM_CAPTURE_MODE_RELAXED
                             : capture->mode == CU_STREAM_CAPTURE_MODE_GLOBAL &&
                                   thread_mode == CU_STREAM_CAPTURE_MODE_GLOBAL;
        if (forbidden)
            result = invalidate(capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    }
    return result;
}

CUresult capture_check_context(CUcontext context)
{
    CUresult result = CUDA_SUCCESS;
    for (struct capture *capture = captures; capture; capture = capture->next)
        if (capture->streams[0]->object.context == context)
            result = invalidate(capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    return result;
}

CUresult capture_check_legacy(CUstream stream, bool invalidates)
{
    if (stream != stream->object.context->legacy)
        return CUDA_SUCCESS;
    for (struct capture *capture = captures; capture; capture = capture->next) {
        for (size_t i = 0; i < capture->stream_count; i++) {
            const struct queue *queue = capture->streams[i]->queue;
            if (queue->context == stream->object.context && queue->blocking)
                return invalidates ? invalidate(capture, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT)
                                   : CUDA_ERROR_STREAM_CAPTURE_IMPLICIT;
        }
    }
    return CUDA_SUCCESS;
}

CUresult capture_forbid(CUstream stream)
{
    if (stream->capture)
        return invalidate(stream->capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    return capture_check_legacy(stream, true);
}

static struct capture *capture_of(CUevent event)
{
    struct capture *capture = captures;
    while (capture && capture->id != event->capture_id)
        capture = capture->next;
    return capture;
}

CUresult capture_check_event(CUevent event)
{
    struct capture *capture = capture_of(event);
    return capture ? invalidate(capture, CUDA_ERROR_CAPTURED_EVENT) : CUDA_SUCCESS;
}

CUresult capture_add(CUstream stream, struct op op)
{
    if (stream->capture->invalid) {
        free(op.data);
        return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
    }
    CUgraphNode node =
        graph_add(stream->capture->graph, op, NULL, stream->frontier.nodes, stream->frontier.count);
    stream->frontier.count = 0;
    node_list_add(&stream->frontier, node);
    return CUDA_SUCCESS;
}

static void merge(struct node_list *into, const CUgraphNode *nodes, size_t count)
{
    for (size_t i = 0; i < count; i++)
        node_list_add(into, nodes[i]);
}

CUresult capture_record(CUstream stream, CUevent event)
{
    if (stream->capture->invalid)
        return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
    event->capture_id = stream->capture->id;
    event->frontier.count = 0;
    merge(&event->frontier, stream->frontier.nodes, stream->frontier.count);
    return CUDA_SUCCESS;
}

CUresult capture_wait(CUstream stream, CUevent event)
{
    struct capture *capture = capture_of(event);
    if (!capture)
        return stream->capture ? invalidate(stream->capture, CUDA_ERROR_STREAM_CAPTURE_ISOLATION)
                               : CUDA_ERROR_INVALID_VALUE;
    if (stream == stream->object.context->legacy)
        return invalidate(capture, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
    if (!stream->capture)
        join(capture, stream);
    if (stream->capture != capture)
        return invalidate(stream->capture, CUDA_ERROR_STREAM_CAPTURE_MERGE);
    merge(&stream->frontier, event->frontier.nodes, event->frontier.count);
    return CUDA_SUCCESS;
}

API(cuThreadExchangeStreamCaptureMode, CUstreamCaptureMode *mode)
{
    ENTER(NEEDS_INIT);
    REQUIRE(mode && *mode <= CU_STREAM_CAPTURE_MODE_RELAXED);
    CUstreamCaptureMode before = thread_mode;
    thread_mode = *mode;
    *mode = before;
    return CUDA_SUCCESS;
}

STREAM_API_SINCE(10010, cuStreamBeginCapture_v2, _ptsz, CUstream stream, CUstreamCaptureMode mode)
{
    static unsigned long long last_id;
    ENTER(NEEDS_INIT);
    TRY(stream_resolve(&stream));
    REQUIRE(mode <= CU_STREAM_CAPTURE_MODE_RELAXED);
    if (stream == stream->object.context->legacy)
        return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    if (stream->capture)
        return CUDA_ERROR_ILLEGAL_STATE;
    struct capture capture = {.id = ++last_id,
                              .mode = mode,
                              .thread = pthread_self(),
                              .graph = graph_create(),
                              .next = captures};
    captures = duplicate(&capture, sizeof capture);
    join(captures, stream);
    return CUDA_SUCCESS;
}

/* Every branch must lead back to the stream that began the capture. */
static bool is_joined(const struct capture *capture)
{
    const struct node_list *all = &capture->graph->all;
    for (size_t i = 0; i < all->count; i++)
        all->nodes[i]->visited = node_list_has(&capture->streams[0]->frontier, all->nodes[i]);
    for (size_t i = all->count; i-- > 0;) {
        CUgraphNode node = all->nodes[i];
        if (!node->visited)
            return false;
        for (size_t j = 0; j < node->needs.count; j++)
            node->needs.nodes[j]->visited = true;
    }
    return true;
}

STREAM_API(cuStreamEndCapture, CUstream stream, CUgraph *graph)
{
    ENTER(NEEDS_INIT);
    TRY(stream_resolve(&stream));
    struct capture *capture = stream->capture;
    if (!capture)
        return CUDA_ERROR_ILLEGAL_STATE;
    if (capture->streams[0] != stream)
        return invalidate(capture, CUDA_ERROR_STREAM_CAPTURE_UNMATCHED);
    if (capture->mode != CU_STREAM_CAPTURE_MODE_RELAXED &&
        !pthread_equal(capture->thread, pthread_self()))
        return invalidate(capture, CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD);
    CUresult result = CUDA_SUCCESS;
    if (capture->invalid)
        result = CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
    else if (!is_joined(capture))
        result = CUDA_ERROR_STREAM_CAPTURE_UNJOINED;
    if (graph)
        *graph = result == CUDA_SUCCESS ? capture->graph : NULL;
    if (graph && *graph)
        capture->graph = NULL;
    capture_destroy(capture);
    return result;
}

static CUresult get_status(CUstream *stream, CUstreamCaptureStatus *status)
{
    REQUIRE(status);
    TRY(stream_resolve(stream));
    TRY(capture_check_legacy(*stream, false));
    const struct capture *capture = (*stream)->capture;
    *status = CU_STREAM_CAPTURE_STATUS_NONE;
    if (capture)
        *status = capture->invalid ? CU_STREAM_CAPTURE_STATUS_INVALIDATED
                                   : CU_STREAM_CAPTURE_STATUS_ACTIVE;
    return CUDA_SUCCESS;
}

STREAM_API(cuStreamIsCapturing, CUstream stream, CUstreamCaptureStatus *status)
{
    ENTER(NEEDS_INIT);
    return get_status(&stream, status);
}

STREAM_API_SINCE(12030, cuStreamGetCaptureInfo_v3, _ptsz, CUstream stream,
                 CUstreamCaptureStatus *status, cuuint64_t *id, CUgraph *graph,
                 const CUgraphNode **frontier, const CUgraphEdgeData **edges, size_t *count)
{
    static const CUgraphEdgeData plain_edges[256];
    ENTER(NEEDS_INIT);
    TRY(get_status(&stream, status));
    if (*status != CU_STREAM_CAPTURE_STATUS_ACTIVE)
        return CUDA_SUCCESS;
    REQUIRE(!edges || stream->frontier.count <= COUNT(plain_edges));
    if (id)
        *id = stream->capture->id;
    if (graph)
        *graph = stream->capture->graph;
    if (frontier)
        *frontier = stream->frontier.nodes;
    if (edges)
        *edges = plain_edges;
    if (count)
        *count = stream->frontier.count;
    return CUDA_SUCCESS;
}
