/*
 * Deep mode's marks inside graphs. They go into a private copy, so the program's own graph keeps
 * its nodes and edges. A graph that cannot be copied or kept in step runs as it is, without marks.
 */
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "preload/recorder/gpu/gpu.h"
#include "preload/recorder/graphs/graphs.h"
#include "preload/recorder/map.h"

#define WORDS_PER_CONTEXT (256 * 1024)

struct shadow {
    CUgraph graph;
    CUgraphExec exec;
    struct context *context;
    uint32_t first_word;
    size_t count;
    CUgraphNode *nodes; /* the copies of the program's top-level nodes */
    struct node_marks *marks;
};

/* With the context current, and nothing running in it. */
void graph_marks_register(struct context *context)
{
    size_t size = WORDS_PER_CONTEXT * sizeof(uint32_t);
    void *words = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (words != MAP_FAILED &&
        DRIVER(cuMemHostRegister_v2, words, size, CU_MEMHOSTREGISTER_DEVICEMAP) == CUDA_SUCCESS &&
        DRIVER(cuMemHostGetDevicePointer_v2, &context->node_marks.device, words, 0) == CUDA_SUCCESS)
        context->node_marks.host = words;
}

static size_t marks_size(size_t edge_count)
{
    return sizeof(struct node_marks) + edge_count * sizeof(uint32_t[2]);
}

static bool read_edges(struct shadow *shadow)
{
    size_t count = 0;
    if (DRIVER(cuGraphGetEdges_v2, shadow->graph, NULL, NULL, NULL, &count) != CUDA_SUCCESS)
        return false;
    CUgraphNode *ends = calloc(2 * count + 1, sizeof(void *));
    CUgraphEdgeData *data = calloc(count + 1, sizeof *data);
    struct node_marks *marks = shadow->marks = calloc(1, marks_size(count));
    struct map positions = {0};
    bool ok = ends && data && marks &&
              (!count || DRIVER(cuGraphGetEdges_v2, shadow->graph, ends, ends + count, data,
                                &count) == CUDA_SUCCESS);
    for (size_t i = 0; ok && i < shadow->count; i++)
        ok = map_put(&positions, (uint64_t)shadow->nodes[i], (void *)(i + 1));
    for (size_t i = 0; ok && i < 2 * count; i++) {
        uintptr_t position = (uintptr_t)map_get(&positions, (uint64_t)ends[i]);
        marks->edges[i % count][i / count] = (uint32_t)position - 1;
        ok = position;
    }
    if (ok) {
        marks->words = shadow->context->node_marks.host + shadow->first_word;
        marks->count = (uint32_t)shadow->count;
        marks->edge_count = (uint32_t)count;
    }
    free(positions.entries);
    free(ends);
    free(data);
    return ok;
}

static CUdeviceptr word_address(const struct shadow *shadow, size_t position)
{
    return shadow->context->node_marks.device + (shadow->first_word + position) * sizeof(uint32_t);
}

static bool add_mark(struct shadow *shadow, size_t position, CUgraphNode *mark)
{
    CUstreamBatchMemOpParams write = {.writeValue = {.operation = CU_STREAM_MEM_OP_WRITE_VALUE_32,
                                                     .address = word_address(shadow, position),
                                                     .value = 1}};
    CUDA_BATCH_MEM_OP_NODE_PARAMS params = {shadow->context->handle, 1, &write, 0};
    return DRIVER(cuGraphAddBatchMemOpNode, mark, shadow->graph, &shadow->nodes[position], 1,
                  &params) == CUDA_SUCCESS;
}

static bool add_edge(struct shadow *shadow, CUgraphNode from, CUgraphNode to)
{
    return DRIVER(cuGraphAddDependencies_v2, shadow->graph, &from, &to, NULL, 1) == CUDA_SUCCESS;
}

/* Each replay begins by clearing the words. A node then waits for its predecessors' marks. */
static bool add_marks(struct shadow *shadow)
{
    CUgraphNode clear, *marks = calloc(shadow->count, sizeof(void *));
    bool *follows = calloc(shadow->count, sizeof *follows);
    CUDA_MEMSET_NODE_PARAMS zeros = {
        .dst = word_address(shadow, 0), .elementSize = 4, .width = shadow->count, .height = 1};
    bool ok = marks && follows &&
              DRIVER(cuGraphAddMemsetNode, &clear, shadow->graph, NULL, 0, &zeros,
                     shadow->context->handle) == CUDA_SUCCESS;
    for (size_t i = 0; ok && i < shadow->count; i++)
        ok = add_mark(shadow, i, &marks[i]);
    for (uint32_t i = 0; ok && i < shadow->marks->edge_count; i++) {
        const uint32_t *edge = shadow->marks->edges[i];
        follows[edge[1]] = true;
        ok = add_edge(shadow, marks[edge[0]], shadow->nodes[edge[1]]);
    }
    for (size_t i = 0; ok && i < shadow->count; i++)
        ok = follows[i] || add_edge(shadow, clear, shadow->nodes[i]);
    free(marks);
    free(follows);
    return ok;
}

static bool copy_graph(struct shadow *shadow, CUgraph graph)
{
    if (DRIVER(cuGraphClone, &shadow->graph, graph) != CUDA_SUCCESS) {
        shadow->graph = NULL;
        return false;
    }
    shadow->nodes = graph_list_nodes(graph, &shadow->count);
    for (size_t i = 0; i < shadow->count; i++)
        if (DRIVER(cuGraphNodeFindInClone, &shadow->nodes[i], shadow->nodes[i], shadow->graph))
            return false;
    return shadow->count;
}

static bool take_words(struct shadow *shadow, const struct shadow *earlier)
{
    if (earlier && earlier->context == shadow->context && earlier->count == shadow->count) {
        shadow->first_word = earlier->first_word;
        return true;
    }
    uint64_t end = ADD(shadow->context->node_marks.used, shadow->count);
    shadow->first_word = (uint32_t)(end - shadow->count);
    return end <= WORDS_PER_CONTEXT;
}

struct shadow *shadow_create(CUgraph graph, CUgraphExec exec, struct shadow *earlier)
{
    struct shadow *shadow = calloc(1, sizeof *shadow);
    cuuint64_t flags = 0;
    DRIVER(cuGraphExecGetFlags, exec, &flags);
    bool ok = shadow && !(flags & CUDA_GRAPH_INSTANTIATE_FLAG_DEVICE_LAUNCH) &&
              (shadow->context = context_current()) && shadow->context->node_marks.host &&
              copy_graph(shadow, graph) && take_words(shadow, earlier) && read_edges(shadow) &&
              add_marks(shadow) &&
              DRIVER(cuGraphInstantiateWithFlags, &shadow->exec, shadow->graph,
                     flags & CUDA_GRAPH_INSTANTIATE_FLAG_USE_NODE_PRIORITY) == CUDA_SUCCESS;
    shadow_destroy(earlier);
    if (ok)
        return shadow;
    shadow_destroy(shadow);
    return NULL;
}

void shadow_destroy(struct shadow *shadow)
{
    if (!shadow)
        return;
    if (shadow->exec && !LOAD(shadow->context->ended))
        DRIVER(cuGraphExecDestroy, shadow->exec);
    if (shadow->graph && !LOAD(shadow->context->ended))
        DRIVER(cuGraphDestroy, shadow->graph);
    free(shadow->nodes);
    free(shadow->marks);
    free(shadow);
}

CUgraphExec shadow_exec(const struct shadow *shadow)
{
    return shadow->exec;
}

bool shadow_set_kernel(struct shadow *shadow, uint32_t top, const CUDA_KERNEL_NODE_PARAMS *params)
{
    return top < shadow->count && DRIVER(cuGraphExecKernelNodeSetParams_v2, shadow->exec,
                                         shadow->nodes[top], params) == CUDA_SUCCESS;
}

struct node_marks *shadow_copy_marks(const struct shadow *shadow)
{
    size_t size = marks_size(shadow->marks->edge_count);
    struct node_marks *copy = malloc(size);
    return copy ? memcpy(copy, shadow->marks, size) : NULL;
}

enum node_progress node_progress(const struct node_marks *marks, uint32_t top)
{
    if (!marks || top >= marks->count)
        return NODE_COULD_HAVE_STARTED;
    if (LOAD(marks->words[top]))
        return NODE_FINISHED;
    for (uint32_t i = 0; i < marks->edge_count; i++)
        if (marks->edges[i][1] == top && !LOAD(marks->words[marks->edges[i][0]]))
            return NODE_WAITING;
    return NODE_COULD_HAVE_STARTED;
}
