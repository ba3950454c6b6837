/* Executable graphs. A replay runs the nodes one at a time, in an order that keeps the edges. */
#include "tests/fakes/cuda/driver.h"

#include <stdlib.h>

struct CUgraphExec_st {
    struct object object;
    CUgraph graph;
};

static bool is_ready(CUgraphNode node)
{
    for (size_t i = 0; i < node->needs.count; i++)
        if (!node->needs.nodes[i]->visited)
            return false;
    return !node->visited;
}

/* Submits the nodes, or with no stream only checks that they have no cycle. */
static CUresult walk(CUgraph graph, CUstream stream)
{
    const struct node_list *all = &graph->all;
    for (size_t i = 0; i < all->count; i++)
        all->nodes[i]->visited = false;
    for (size_t done = 0; done < all->count;) {
        size_t before = done;
        for (size_t i = 0; i < all->count; i++) {
            CUgraphNode node = all->nodes[i];
            if (!is_ready(node))
                continue;
            node->visited = true;
            done++;
            if (node->child)
                TRY(walk(node->child, stream));
            else if (stream)
                stream_push(stream, op_copy(&node->op));
        }
        REQUIRE(done > before);
    }
    return CUDA_SUCCESS;
}

static CUresult instantiate(CUgraphExec *exec, CUgraph graph)
{
    REQUIRE(exec && IS(graph, GRAPH));
    TRY(walk(graph, NULL));
    *exec = object_create(EXEC, sizeof **exec, context_current());
    (*exec)->graph = graph_clone(graph);
    return CUDA_SUCCESS;
}

API_SINCE(11040, cuGraphInstantiateWithFlags, CUgraphExec *exec, CUgraph graph,
          unsigned long long flags)
{
    ENTER(NEEDS_HEALTH);
    (void)flags;
    return instantiate(exec, graph);
}

STREAM_API_SINCE(12000, cuGraphInstantiateWithParams, _ptsz, CUgraphExec *exec, CUgraph graph,
                 CUDA_GRAPH_INSTANTIATE_PARAMS *params)
{
    ENTER(NEEDS_HEALTH);
    REQUIRE(params);
    CUresult result = instantiate(exec, graph);
    params->hErrNode_out = NULL;
    params->result_out =
        result == CUDA_SUCCESS ? CUDA_GRAPH_INSTANTIATE_SUCCESS : CUDA_GRAPH_INSTANTIATE_ERROR;
    return result;
}

API(cuGraphExecDestroy, CUgraphExec exec)
{
    ENTER(NEEDS_INIT);
    REQUIRE(IS(exec, EXEC));
    graph_destroy(exec->graph);
    object_destroy(exec);
    return CUDA_SUCCESS;
}

STREAM_API(cuGraphUpload, CUgraphExec exec, CUstream stream)
{
    ENTER(NEEDS_INIT);
    REQUIRE(IS(exec, EXEC));
    return stream_resolve(&stream);
}

STREAM_API(cuGraphLaunch, CUgraphExec exec, CUstream stream)
{
    ENTER(NEEDS_INIT);
    TRY(stream_resolve(&stream));
    REQUIRE(IS(exec, EXEC));
    TRY(capture_forbid(stream));
    TRY(stream_make_room(stream));
    return walk(exec->graph, stream);
}

API_SINCE(12000, cuGraphExecKernelNodeSetParams_v2, CUgraphExec exec, CUgraphNode node,
          const CUDA_KERNEL_NODE_PARAMS *params)
{
    ENTER(NEEDS_INIT);
    REQUIRE(IS(exec, EXEC));
    return node_set_kernel(graph_find_copy(exec->graph, node), params);
}

static size_t position(CUgraphNode node)
{
    size_t i = 0;
    while (node->graph->all.nodes[i] != node)
        i++;
    return i;
}

static CUgraphExecUpdateResult compare(CUgraph before, CUgraph after)
{
    if (before->all.count != after->all.count)
        return CU_GRAPH_EXEC_UPDATE_ERROR_TOPOLOGY_CHANGED;
    for (size_t i = 0; i < before->all.count; i++) {
        CUgraphNode a = before->all.nodes[i], b = after->all.nodes[i];
        if (a->needs.count != b->needs.count)
            return CU_GRAPH_EXEC_UPDATE_ERROR_TOPOLOGY_CHANGED;
        for (size_t j = 0; j < a->needs.count; j++)
            if (position(a->needs.nodes[j]) != position(b->needs.nodes[j]))
                return CU_GRAPH_EXEC_UPDATE_ERROR_TOPOLOGY_CHANGED;
        if (a->op.kind != b->op.kind || !a->child != !b->child)
            return CU_GRAPH_EXEC_UPDATE_ERROR_NODE_TYPE_CHANGED;
        CUgraphExecUpdateResult inner =
            a->child ? compare(a->child, b->child) : CU_GRAPH_EXEC_UPDATE_SUCCESS;
        if (inner != CU_GRAPH_EXEC_UPDATE_SUCCESS)
            return inner;
    }
    return CU_GRAPH_EXEC_UPDATE_SUCCESS;
}

API_SINCE(12000, cuGraphExecUpdate_v2, CUgraphExec exec, CUgraph graph,
          CUgraphExecUpdateResultInfo *info)
{
    ENTER(NEEDS_INIT);
    REQUIRE(IS(exec, EXEC) && IS(graph, GRAPH) && info);
    *info = (CUgraphExecUpdateResultInfo){.result = compare(exec->graph, graph)};
    if (info->result != CU_GRAPH_EXEC_UPDATE_SUCCESS)
        return CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE;
    /* The program still names the nodes by the graph that it instantiated. */
    CUgraph updated = graph_clone(graph);
    for (size_t i = 0; i < updated->all.count; i++)
        updated->all.nodes[i]->original = exec->graph->all.nodes[i]->original;
    graph_destroy(exec->graph);
    exec->graph = updated;
    return CUDA_SUCCESS;
}
