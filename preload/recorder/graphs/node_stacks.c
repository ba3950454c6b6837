/* Remembers where each graph node was captured or added. */
#include <stdlib.h>

#include "preload/recorder/collectives/collectives.h"
#include "preload/recorder/gpu/gpu.h"
#include "preload/recorder/graphs/graphs.h"
#include "preload/recorder/map.h"

static PER_PROCESS struct {
    pthread_mutex_t lock;
    struct map by_node; /* the values are stacks */
} sites;

static void set_site(CUgraphNode node, uint32_t stack)
{
    pthread_mutex_lock(&sites.lock);
    if (stack)
        map_put(&sites.by_node, (uint64_t)node, (void *)(uintptr_t)stack);
    else
        map_remove(&sites.by_node, (uint64_t)node);
    pthread_mutex_unlock(&sites.lock);
}

uint32_t site_of(CUgraphNode node)
{
    pthread_mutex_lock(&sites.lock);
    uint32_t stack = (uint32_t)(uintptr_t)map_get(&sites.by_node, (uint64_t)node);
    pthread_mutex_unlock(&sites.lock);
    return stack;
}

/* The new node is what the stream's next one will depend on. */
static void set_newest_site(struct record *record, CUstream stream)
{
    CUstreamCaptureStatus status;
    const CUgraphNode *nodes;
    const CUgraphEdgeData *edges;
    size_t count = 0;
    if (record->result == CUDA_SUCCESS &&
        DRIVER(cuStreamGetCaptureInfo_v3, stream, &status, NULL, NULL, &nodes, &edges, &count) ==
            CUDA_SUCCESS &&
        status == CU_STREAM_CAPTURE_STATUS_ACTIVE && count == 1)
        set_site(nodes[0], record_stack(record));
}

void site_captured(struct record *record)
{
    if (record->captured)
        set_newest_site(record, record->captured);
}

/* An allocation or a free, whose stream no handler may have asked about. */
void site_memory_captured(struct record *record)
{
    if (!captures_open() || record->api->stream == API_NO_ARG)
        return;
    CUstream stream = record_stream_handle(record);
    if (!stream && (record->api->flags & API_PER_THREAD))
        stream = CU_STREAM_PER_THREAD;
    if (stream && stream != CU_STREAM_LEGACY)
        set_newest_site(record, stream);
}

static bool get_child(CUgraphNode node, CUgraph *child)
{
    CUgraphNodeType type;
    return DRIVER(cuGraphNodeGetType, node, &type) == CUDA_SUCCESS &&
           type == CU_GRAPH_NODE_TYPE_GRAPH &&
           DRIVER(cuGraphChildGraphNodeGetGraph, node, child) == CUDA_SUCCESS;
}

/* A clone lists its nodes in the order of the original. Without an original, sites are dropped. */
static void copy_sites(CUgraph original, CUgraph clone)
{
    size_t count, original_count = 0;
    CUgraphNode *nodes = graph_list_nodes(clone, &count);
    CUgraphNode *originals = original ? graph_list_nodes(original, &original_count) : NULL;
    for (size_t i = 0; i < count; i++) {
        CUgraphNode from = originals && original_count == count ? originals[i] : NULL;
        CUgraph child, original_child = NULL;
        set_site(nodes[i], site_of(from));
        if (get_child(nodes[i], &child))
            copy_sites(from && get_child(from, &original_child) ? original_child : NULL, child);
    }
    free(nodes);
    free(originals);
}

/* The graph of which the call makes a child graph, by cloning or by moving it; or NULL. */
static CUgraph child_added(const struct record *record)
{
    uint64_t last = record->args[record->api->param_count - 1];
    if (record->entry == API_cuGraphAddNode || record->entry == API_cuGraphAddNode_v2 ||
        record->entry == API_cuGraphAddNode_v3)
        return node_params_child((const CUgraphNodeParams *)last);
    return record->entry == API_cuGraphAddChildGraphNode ? (CUgraph)last : NULL;
}

void site_node_added(struct record *record)
{
    CUgraphNode node = (CUgraphNode)(record->value = record_output(record, 0));
    CUgraph child;
    if (!node)
        return;
    set_site(node, record_stack(record));
    CUgraph given = child_added(record);
    if (given)
        collectives_graph_copied((uint64_t)given, record->args[1]);
    if (given && get_child(node, &child) && child != given)
        copy_sites(given, child);
}

void site_node_set(struct record *record)
{
    if (record->result == CUDA_SUCCESS)
        set_site((CUgraphNode)record->args[0], record_stack(record));
}

void site_graph_cloned(struct record *record)
{
    if (!(record->value = record_output(record, 0)))
        return;
    copy_sites((CUgraph)record->args[1], (CUgraph)record->value);
    collectives_graph_copied(record->args[1], record->value);
}

void sites_forget(CUgraph graph)
{
    if (graph && !LOAD(page->header.failed) && !LOAD(page->header.exited))
        copy_sites(NULL, graph);
}
