/* Describes, for a snapshot, a graph's allocations and frees and the edges that order them. */
#include <stdlib.h>

#include "preload/recorder/graphs/graphs.h"

/* These events are written without pauses, so they must fit the state channel together. */
#define EDGES_MAX 8192
#define MEMORY_NODES_MAX 1024
#define EDGES_PER_EVENT 1024

static void describe_edges(const struct graph *graph, uint32_t snapshot)
{
    const struct topology *topology = graph->topology;
    uint64_t *edges = calloc(topology->edge_count + 1, sizeof *edges);
    if (!edges)
        return;
    uint32_t total = 0;
    for (uint32_t v = 0; v < topology->count; v++)
        FOR_EACH_EDGE_TO (edge, topology, v)
            edges[total++] = (uint64_t)edge->from << 32 | v;
    for (uint32_t at = 0; at < total; at += EDGES_PER_EVENT)
        EMIT(snapshot_edges, .snapshot = snapshot, .graph = graph->id, .total = total,
             .edges = {edges + at, total - at < EDGES_PER_EVENT ? total - at : EDGES_PER_EVENT});
    free(edges);
}

void graph_describe_memory(const struct graph *graph, void *snapshot)
{
    const struct topology *topology = graph->topology;
    uint32_t id = *(const uint32_t *)snapshot, count = 0;
    for (uint32_t v = 0; v < topology->count; v++)
        count += vertex_is_memory(&topology->vertices[v]);
    if (!count || count > MEMORY_NODES_MAX || !topology->order || topology->edge_count > EDGES_MAX)
        return;
    for (uint32_t v = 0; v < topology->count; v++) {
        const struct page_op *op = &graph->nodes[v].op;
        if (vertex_is_memory(&topology->vertices[v]))
            EMIT(snapshot_memory_node, .snapshot = id, .graph = graph->id, .vertex = v,
                 .frees = topology->vertices[v].type == CU_GRAPH_NODE_TYPE_MEM_FREE,
                 .address = op->copy.destination, .size = op->copy.size, .stack = op->stack);
    }
    describe_edges(graph, id);
}
