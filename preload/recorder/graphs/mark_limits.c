/* What marked copies may take from the program: memory, and connections to the GPU. */
#include "preload/recorder/gpu/gpu.h"
#include "preload/recorder/graphs/marks.h"
#include "preload/recorder/resources/resources.h"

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
    /* Graph launches are counted, and each notes which streams got work since the one before. */
    uint64_t rounds;
    struct {
        uint64_t index, round;
    } work[PAGE_STREAMS];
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

static bool got_work_since(const struct stream *stream, uint64_t earlier, uint64_t round)
{
    uint32_t slot = stream_slot(stream);
    uint64_t index = LOAD(stream->last_issued);
    if (LOAD(used.work[slot].index) != index) {
        STORE(used.work[slot].index, index);
        STORE(used.work[slot].round, round);
    }
    return LOAD(used.work[slot].round) > earlier;
}

bool graph_was_warmed_up(const struct graph *graph)
{
    for (uint32_t v = 0; v < graph->topology->count; v++) {
        const struct page_op *op = &graph->nodes[v].op;
        const struct kernel *kernel = op->kind == OP_KERNEL ? kernel_by_id(op->subject) : NULL;
        if (kernel && !LOAD(kernel->launches))
            return false;
    }
    return true;
}

/*
 * A mark holds a connection while it waits for its node, and once there are more streams than free
 * connections, the driver puts one behind it. That one may bring what the node waits for. The
 * streams that will get work during a replay are taken to be those that did since the replay
 * before, or all that exist if the program has yet to show how it runs these kernels.
 */
bool marks_leave_connections(const struct stream *own, struct mark_plan *plan)
{
    uint64_t earlier = LOAD(plan->last_round), round = ADD(used.rounds, 1);
    STORE(plan->last_round, round);
    int held = (int)connections_of(plan), busy = 0, expected = 0;
    struct stream *stream;
    for (uint32_t i = 0; (stream = stream_in_slot(i)); i++) {
        bool got_work = got_work_since(stream, earlier, round);
        if (stream == own || LOAD(stream->context) != own->context)
            continue;
        int connections = (int)connections_held(stream);
        held += connections;
        busy += connections > 0;
        expected += got_work && !connections;
    }
    if (plan->in_line) /* deep mode is asked for in order to find the node */
        expected = 0;
    else if (!LOAD(plan->has_run) && expected < streams_alive() - busy)
        expected = streams_alive() - busy;
    return held + (expected > SPARE_CONNECTIONS ? expected : SPARE_CONNECTIONS) <=
           streams_connections();
}

void marks_launched(struct position position, const struct mark_plan *plan)
{
    STORE(used.launches[position.slot].connections, connections_of(plan));
    STORE(used.launches[position.slot].index, position.index);
}

bool marks_unconfirmed(const struct stream *stream)
{
    uint32_t slot = stream_slot(stream);
    return queue_done(slot) < LOAD(used.launches[slot].index);
}
