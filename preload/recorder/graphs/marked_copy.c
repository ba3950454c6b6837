/* Makes the marked copy of an executable graph, and repeats the program's changes on it. */
#include <stdlib.h>

#include "preload/recorder/gpu/gpu.h"
#include "preload/recorder/graphs/marks.h"

/* Not the flag for launches from the device, where the program's own handle would be used. */
#define FLAGS_COPIED                                                                               \
    (CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH |                                             \
     CUDA_GRAPH_INSTANTIATE_FLAG_USE_NODE_PRIORITY)

/* A clone of one of the program's graphs, while marks are added to it. */
struct clone {
    const struct marked_copy *copy;
    CUgraph graph;
    struct topology *topology;
    CUgraphNode *handles;
};

static bool clone_init(struct clone *clone, const struct marked_copy *copy, CUgraph source)
{
    CUgraph graph;
    *clone = (struct clone){.copy = copy};
    if (DRIVER(cuGraphClone, &graph, source) != CUDA_SUCCESS)
        return false;
    clone->graph = graph;
    clone->topology = topology_read(graph, &clone->handles);
    return clone->topology && clone->topology->order;
}

static void clone_deinit(struct clone *clone)
{
    if (clone->graph)
        DRIVER(cuGraphDestroy, clone->graph);
    topology_release(clone->topology);
    free(clone->handles);
}

/* The clone itself, or the child graph in it that holds the vertex. */
static CUgraph graph_of(const struct clone *clone, uint32_t v)
{
    uint32_t parent = clone->topology->vertices[v].parent;
    CUgraph graph = parent == NO_VERTEX ? clone->graph : NULL;
    if (!graph)
        DRIVER(cuGraphChildGraphNodeGetGraph, clone->handles[parent], &graph);
    return graph;
}

static CUstreamBatchMemOpParams write_to(const struct clone *clone, struct mark mark)
{
    CUdeviceptr words = clone->copy->topology->marks->words.device;
    return (CUstreamBatchMemOpParams){
        .writeValue = {.operation = CU_STREAM_MEM_OP_WRITE_VALUE_32,
                       .address = words + mark.lane * sizeof(uint32_t),
                       .value = mark.value}};
}

static CUgraphNode add_writes(const struct clone *clone, CUgraph graph, const CUgraphNode *after,
                              size_t after_count, CUstreamBatchMemOpParams *writes, unsigned count)
{
    CUDA_BATCH_MEM_OP_NODE_PARAMS params = {clone->copy->context_handle, count, writes, 0};
    CUgraphNode node;
    CUresult result = DRIVER(cuGraphAddBatchMemOpNode, &node, graph, after, after_count, &params);
    return result == CUDA_SUCCESS ? node : NULL;
}

static CUgraphNode add_clearing(const struct clone *clone)
{
    uint32_t lanes = clone->copy->topology->marks->words.count;
    CUstreamBatchMemOpParams *writes = calloc(lanes, sizeof *writes);
    for (uint32_t lane = 0; writes && lane < lanes; lane++)
        writes[lane] = write_to(clone, (struct mark){.lane = lane});
    CUgraphNode node = writes ? add_writes(clone, clone->graph, NULL, 0, writes, lanes) : NULL;
    free(writes);
    return node;
}

static bool add_edge(CUgraph graph, CUgraphNode from, CUgraphNode to)
{
    if (preload->real[API_cuGraphAddDependencies_v2])
        return DRIVER(cuGraphAddDependencies_v2, graph, &from, &to, NULL, 1) == CUDA_SUCCESS;
    return DRIVER(cuGraphAddDependencies, graph, &from, &to, 1) == CUDA_SUCCESS;
}

/* Makes a vertex wait for the marks of those before it, or a root for the clearing. */
static bool wait_for_marks(const struct clone *clone, uint32_t v, const CUgraphNode *marks,
                           CUgraphNode clearing)
{
    if (clearing && !clone->topology->vertices[v].edge_count)
        return add_edge(clone->graph, clearing, clone->handles[v]);
    FOR_EACH_EDGE_TO (edge, clone->topology, v)
        if (!edge->implied && marks[edge->from] &&
            !add_edge(graph_of(clone, v), marks[edge->from], clone->handles[v]))
            return false;
    return true;
}

/* The clone stands for the plan's vertices from `first` on. Only a whole graph has `clearing`. */
static bool add_marks(const struct clone *clone, uint32_t first, CUgraphNode clearing)
{
    const struct mark_plan *plan = clone->copy->topology->marks;
    const struct topology *topology = clone->topology;
    /* Marks on a lane's side branch follow each other, but no edge can leave a child graph. */
    struct last_mark {
        CUgraphNode node;
        CUgraph graph;
    } outer[LANES_MAX], inner[LANES_MAX] = {0}, *previous;
    for (uint32_t lane = 0; lane < LANES_MAX; lane++)
        outer[lane] = (struct last_mark){clearing, clearing ? clone->graph : NULL};
    CUgraphNode *marks = calloc(topology->count + 1, sizeof(void *));
    bool ok = marks;
    for (uint32_t i = 0; ok && i < topology->count; i++) {
        uint32_t v = topology->order[i];
        struct mark mark = plan->after[first + v];
        ok = !plan->in_line || wait_for_marks(clone, v, marks, clearing);
        if (!ok || !mark.value)
            continue;
        CUgraph graph = graph_of(clone, v);
        previous = graph == clone->graph ? &outer[mark.lane] : &inner[mark.lane];
        CUgraphNode after[] = {clone->handles[v], previous->node};
        size_t after_count = !plan->in_line && previous->graph == graph ? 2 : 1;
        CUstreamBatchMemOpParams write = write_to(clone, mark);
        marks[v] = add_writes(clone, graph, after, after_count, &write, 1);
        *previous = (struct last_mark){marks[v], graph};
        ok = marks[v];
    }
    free(marks);
    return ok;
}

/* A clone lists its nodes in the order of the original, which an equal topology bears out. */
static bool clone_whole(struct clone *clone, const struct marked_copy *copy, CUgraph source)
{
    if (!clone_init(clone, copy, source) || !topology_equal(clone->topology, copy->topology))
        return false;
    CUgraphNode clearing = add_clearing(clone);
    return clearing && add_marks(clone, 0, clearing);
}

/* Kernels would update such a node in the program's own graph alone. */
static bool is_updated_by_device(CUgraphNode node)
{
    CUkernelNodeAttrValue value = {0};
    DRIVER(cuGraphKernelNodeGetAttribute, node,
           (CUkernelNodeAttrID)CU_LAUNCH_ATTRIBUTE_DEVICE_UPDATABLE_KERNEL_NODE, &value);
    return value.pad[0];
}

/* The driver clones no graph with memory or conditional nodes. */
static bool can_copy(const struct graph *graph, const struct context *context)
{
    const struct topology *topology = graph->topology;
    if (!context || !LOAD(context->graph_marks) || LOAD(preload->missed_calls) ||
        !topology->order || topology->unlisted || graph->spans_contexts ||
        (graph->context && graph->context != context->handle))
        return false;
    for (uint32_t v = 0; v < topology->count; v++)
        if (vertex_is_memory(&topology->vertices[v]) ||
            (topology->vertices[v].type == CU_GRAPH_NODE_TYPE_KERNEL &&
             is_updated_by_device(graph->nodes[v].handle)))
            return false;
    return true;
}

static struct marked_copy *instantiate(const struct graph *graph, CUgraph source,
                                       struct context *context, cuuint64_t flags, CUgraph *kept)
{
    struct marked_copy *copy = calloc(1, sizeof *copy);
    if (!copy || !mark_memory_take(graph->topology->count)) {
        free(copy);
        return NULL;
    }
    *copy = (struct marked_copy){.context = context,
                                 .context_id = context->id,
                                 .context_handle = context->handle,
                                 .topology = topology_hold(graph->topology)};
    struct clone clone;
    CUgraphExec exec;
    if (clone_whole(&clone, copy, source) &&
        DRIVER(cuGraphInstantiateWithFlags, &exec, clone.graph, flags) == CUDA_SUCCESS) {
        copy->exec = exec;
        copy->handles = clone.handles;
        *kept = clone.graph;
        topology_release(clone.topology);
        return copy;
    }
    clone_deinit(&clone);
    marked_copy_destroy(copy);
    return NULL;
}

struct marked_copy *marked_copy_create(const struct graph *graph, CUgraph source, CUgraphExec own,
                                       CUgraph *clone)
{
    struct topology *topology = graph->topology;
    struct context *context = context_current();
    cuuint64_t flags;
    if (!can_copy(graph, context) || DRIVER(cuGraphExecGetFlags, own, &flags) != CUDA_SUCCESS ||
        (flags & ~(cuuint64_t)FLAGS_COPIED) ||
        !(topology->marks = mark_plan_create(topology, context)))
        return NULL;
    /* None of this may count as an illegal call against a capture that is open. */
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    DRIVER(cuThreadExchangeStreamCaptureMode, &mode);
    struct marked_copy *copy = instantiate(graph, source, context, flags, clone);
    DRIVER(cuThreadExchangeStreamCaptureMode, &mode);
    if (!copy) {
        mark_plan_destroy(topology->marks);
        topology->marks = NULL;
    }
    return copy;
}

void marked_copy_destroy(struct marked_copy *copy)
{
    if (!copy)
        return;
    if (copy->exec && marked_copy_has_context(copy))
        DRIVER(cuGraphExecDestroy, copy->exec);
    mark_memory_give(copy->topology->count);
    topology_release(copy->topology);
    free(copy->handles);
    free(copy);
}

/* The record of a context that has ended may since have been given to another. */
bool marked_copy_has_context(const struct marked_copy *copy)
{
    return !LOAD(copy->context->ended) && copy->context->id == copy->context_id;
}

bool marked_copy_update(struct marked_copy *copy, CUgraph source)
{
    struct clone clone;
    CUgraphExecUpdateResultInfo info;
    bool ok = clone_whole(&clone, copy, source) &&
              DRIVER(cuGraphExecUpdate_v2, copy->exec, clone.graph, &info) == CUDA_SUCCESS;
    clone_deinit(&clone);
    return ok;
}

bool marked_copy_set_child(struct marked_copy *copy, uint32_t vertex, CUgraph child)
{
    const struct topology *topology = copy->topology;
    bool has_marks = false;
    for (uint32_t v = vertex + 1; v < topology->vertices[vertex].partner; v++)
        has_marks |= topology->marks->after[v].value != 0;
    struct clone clone = {0};
    bool ok = !has_marks || (clone_init(&clone, copy, child) &&
                             topology_has_child(topology, vertex, clone.topology) &&
                             add_marks(&clone, vertex + 1, NULL));
    ok = ok && DRIVER(cuGraphExecChildGraphNodeSetParams, copy->exec, copy->handles[vertex],
                      has_marks ? clone.graph : child) == CUDA_SUCCESS;
    clone_deinit(&clone);
    return ok;
}

/* Each of these calls takes the executable graph, the node, and one or two words more. */
bool marked_copy_set_node(struct marked_copy *copy, uint32_t vertex, const struct record *record)
{
    CUresult (*set)(CUgraphExec, CUgraphNode, uint64_t, uint64_t) = preload->real[record->entry];
    unsigned count = record->api->param_count;
    return (count == 3 || count == 4) && set(copy->exec, copy->handles[vertex], record->args[2],
                                             count == 4 ? record->args[3] : 0) == CUDA_SUCCESS;
}

void marked_copy_upload(const struct marked_copy *copy, const struct record *record,
                        CUstream stream)
{
    if (!stream && (record->api->flags & API_PER_THREAD))
        stream = CU_STREAM_PER_THREAD;
    DRIVER(cuGraphUpload, copy->exec, stream);
}
