/* Executable graphs. A replay runs the nodes one at a time, in an order that keeps the edges. */
#include "tests/fakes/cuda/driver.h"
#include "tests/fakes/cuda/graph_nodes.h"

#include <stdlib.h>
#include <string.h>

struct CUgraphExec_st {
    struct object object;
    CUgraph graph;
    unsigned long long flags;
    struct node_list disabled;
    struct point launched; /* the end of its latest launch */
    bool has_entry;        /* the launch in progress has taken its own */
};

static bool is_ready(CUgraphNode node)
{
    for (size_t i = 0; i < node->needs.count; i++)
        if (!node->needs.nodes[i]->visited)
            return false;
    return !node->visited;
}

static CUresult walk(CUgraphExec exec, CUgraph graph, CUstream stream);

static CUresult visit(CUgraphExec exec, CUgraphNode node, CUstream stream)
{
    node->visited = true;
    if (node->child)
        return walk(exec, node->child, stream);
    if (!stream || node_list_has(&exec->disabled, node))
        return CUDA_SUCCESS;
    struct op op = op_copy(&node->op);
    op.entry = op.kind == OP_VALUES ? ENTRY_ASIDE : exec->has_entry ? ENTRY_NONE : ENTRY_OWN;
    exec->has_entry |= op.entry == ENTRY_OWN;
    stream_push(stream, op);
    return CUDA_SUCCESS;
}

/* The branches take turns, and a value is written before the node beside it can fault. */
static CUresult take_turn(CUgraphExec exec, CUgraph graph, CUstream stream, size_t *done)
{
    struct node_list ready = {0};
    for (int values = 1; values >= 0; values--)
        for (size_t i = 0; i < graph->all.count; i++)
            if ((graph->all.nodes[i]->op.kind == OP_VALUES) == values &&
                is_ready(graph->all.nodes[i]))
                APPEND(ready.nodes, ready.count, graph->all.nodes[i]);
    CUresult result = CUDA_SUCCESS;
    for (size_t i = 0; i < ready.count && result == CUDA_SUCCESS; i++)
        result = visit(exec, ready.nodes[i], stream);
    *done += ready.count;
    free(ready.nodes);
    return result;
}

/* Submits the nodes, or with no stream only checks that they have no cycle. */
static CUresult walk(CUgraphExec exec, CUgraph graph, CUstream stream)
{
    const struct node_list *all = &graph->all;
    const char *order = getenv("FAKE_CUDA_GRAPH_ORDER");
    bool as_added = !stream || (order && strcmp(order, "added") == 0);
    for (size_t i = 0; i < all->count; i++)
        all->nodes[i]->visited = false;
    for (size_t done = 0; done < all->count;) {
        size_t before = done;
        if (!as_added)
            TRY(take_turn(exec, graph, stream, &done));
        for (size_t i = 0; as_added && i < all->count; i++) {
            if (is_ready(all->nodes[i])) {
                TRY(visit(exec, all->nodes[i], stream));
                done++;
            }
        }
        REQUIRE(done > before);
    }
    return CUDA_SUCCESS;
}

static CUresult instantiate(CUgraphExec *exec, CUgraph graph, unsigned long long flags)
{
    REQUIRE(exec && IS(graph, GRAPH));
    TRY(walk(NULL, graph, NULL));
    *exec = object_create(EXEC, sizeof **exec, context_current());
    (*exec)->graph = graph_clone(graph);
    (*exec)->flags = flags & ~(unsigned long long)CUDA_GRAPH_INSTANTIATE_FLAG_UPLOAD;
    return CUDA_SUCCESS;
}

API_SINCE(11040, cuGraphInstantiateWithFlags, CUgraphExec *exec, CUgraph graph,
          unsigned long long flags)
{
    ENTER(NEEDS_HEALTH);
    return instantiate(exec, graph, flags);
}

STREAM_API_SINCE(12000, cuGraphInstantiateWithParams, _ptsz, CUgraphExec *exec, CUgraph graph,
                 CUDA_GRAPH_INSTANTIATE_PARAMS *params)
{
    ENTER(NEEDS_HEALTH);
    REQUIRE(params);
    CUresult result = instantiate(exec, graph, params->flags);
    params->hErrNode_out = NULL;
    params->result_out =
        result == CUDA_SUCCESS ? CUDA_GRAPH_INSTANTIATE_SUCCESS : CUDA_GRAPH_INSTANTIATE_ERROR;
    return result;
}

API_SINCE(12000, cuGraphExecGetFlags, CUgraphExec exec, cuuint64_t *flags)
{
    ENTER(NEEDS_INIT);
    REQUIRE(IS(exec, EXEC) && flags);
    *flags = exec->flags;
    return CUDA_SUCCESS;
}

API(cuGraphExecDestroy, CUgraphExec exec)
{
    ENTER(NEEDS_INIT);
    REQUIRE(IS(exec, EXEC));
    graph_destroy(exec->graph);
    free(exec->disabled.nodes);
    object_destroy(exec);
    return CUDA_SUCCESS;
}

STREAM_API(cuGraphUpload, CUgraphExec exec, CUstream stream)
{
    ENTER(NEEDS_INIT);
    REQUIRE(IS(exec, EXEC));
    TRY(stream_resolve(&stream));
    queue_follow(stream->queue, exec->launched);
    return CUDA_SUCCESS;
}

STREAM_API(cuGraphLaunch, CUgraphExec exec, CUstream stream)
{
    ENTER(NEEDS_INIT);
    TRY(stream_resolve(&stream));
    REQUIRE(IS(exec, EXEC));
    TRY(capture_forbid(stream));
    TRY(stream_make_room(stream));
    queue_follow(stream->queue, exec->launched);
    exec->has_entry = false;
    TRY(walk(exec, exec->graph, stream));
    exec->launched = queue_end(stream->queue);
    return queue_make_room(stream->queue, ENTRY_ASIDE);
}

/* The executable graph's own node for one of the program's, at any depth. */
static CUgraphNode find(CUgraph graph, CUgraphNode original)
{
    CUgraphNode found = graph_find_copy(graph, original);
    for (size_t i = 0; !found && i < graph->all.count; i++)
        if (graph->all.nodes[i]->child)
            found = find(graph->all.nodes[i]->child, original);
    return found;
}

/* Takes over the operation's data. */
static CUresult set_op(CUgraphExec exec, CUgraphNode original, struct op op)
{
    CUgraphNode node = IS(exec, EXEC) ? find(exec->graph, original) : NULL;
    if (!node || node->op.kind != op.kind) {
        free(op.data);
        return CUDA_ERROR_INVALID_VALUE;
    }
    free(node->op.data);
    node->op = op;
    return CUDA_SUCCESS;
}

API(cuGraphExecMemcpyNodeSetParams, CUgraphExec exec, CUgraphNode node, const CUDA_MEMCPY3D *copy,
    CUcontext context)
{
    ENTER(NEEDS_INIT);
    TRY(context_usable(context));
    struct op op;
    TRY(op_init_copy_node(&op, copy));
    return set_op(exec, node, op);
}

API(cuGraphExecMemsetNodeSetParams, CUgraphExec exec, CUgraphNode node,
    const CUDA_MEMSET_NODE_PARAMS *set, CUcontext context)
{
    ENTER(NEEDS_INIT);
    TRY(context_usable(context));
    struct op op;
    TRY(op_init_set(&op, set));
    return set_op(exec, node, op);
}

API(cuGraphExecHostNodeSetParams, CUgraphExec exec, CUgraphNode node,
    const CUDA_HOST_NODE_PARAMS *host)
{
    ENTER(NEEDS_INIT);
    REQUIRE(host && host->fn);
    return set_op(exec, node, (struct op){.kind = OP_HOST, .host = *host});
}

API_SINCE(11060, cuGraphNodeSetEnabled, CUgraphExec exec, CUgraphNode original, unsigned enabled)
{
    ENTER(NEEDS_INIT);
    REQUIRE(IS(exec, EXEC) && find(exec->graph, original));
    CUgraphNode node = find(exec->graph, original);
    for (size_t i = 0; i < exec->disabled.count; i++)
        if (exec->disabled.nodes[i] == node)
            exec->disabled.nodes[i] = NULL;
    if (!enabled)
        node_list_add(&exec->disabled, node);
    return CUDA_SUCCESS;
}

API_SINCE(12000, cuGraphExecKernelNodeSetParams_v2, CUgraphExec exec, CUgraphNode node,
          const CUDA_KERNEL_NODE_PARAMS *params)
{
    ENTER(NEEDS_INIT);
    REQUIRE(IS(exec, EXEC));
    return node_set_kernel(find(exec->graph, node), params);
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

/* The nodes stay, so the program still names them by the graph that it instantiated. */
static void take_parameters(CUgraph graph, CUgraph from)
{
    for (size_t i = 0; i < graph->all.count; i++) {
        CUgraphNode node = graph->all.nodes[i];
        free(node->op.data);
        node->op = op_copy(&from->all.nodes[i]->op);
        if (node->child)
            take_parameters(node->child, from->all.nodes[i]->child);
    }
}

API_SINCE(11010, cuGraphExecChildGraphNodeSetParams, CUgraphExec exec, CUgraphNode original,
          CUgraph child)
{
    ENTER(NEEDS_INIT);
    REQUIRE(IS(exec, EXEC) && IS(child, GRAPH));
    CUgraphNode node = find(exec->graph, original);
    REQUIRE(node && node->child && compare(node->child, child) == CU_GRAPH_EXEC_UPDATE_SUCCESS);
    take_parameters(node->child, child);
    return CUDA_SUCCESS;
}

API_SINCE(12000, cuGraphExecUpdate_v2, CUgraphExec exec, CUgraph graph,
          CUgraphExecUpdateResultInfo *info)
{
    ENTER(NEEDS_INIT);
    REQUIRE(IS(exec, EXEC) && IS(graph, GRAPH) && info);
    *info = (CUgraphExecUpdateResultInfo){.result = compare(exec->graph, graph)};
    if (info->result != CU_GRAPH_EXEC_UPDATE_SUCCESS)
        return CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE;
    take_parameters(exec->graph, graph);
    return CUDA_SUCCESS;
}
