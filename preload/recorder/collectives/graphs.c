/* A captured call runs each time that its graph does, so it is logged then. */
#include <stdlib.h>

#include "preload/recorder/collectives/collectives.h"
#include "preload/recorder/gpu/gpu.h"
#include "preload/recorder/map.h"

static PER_PROCESS struct {
    bool any;
    struct map calls; /* a struct group for each graph and executable graph that has some */
} captured;

static void add_to(uint64_t graph, struct member_call call)
{
    struct group *group = map_get(&captured.calls, graph);
    if (group_add(&group, call) && !map_put(&captured.calls, graph, group)) {
        free(group);
        report_full_table("NCCL calls");
    }
}

bool collective_captured(struct member_call call)
{
    CUstreamCaptureStatus status;
    CUgraph graph;
    if (!captures_possible() || !call.stream || call.stream == CU_STREAM_LEGACY ||
        DRIVER(cuStreamGetCaptureInfo_v3, call.stream, &status, NULL, &graph, NULL, NULL, NULL) !=
            CUDA_SUCCESS ||
        status == CU_STREAM_CAPTURE_STATUS_NONE)
        return false;
    call.logged.flags = LOG_REPLAYED;
    pthread_mutex_lock(&collectives_lock);
    if (status == CU_STREAM_CAPTURE_STATUS_ACTIVE)
        add_to((uint64_t)graph, call);
    STORE(captured.any, true);
    pthread_mutex_unlock(&collectives_lock);
    return true;
}

void collectives_graph_destroyed(uint64_t handle)
{
    if (!LOAD(captured.any))
        return;
    pthread_mutex_lock(&collectives_lock);
    free(map_remove(&captured.calls, handle));
    pthread_mutex_unlock(&collectives_lock);
}

void collectives_graph_copied(uint64_t from, uint64_t to)
{
    if (!LOAD(captured.any) || from == to)
        return;
    pthread_mutex_lock(&collectives_lock);
    const struct group *group = map_get(&captured.calls, from);
    for (uint32_t i = 0; group && i < group->count; i++)
        add_to(to, group->calls[i]);
    pthread_mutex_unlock(&collectives_lock);
}

void collectives_graph_launched(uint64_t handle, struct position position)
{
    if (!LOAD(captured.any))
        return;
    pthread_mutex_lock(&collectives_lock);
    struct group *group = map_get(&captured.calls, handle);
    pthread_mutex_unlock(&collectives_lock);
    if (!group)
        return;
    /* The driver lets only one thread at a time use an executable graph. */
    group_begin(group);
    group_queued(group, NULL, &position);
}
