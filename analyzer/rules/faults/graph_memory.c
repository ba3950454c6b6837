#include "analyzer/rules/faults/graph_memory.h"

#include "analyzer/model/arguments.h"
#include "common/sorted.h"

enum { FREES_NOTED = 2 };

/* Data from reused memory can send an access anywhere, so its address tells less against a node. */
enum { MISFIT_EXCUSED = 6 };

/* A graph that has memory nodes. Each list of edges is sorted, and holds start << 32 | end. */
struct memory_graph {
    const struct event_snapshot_graph *graph;
    GPtrArray *nodes; /* struct event_snapshot_memory_node, in the order that they were added */
    GArray *forward, *backward;
};

/* A node of one, and the vertices that it is ordered with. */
struct position {
    struct memory_graph in;
    GHashTable *before, *after;
};

static int compare_words(const void *left, const void *right)
{
    uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

static void memory_graph_deinit(struct memory_graph *graph)
{
    g_clear_pointer(&graph->nodes, g_ptr_array_unref);
    g_clear_pointer(&graph->forward, g_array_unref);
    g_clear_pointer(&graph->backward, g_array_unref);
}

/* With an edge lost, an order could seem to be missing; such a graph is given no nodes. */
static void memory_graph_init(struct memory_graph *graph, const struct snapshot *snapshot,
                              const struct event_snapshot_graph *listed)
{
    const struct process *process = snapshot->process;
    *graph = (struct memory_graph){listed, g_ptr_array_new(),
                                   g_array_new(false, false, sizeof(uint64_t)),
                                   g_array_new(false, false, sizeof(uint64_t))};
    uint32_t total = 0;
    FOR_EACH (const struct event, event, process_events(process, EVENT_snapshot_edges)) {
        const struct event_snapshot_edges *part = &event->as.snapshot_edges;
        if (part->snapshot != listed->snapshot || part->graph != listed->graph)
            continue;
        total = part->total;
        for (uint32_t i = 0; i < part->edges.count; i++) {
            uint64_t edge = part->edges.data[i], reversed = edge << 32 | edge >> 32;
            g_array_append_val(graph->forward, edge);
            g_array_append_val(graph->backward, reversed);
        }
    }
    if (graph->forward->len != total || process_lost_events(process))
        return;
    g_array_sort(graph->forward, compare_words);
    g_array_sort(graph->backward, compare_words);
    FOR_EACH (const struct event, event, process_events(process, EVENT_snapshot_memory_node)) {
        const struct event_snapshot_memory_node *node = &event->as.snapshot_memory_node;
        if (node->snapshot == listed->snapshot && node->graph == listed->graph)
            g_ptr_array_add(graph->nodes, (void *)node);
    }
}

static guint first_edge_from(const GArray *edges, uint32_t vertex)
{
    return COUNT_LEADING(edges->len, i, g_array_index(edges, uint64_t, i) >> 32 < vertex);
}

static GHashTable *reachable(const GArray *edges, uint32_t start)
{
    GHashTable *reached = g_hash_table_new(NULL, NULL);
    g_autoptr(GArray) pending = g_array_new(false, false, sizeof(uint32_t));
    g_array_append_val(pending, start);
    for (guint next = 0; next < pending->len; next++) {
        uint32_t from = g_array_index(pending, uint32_t, next);
        for (guint i = first_edge_from(edges, from); i < edges->len; i++) {
            uint64_t edge = g_array_index(edges, uint64_t, i);
            uint32_t to = (uint32_t)edge;
            if (edge >> 32 != from)
                break;
            if (g_hash_table_add(reached, GUINT_TO_POINTER(to)))
                g_array_append_val(pending, to);
        }
    }
    return reached;
}

static bool has(GHashTable *vertices, const struct event_snapshot_memory_node *node)
{
    return g_hash_table_contains(vertices, GUINT_TO_POINTER(node->vertex));
}

static void position_deinit(struct position *position)
{
    memory_graph_deinit(&position->in);
    g_clear_pointer(&position->before, g_hash_table_unref);
    g_clear_pointer(&position->after, g_hash_table_unref);
}

/* False unless the culprit is a node of a graph with memory nodes. */
static bool position_move(struct position *position, const struct snapshot *snapshot,
                          const struct culprit *culprit)
{
    if (!culprit->node)
        return false;
    if (!position->in.nodes || position->in.graph != culprit->graph) {
        position_deinit(position);
        memory_graph_init(&position->in, snapshot, culprit->graph);
    }
    if (!position->in.nodes->len)
        return false;
    g_clear_pointer(&position->before, g_hash_table_unref);
    g_clear_pointer(&position->after, g_hash_table_unref);
    position->before = reachable(position->in.backward, culprit->vertex);
    position->after = reachable(position->in.forward, culprit->vertex);
    return true;
}

/* The last allocation of the address that the node waits for, or NULL. */
static const struct event_snapshot_memory_node *allocation_of(const struct position *position,
                                                              uint64_t address)
{
    const struct event_snapshot_memory_node *found = NULL;
    FOR_EACH (const struct event_snapshot_memory_node, node, position->in.nodes)
        if (!node->frees && address - node->address < node->size && has(position->before, node))
            found = node;
    return found;
}

/* The node that frees what the pointer was joined to, which another graph may have allocated. */
static const struct event_snapshot_memory_node *free_of(const struct position *position,
                                                        const struct pointer *pointer)
{
    const struct event_snapshot_memory_node *allocation = allocation_of(position, pointer->address);
    if (!pointer->buffer || pointer->address - pointer->buffer->address >= pointer->buffer->size)
        return NULL;
    FOR_EACH (const struct event_snapshot_memory_node, node, position->in.nodes)
        if (node->address == pointer->buffer->address &&
            (!allocation || node->vertex > allocation->vertex))
            return node->frees ? node : NULL;
    return NULL;
}

static void join_pointer(struct arena *arena, const struct snapshot *snapshot,
                         const struct position *position, struct pointer *pointer)
{
    const struct event_snapshot_memory_node *allocation = allocation_of(position, pointer->address);
    if (!allocation)
        return;
    struct event_snapshot_buffer buffer = {.snapshot = allocation->snapshot,
                                           .address = allocation->address,
                                           .size = allocation->size,
                                           .kind = BUFFER_POOLED,
                                           .device = -1,
                                           .name = "",
                                           .allocation_stack = allocation->stack};
    pointer->target = TARGET_BUFFER;
    pointer->buffer = arena_copy(arena, &buffer, sizeof buffer);
    pointer->allocation_stack = process_stack(snapshot->process, allocation->stack);
    pointer->free_stack = NULL;
}

void graph_memory_join(struct arena *arena, const struct snapshot *snapshot, GPtrArray *culprits)
{
    struct position position = {0};
    FOR_EACH (const struct culprit, culprit, culprits)
        if (position_move(&position, snapshot, culprit))
            FOR_EACH (const struct argument, argument, culprit->arguments)
                FOR_EACH (struct pointer, pointer, argument->pointers)
                    join_pointer(arena, snapshot, &position, pointer);
    position_deinit(&position);
}

struct early_free {
    const struct culprit *culprit;
    const struct argument *argument;
    const struct pointer *pointer;
    const struct event_snapshot_memory_node *free;
    bool comes_first; /* rather than in no order */
    bool is_sure;
};

static void describe(struct finding *finding, const struct early_free *early, bool is_first)
{
    const struct culprit *culprit = early->culprit;
    const struct stack *stack = process_stack(finding->process, early->free->stack);
    const char *freed_at = finding_place(finding, stack);
    finding_note(finding, "%s of node %u %s %s%s%s, which the graph frees%s",
                 early->argument->label, culprit->node,
                 early->is_sure ? "points to" : "may point to",
                 finding_keep(finding, pointer_describe_buffer(early->pointer)),
                 early->pointer->allocation_stack ? " allocated" : "",
                 finding_place(finding, early->pointer->allocation_stack), freed_at);
    finding_note(finding, "that free %s %s, so the memory can be in other use while that runs",
                 early->comes_first ? "comes before" : "is not ordered after", culprit->name);
    if (!is_first || !early->is_sure)
        return;
    finding_detail(finding, "graph_free",
                   arena_printf(finding->arena, "%s node %u",
                                early->comes_first ? "before" : "not ordered after",
                                culprit->node));
    if (early->comes_first)
        finding_help(finding, "move the free%s behind the memory's last use", freed_at);
    else
        finding_help(finding,
                     "make the free%s depend on node %u: in a capture, record an event after that "
                     "launch, and have the freeing stream wait for it",
                     freed_at, culprit->node);
}

static void find_early_frees(const struct position *position, struct culprit *culprit,
                             GArray *found)
{
    FOR_EACH (const struct argument, argument, culprit->arguments) {
        FOR_EACH (const struct pointer, pointer, argument->pointers) {
            const struct event_snapshot_memory_node *free = free_of(position, pointer);
            if (!free || has(position->after, free))
                continue;
            /* A struct's padding can hold what looks like an address. */
            bool is_sure = pointer->typed || argument->parameter.size == sizeof(uint64_t);
            culprit->evidence = MAX(culprit->evidence, is_sure ? EVIDENCE_STRONG : EVIDENCE_WEAK);
            if (is_sure)
                culprit->misfit -= MIN(culprit->misfit, MISFIT_EXCUSED);
            struct early_free early = {
                culprit, argument, pointer, free, has(position->before, free), is_sure};
            g_array_append_val(found, early);
        }
    }
}

static int compare_sureness(const void *left, const void *right)
{
    return ((const struct early_free *)right)->is_sure - ((const struct early_free *)left)->is_sure;
}

void graph_memory_blame(struct finding *finding, const struct snapshot *snapshot)
{
    struct position position = {0};
    g_autoptr(GArray) found = g_array_new(false, false, sizeof(struct early_free));
    FOR_EACH (struct culprit, culprit, finding->culprits)
        if (position_move(&position, snapshot, culprit))
            find_early_frees(&position, culprit, found);
    position_deinit(&position);
    g_array_sort(found, compare_sureness);
    g_autoptr(GHashTable) noted = g_hash_table_new(NULL, NULL);
    for (guint i = 0; i < found->len && g_hash_table_size(noted) < FREES_NOTED; i++) {
        const struct early_free *early = &g_array_index(found, struct early_free, i);
        if (g_hash_table_add(noted, (void *)early->free))
            describe(finding, early, i == 0);
    }
}
