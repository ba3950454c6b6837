/* A graph's nodes and edges, with its child graphs written out in place. */
#ifndef CUTRACE_PRELOAD_RECORDER_GRAPHS_TOPOLOGY_H
#define CUTRACE_PRELOAD_RECORDER_GRAPHS_TOPOLOGY_H

#include "preload/recorder/dispatch.h"

#define NO_VERTEX UINT32_MAX

/* A child graph is a vertex of CU_GRAPH_NODE_TYPE_GRAPH, its own nodes, and one of this type. */
#define VERTEX_END_OF_CHILD UINT8_MAX

struct vertex {
    uint32_t first_edge, edge_count; /* those that lead to it */
    uint32_t parent;                 /* where the child graph that holds it begins, or NO_VERTEX */
    uint32_t partner;                /* the other end of a child graph, or else itself */
    uint8_t type;                    /* a CUgraphNodeType */
};

struct edge {
    uint32_t from;
    bool implied; /* it ties a child graph's nodes to its two ends, and the driver has none */
    bool partial; /* as a programmatic edge, it does not wait until `from` has finished */
};

/* The versions of an executable graph share one. It does not change once they do. */
struct topology {
    int references;
    uint32_t count, edge_count;
    struct vertex *vertices; /* in the order in which the program added them */
    struct edge *edges;
    uint32_t *order;   /* each vertex comes after those that it depends on; NULL without edges */
    uint32_t work;     /* kernels, copies and fills */
    uint32_t unlisted; /* nodes that could fault and that no vertex describes */
    struct mark_plan *marks; /* or NULL */
};

#pragma GCC visibility push(hidden)

CUgraphNode *graph_list_nodes(CUgraph graph, size_t *count); /* free() it */

/* Also gives each vertex's handle, which both ends of a child graph have. free() those. */
struct topology *topology_read(CUgraph graph, CUgraphNode **handles);
struct topology *topology_hold(struct topology *topology);
void topology_release(struct topology *topology);

/* Whether they have the same nodes and edges, added in the same order. */
bool topology_equal(const struct topology *a, const struct topology *b);
/* Whether `child` has the same nodes as the child graph that begins at vertex `begin`. */
bool topology_has_child(const struct topology *topology, uint32_t begin,
                        const struct topology *child);

#pragma GCC visibility pop

static inline bool vertex_is_work(const struct vertex *vertex)
{
    return vertex->type == CU_GRAPH_NODE_TYPE_KERNEL || vertex->type == CU_GRAPH_NODE_TYPE_MEMCPY ||
           vertex->type == CU_GRAPH_NODE_TYPE_MEMSET;
}

static inline bool vertex_is_memory(const struct vertex *vertex)
{
    return vertex->type == CU_GRAPH_NODE_TYPE_MEM_ALLOC ||
           vertex->type == CU_GRAPH_NODE_TYPE_MEM_FREE;
}

#define FOR_EACH_EDGE_TO(each, topology, v)                                                        \
    for (const struct edge *each = (topology)->edges + (topology)->vertices[v].first_edge,         \
                           *each##_end = each + (topology)->vertices[v].edge_count;                \
         each < each##_end; each++)

#endif
