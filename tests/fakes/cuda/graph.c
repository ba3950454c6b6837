/* The shape of graphs: nodes, edges and clones. */
#include "tests/fakes/cuda/driver.h"
#include "tests/fakes/cuda/graph_nodes.h"

#include <stdlib.h>
#include <string.h>

bool node_list_has(const struct node_list *list, CUgraphNode node)
{
    for (size_t i = 0; i < list->count; i++)
        if (list->nodes[i] == node)
            return true;
    return false;
}

void node_list_add(struct node_list *list, CUgraphNode node)
{
    if (!node_list_has(list, node))
        APPEND(list->nodes, list->count, node);
}

static void node_list_remove(struct node_list *list, CUgraphNode node)
{
    size_t kept = 0;
    for (size_t i = 0; i < list->count; i++)
        if (list->nodes[i] != node)
            list->nodes[kept++] = list->nodes[i];
    list->count = kept;
}

CUgraphNode graph_add(CUgraph graph, struct op op, CUgraph child, const CUgraphNode *needs,
                      size_t count)
{
    CUgraphNode node = object_create(NODE, sizeof *node, NULL);
    node->graph = graph;
    node->op = op;
    node->child = child ? graph_clone(child) : NULL;
    for (size_t i = 0; i < count; i++)
        node_list_add(&node->needs, needs[i]);
    APPEND(graph->all.nodes, graph->all.count, node);
    return node;
}

static void node_destroy(CUgraphNode node)
{
    graph_destroy(node->child);
    free(node->op.data);
    free(node->needs.nodes);
    free(node->arguments);
    object_destroy(node);
}

CUgraph graph_create(void)
{
    return object_create(GRAPH, sizeof(struct CUgraph_st), NULL);
}

void graph_destroy(CUgraph graph)
{
    if (!graph)
        return;
    for (size_t i = 0; i < graph->all.count; i++)
        node_destroy(graph->all.nodes[i]);
    free(graph->all.nodes);
    object_destroy(graph);
}

CUgraphNode graph_find_copy(CUgraph graph, CUgraphNode original)
{
    for (size_t i = 0; original && i < graph->all.count; i++)
        if (graph->all.nodes[i]->original == original)
            return graph->all.nodes[i];
    return NULL;
}

CUgraph graph_clone(CUgraph graph)
{
    CUgraph clone = graph_create();
    for (size_t i = 0; i < graph->all.count; i++) {
        CUgraphNode node = graph->all.nodes[i];
        CUgraphNode copy =
            graph_add(clone, op_copy(&node->op), node->child, node->needs.nodes, node->needs.count);
        copy->original = node;
        copy->first_edge = node->first_edge;
    }
    for (size_t i = 0; i < clone->all.count; i++) {
        struct node_list *needs = &clone->all.nodes[i]->needs;
        for (size_t j = 0; j < needs->count; j++)
            needs->nodes[j] = graph_find_copy(clone, needs->nodes[j]);
    }
    return clone;
}

API(cuGraphCreate, CUgraph *graph, unsigned flags)
{
    ENTER(NEEDS_INIT);
    REQUIRE(graph && flags == 0);
    *graph = graph_create();
    return CUDA_SUCCESS;
}

API(cuGraphDestroy, CUgraph graph)
{
    ENTER(NEEDS_INIT);
    REQUIRE(IS(graph, GRAPH));
    graph_destroy(graph);
    return CUDA_SUCCESS;
}

API(cuGraphClone, CUgraph *clone, CUgraph graph)
{
    ENTER(NEEDS_INIT);
    REQUIRE(clone && IS(graph, GRAPH));
    for (size_t i = 0; i < graph->all.count; i++)
        if (node_allocates(graph->all.nodes[i]) || node_frees(graph->all.nodes[i]))
            return FAIL(CUDA_ERROR_NOT_SUPPORTED, "A graph with memory nodes cannot be cloned");
    *clone = graph_clone(graph);
    return CUDA_SUCCESS;
}

API(cuGraphNodeFindInClone, CUgraphNode *node, CUgraphNode original, CUgraph clone)
{
    ENTER(NEEDS_INIT);
    REQUIRE(node && IS(clone, GRAPH) && graph_find_copy(clone, original));
    *node = graph_find_copy(clone, original);
    return CUDA_SUCCESS;
}

API(cuGraphDestroyNode, CUgraphNode node)
{
    ENTER(NEEDS_INIT);
    REQUIRE(IS(node, NODE));
    struct node_list *all = &node->graph->all;
    node_list_remove(all, node);
    for (size_t i = 0; i < all->count; i++)
        node_list_remove(&all->nodes[i]->needs, node);
    node_destroy(node);
    return CUDA_SUCCESS;
}

/* Without an array the caller learns the count; with one, entries left over are cleared. */
static CUresult hand_out(const struct node_list *list, CUgraphNode *nodes, CUgraphEdgeData *edges,
                         size_t *count)
{
    REQUIRE(count);
    for (size_t i = 0; nodes && i < *count; i++)
        nodes[i] = i < list->count ? list->nodes[i] : NULL;
    if (nodes && edges)
        memset(edges, 0, *count * sizeof *edges);
    if (!nodes || list->count < *count)
        *count = list->count;
    return CUDA_SUCCESS;
}

/* The nodes that need `needed`, or with NULL those that need nothing. */
static CUresult hand_out_followers(CUgraph graph, CUgraphNode needed, CUgraphNode *nodes,
                                   CUgraphEdgeData *edges, size_t *count)
{
    struct node_list found = {0};
    for (size_t i = 0; i < graph->all.count; i++) {
        CUgraphNode node = graph->all.nodes[i];
        if (needed ? node_list_has(&node->needs, needed) : node->needs.count == 0)
            APPEND(found.nodes, found.count, node);
    }
    CUresult result = hand_out(&found, nodes, edges, count);
    free(found.nodes);
    return result;
}

API(cuGraphGetNodes, CUgraph graph, CUgraphNode *nodes, size_t *count)
{
    ENTER(NEEDS_INIT);
    REQUIRE(IS(graph, GRAPH));
    return hand_out(&graph->all, nodes, NULL, count);
}

API(cuGraphGetRootNodes, CUgraph graph, CUgraphNode *nodes, size_t *count)
{
    ENTER(NEEDS_INIT);
    REQUIRE(IS(graph, GRAPH));
    return hand_out_followers(graph, NULL, nodes, NULL, count);
}

API_SINCE(12030, cuGraphNodeGetDependencies_v2, CUgraphNode node, CUgraphNode *nodes,
          CUgraphEdgeData *edges, size_t *count)
{
    ENTER(NEEDS_INIT);
    REQUIRE(IS(node, NODE));
    CUresult result = hand_out(&node->needs, nodes, edges, count);
    if (result == CUDA_SUCCESS && nodes && edges && *count)
        edges[0] = node->first_edge;
    return result;
}

API_SINCE(12030, cuGraphNodeGetDependentNodes_v2, CUgraphNode node, CUgraphNode *nodes,
          CUgraphEdgeData *edges, size_t *count)
{
    ENTER(NEEDS_INIT);
    REQUIRE(IS(node, NODE));
    return hand_out_followers(node->graph, node, nodes, edges, count);
}

API_SINCE(12030, cuGraphGetEdges_v2, CUgraph graph, CUgraphNode *from, CUgraphNode *to,
          CUgraphEdgeData *edges, size_t *count)
{
    ENTER(NEEDS_INIT);
    REQUIRE(IS(graph, GRAPH) && count && !from == !to);
    struct node_list sources = {0}, targets = {0};
    for (size_t i = 0; i < graph->all.count; i++) {
        CUgraphNode node = graph->all.nodes[i];
        for (size_t j = 0; j < node->needs.count; j++) {
            APPEND(sources.nodes, sources.count, node->needs.nodes[j]);
            APPEND(targets.nodes, targets.count, node);
        }
    }
    size_t room = *count;
    hand_out(&sources, from, edges, &room);
    hand_out(&targets, to, NULL, count);
    free(sources.nodes);
    free(targets.nodes);
    return CUDA_SUCCESS;
}

static CUresult change_edges(CUgraph graph, const CUgraphNode *from, const CUgraphNode *to,
                             size_t count, bool add)
{
    REQUIRE(IS(graph, GRAPH) && (!count || (from && to)));
    for (size_t i = 0; i < count; i++) {
        REQUIRE(node_list_has(&graph->all, from[i]) && node_list_has(&graph->all, to[i]));
        REQUIRE(from[i] != to[i] && node_list_has(&to[i]->needs, from[i]) != add);
        (add ? node_list_add : node_list_remove)(&to[i]->needs, from[i]);
    }
    return CUDA_SUCCESS;
}

API_SINCE(12030, cuGraphAddDependencies_v2, CUgraph graph, const CUgraphNode *from,
          const CUgraphNode *to, const CUgraphEdgeData *edges, size_t count)
{
    ENTER(NEEDS_INIT);
    CUresult result = change_edges(graph, from, to, count, true);
    for (size_t i = 0; result == CUDA_SUCCESS && edges && i < count; i++)
        if (to[i]->needs.nodes[0] == from[i])
            to[i]->first_edge = edges[i];
    return result;
}

API_SINCE(12030, cuGraphRemoveDependencies_v2, CUgraph graph, const CUgraphNode *from,
          const CUgraphNode *to, const CUgraphEdgeData *edges, size_t count)
{
    ENTER(NEEDS_INIT);
    (void)edges;
    return change_edges(graph, from, to, count, false);
}
