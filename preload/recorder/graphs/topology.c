#include "preload/recorder/graphs/topology.h"

#include <stdlib.h>
#include <string.h>

#include "preload/recorder/graphs/marks.h"
#include "preload/recorder/map.h"

#define VERTICES_MAX 65536
#define DEPTH_MAX 16

struct reader {
    struct topology *topology;
    CUgraphNode *handles;
    uint32_t vertex_room, edge_room;
    struct map sources; /* from a handle to 1 + the vertex at which its edges begin */
    bool out_of_memory, edges_unknown;
};

CUgraphNode *graph_list_nodes(CUgraph graph, size_t *count)
{
    CUgraphNode *nodes = NULL;
    if (DRIVER(cuGraphGetNodes, graph, NULL, count) != CUDA_SUCCESS || !*count ||
        !(nodes = calloc(*count, sizeof(void *))) ||
        DRIVER(cuGraphGetNodes, graph, nodes, count) != CUDA_SUCCESS)
        *count = 0;
    return nodes;
}

static void *resize(struct reader *reader, void *array, size_t size)
{
    void *resized = realloc(array, size);
    reader->out_of_memory |= !resized;
    return resized ? resized : array;
}

static uint32_t add_vertex(struct reader *reader, CUgraphNode handle, uint8_t type, uint32_t parent)
{
    struct topology *topology = reader->topology;
    if (topology->count == reader->vertex_room) {
        size_t room = reader->vertex_room = reader->vertex_room * 2 + 16;
        topology->vertices = resize(reader, topology->vertices, room * sizeof(struct vertex));
        reader->handles = resize(reader, reader->handles, room * sizeof(void *));
    }
    if (reader->out_of_memory)
        return NO_VERTEX;
    uint32_t v = topology->count++;
    topology->vertices[v] = (struct vertex){.parent = parent, .partner = v, .type = type};
    topology->work += vertex_is_work(&topology->vertices[v]);
    reader->handles[v] = handle;
    reader->edges_unknown |= !map_put(&reader->sources, (uint64_t)handle, (void *)(v + 1UL));
    return v;
}

/* A vertex's edges are added together. */
static void add_edge(struct reader *reader, uint32_t to, struct edge edge)
{
    struct topology *topology = reader->topology;
    if (topology->edge_count == reader->edge_room) {
        reader->edge_room = reader->edge_room * 2 + 16;
        topology->edges = resize(reader, topology->edges, reader->edge_room * sizeof edge);
    }
    if (reader->out_of_memory)
        return;
    if (topology->vertices[to].edge_count++ == 0)
        topology->vertices[to].first_edge = topology->edge_count;
    topology->edges[topology->edge_count++] = edge;
}

/* Drivers before CUDA 12.3 have only plain edges, and leave `data` as it is. */
static bool get_dependencies(CUgraphNode node, CUgraphNode *from, CUgraphEdgeData *data,
                             size_t *count)
{
    if (preload->real[API_cuGraphNodeGetDependencies_v2])
        return DRIVER(cuGraphNodeGetDependencies_v2, node, from, data, count) == CUDA_SUCCESS;
    return DRIVER(cuGraphNodeGetDependencies, node, from, count) == CUDA_SUCCESS;
}

static bool read_edges(struct reader *reader, uint32_t to)
{
    static const CUgraphEdgeData plain;
    uint32_t parent = reader->topology->vertices[to].parent;
    size_t count = 0;
    if (!get_dependencies(reader->handles[to], NULL, NULL, &count))
        return false;
    if (!count) {
        if (parent != NO_VERTEX)
            add_edge(reader, to, (struct edge){.from = parent, .implied = true});
        return true;
    }
    CUgraphNode *from = calloc(count, sizeof(void *));
    CUgraphEdgeData *data = calloc(count, sizeof *data);
    bool ok = from && data && get_dependencies(reader->handles[to], from, data, &count);
    for (size_t i = 0; ok && i < count; i++) {
        uintptr_t source = (uintptr_t)map_get(&reader->sources, (uint64_t)from[i]);
        bool partial = memcmp(&data[i], &plain, sizeof plain) != 0;
        if ((ok = source))
            add_edge(reader, to, (struct edge){.from = (uint32_t)source - 1, .partial = partial});
    }
    free(from);
    free(data);
    return ok;
}

/* The end follows the vertices inside from which no full edge leads on. */
static void end_child(struct reader *reader, uint32_t begin)
{
    struct topology *topology = reader->topology;
    uint32_t end = add_vertex(reader, reader->handles[begin], VERTEX_END_OF_CHILD,
                              topology->vertices[begin].parent);
    bool *leads_on = end == NO_VERTEX ? NULL : calloc(end - begin, sizeof *leads_on);
    if (!leads_on) {
        reader->out_of_memory = true;
        return;
    }
    topology->vertices[begin].partner = end;
    topology->vertices[end].partner = begin;
    for (uint32_t v = begin + 1; v < end; v++)
        FOR_EACH_EDGE_TO (edge, topology, v)
            leads_on[edge->from - begin] |= !edge->partial;
    for (uint32_t v = begin; v < end; v++)
        if (!leads_on[v - begin])
            add_edge(reader, end, (struct edge){.from = v, .implied = true});
    free(leads_on);
}

static void read_graph(struct reader *reader, CUgraph graph, uint32_t parent, unsigned depth)
{
    struct topology *topology = reader->topology;
    uint32_t first = topology->count;
    size_t count;
    CUgraphNode *handles = graph_list_nodes(graph, &count);
    for (size_t i = 0; i < count && !reader->out_of_memory; i++) {
        if (topology->count >= VERTICES_MAX) {
            topology->unlisted++;
            reader->edges_unknown = true;
            continue;
        }
        CUgraphNodeType type = CU_GRAPH_NODE_TYPE_CONDITIONAL;
        CUgraph child = NULL;
        DRIVER(cuGraphNodeGetType, handles[i], &type);
        if (type == CU_GRAPH_NODE_TYPE_GRAPH && depth < DEPTH_MAX)
            DRIVER(cuGraphChildGraphNodeGetGraph, handles[i], &child);
        /* Any node whose inside is unknown counts as a conditional one. */
        if (type >= CU_GRAPH_NODE_TYPE_CONDITIONAL ||
            (type == CU_GRAPH_NODE_TYPE_GRAPH && !child)) {
            type = CU_GRAPH_NODE_TYPE_CONDITIONAL;
            topology->unlisted++;
        }
        uint32_t v = add_vertex(reader, handles[i], (uint8_t)type, parent);
        if (child && v != NO_VERTEX) {
            read_graph(reader, child, v, depth + 1);
            end_child(reader, v);
        }
    }
    free(handles);
    for (uint32_t v = first;
         v < topology->count && !reader->edges_unknown && !reader->out_of_memory;
         v = topology->vertices[v].partner + 1)
        reader->edges_unknown = !read_edges(reader, v);
}

/* Fills the order from its end, with the vertices that nothing left depends on. */
static uint32_t *sort(const struct topology *topology)
{
    uint32_t *order = calloc(topology->count + 1, sizeof *order);
    uint32_t *dependents = calloc(topology->count + 1, sizeof *dependents);
    uint32_t next = topology->count;
    if (order && dependents) {
        for (uint32_t i = 0; i < topology->edge_count; i++)
            dependents[topology->edges[i].from]++;
        for (uint32_t v = topology->count; v-- > 0;)
            if (!dependents[v])
                order[--next] = v;
        for (uint32_t at = topology->count; at-- > next;)
            FOR_EACH_EDGE_TO (edge, topology, order[at])
                if (--dependents[edge->from] == 0)
                    order[--next] = edge->from;
    }
    free(dependents);
    if (next == 0)
        return order;
    free(order);
    return NULL;
}

struct topology *topology_read(CUgraph graph, CUgraphNode **handles)
{
    struct reader reader = {.topology = calloc(1, sizeof(struct topology))};
    *handles = NULL;
    if (!reader.topology)
        return NULL;
    reader.topology->references = 1;
    read_graph(&reader, graph, NO_VERTEX, 0);
    free(reader.sources.entries);
    if (reader.out_of_memory) {
        free(reader.handles);
        topology_release(reader.topology);
        return NULL;
    }
    reader.topology->order = reader.edges_unknown ? NULL : sort(reader.topology);
    *handles = reader.handles;
    return reader.topology;
}

struct topology *topology_hold(struct topology *topology)
{
    ADD(topology->references, 1);
    return topology;
}

void topology_release(struct topology *topology)
{
    if (!topology || ADD(topology->references, -1) > 0)
        return;
    mark_plan_destroy(topology->marks);
    free(topology->vertices);
    free(topology->edges);
    free(topology->order);
    free(topology);
}

bool topology_equal(const struct topology *a, const struct topology *b)
{
    if (!a->order || !b->order || a->count != b->count || a->edge_count != b->edge_count)
        return false;
    for (uint32_t v = 0; v < a->count; v++)
        if (a->vertices[v].type != b->vertices[v].type ||
            a->vertices[v].edge_count != b->vertices[v].edge_count)
            return false;
    for (uint32_t i = 0; i < a->edge_count; i++)
        if (a->edges[i].from != b->edges[i].from || a->edges[i].partial != b->edges[i].partial)
            return false;
    return true;
}

bool topology_has_child(const struct topology *topology, uint32_t begin,
                        const struct topology *child)
{
    if (topology->vertices[begin].partner != begin + child->count + 1)
        return false;
    for (uint32_t v = 0; v < child->count; v++)
        if (child->vertices[v].type != topology->vertices[begin + 1 + v].type)
            return false;
    return true;
}
