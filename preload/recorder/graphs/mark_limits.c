/* What marked copies may take from the program: memory, and connections to the GPU. */
#include "preload/recorder/gpu/gpu.h"
#include "preload/recorder/graphs/marks.h"

/* A node takes 2.6 KiB on the GPU and 8 on the host, so the copies stay under 0.3% of a GPU. */
#define GPU_BYTES_PER_NODE (1024 * 1024)
#define GPU_FREE_SHARE 32

/* For work that is launched later, which a node may be waiting for. */
#define SPARE_CONNECTIONS 2

static PER_PROCESS struct {
    int64_t nodes;
    /* The newest marked launch on each stream. Indexes rise also when a slot changes hands. */
    struct {
        uint64_t index;
        uint32_t connections;
    } launches[PAGE_STREAMS];
} used;

bool mark_memory_take(uint32_t nodes)
{
    size_t available, total;
    if (DRIVER(cuMemGetInfo_v2, &available, &total) != CUDA_SUCCESS ||
        available < total / GPU_FREE_SHARE)
        return false;
    if ((uint64_t)ADD(used.nodes, nodes) <= total / GPU_BYTES_PER_NODE)
        return true;
    mark_memory_give(nodes);
    return false;
}

void mark_memory_give(uint32_t nodes)
{
    ADD(used.nodes, -(int64_t)nodes);
}

static uint32_t connections_of(const struct mark_plan *plan)
{
    return plan->in_line ? 1 : 2 * plan->words.count;
}

static uint32_t connections_held(struct stream *stream)
{
    uint64_t queued = LOAD(stream->last_issued);
    if (LOAD(stream->slot->confirmed) >= queued)
        return 0;
    uint64_t done = queue_refresh(stream);
    uint32_t slot = stream_slot(stream);
    return done < LOAD(used.launches[slot].index) ? LOAD(used.launches[slot].connections)
                                                  : done < queued;
}

/* A mark holds a connection while it waits for its node. With none left, all streams wait too. */
bool marks_leave_connections(const struct stream *own, const struct mark_plan *plan)
{
    uint32_t held = connections_of(plan) + SPARE_CONNECTIONS;
    struct stream *stream;
    for (uint32_t i = 0; (stream = stream_in_slot(i)); i++)
        if (stream != own && LOAD(stream->context) == own->context)
            held += connections_held(stream);
    return held <= (uint32_t)streams_connections();
}

void marks_launched(struct position position, const struct mark_plan *plan)
{
    STORE(used.launches[position.slot].connections, connections_of(plan));
    STORE(used.launches[position.slot].index, position.index);
}
