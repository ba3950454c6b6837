/* Looks inside the graph launches among the suspects. */
#include "analyzer/rules/faults/graph_memory.h"
#include "analyzer/rules/faults/suspects.h"

/* Without marks, thousands of replays of thousands of nodes can be in flight. */
enum { CULPRITS_MAX = 8192 };

static const struct event_snapshot_graph *find_graph(const struct snapshot *snapshot, uint32_t id)
{
    FOR_EACH (const struct event_snapshot_graph, graph, snapshot->graphs)
        if (graph->graph == id)
            return graph;
    return NULL;
}

/*
 * Replays of one graph run one at a time, so its marks are those of whichever was running. A node
 * that sets a flag finishes, though.
 */
static enum graph_marks marks_of(const struct snapshot *snapshot, const struct culprit *replay,
                                 const struct event_snapshot_graph *graph)
{
    return snapshot->flag || (replay->op->flags & LAUNCH_UNMARKED) ? GRAPH_UNMARKED : graph->marked;
}

static struct event_snapshot_op op_of_node(const struct event_snapshot_op *replay,
                                           const struct event_snapshot_node *node)
{
    struct event_snapshot_op op = *replay;
#define TAKE(type, name) op.name = node->name;
    GEOMETRY(TAKE)
#undef TAKE
    op.kind = node->kind;
    op.stack = node->stack;
    op.kernel = node->kernel;
    op.args = node->args;
    op.destination = node->destination;
    op.source = node->source;
    op.size = node->size;
    return op;
}

static struct culprit *culprit_of_node(struct arena *arena, const struct snapshot *snapshot,
                                       const struct culprit *replay,
                                       const struct event_snapshot_op *op,
                                       const struct event_snapshot_node *node)
{
    struct culprit *culprit = culprit_create(arena, snapshot, arena_copy(arena, op, sizeof *op));
    if (op->kind != OP_KERNEL)
        culprit->name = op->kind == OP_COPY ? "a copy or fill" : "a node of an unknown kind";
    culprit->node = node->node;
    culprit->vertex = node->vertex;
    culprit->graph = find_graph(snapshot, replay->op->graph);
    culprit->replay_stack = replay->stack;
    return culprit;
}

/* Adds the replay's suspect nodes, and the replay itself if they cannot stand for all of it. */
static void expand(struct arena *arena, const struct snapshot *snapshot, struct culprit *replay,
                   const struct event_snapshot_graph *graph, GPtrArray *into)
{
    enum graph_marks marks = marks_of(snapshot, replay, graph);
    guint before = into->len, listed = 0;
    bool rests_on_lag = false;
    FOR_EACH (const struct event_snapshot_node, node, snapshot->nodes) {
        if (node->graph != graph->graph)
            continue;
        listed++;
        struct event_snapshot_op op = op_of_node(replay->op, node);
        if (op.kind == OP_COPY && !copy_can_fault(snapshot, &op, !op.source))
            continue;
        if (!marks || node->progress == NODE_COULD_HAVE_STARTED)
            g_ptr_array_add(into, culprit_of_node(arena, snapshot, replay, &op, node));
        else
            rests_on_lag |= node->progress == NODE_UNLIKELY;
    }
    /* Of a large marked graph, the recorder leaves out nodes that the marks speak against. */
    bool left_out = listed < graph->nodes;
    if (into->len == before || graph->unlisted ||
        (left_out && (!marks || process_lost_events(snapshot->process)))) {
        g_ptr_array_add(into, replay);
    } else if (rests_on_lag || (left_out && marks == GRAPH_MARKS_BESIDE)) {
        replay->name = "another node of the graph";
        replay->is_remainder = true;
        g_ptr_array_add(into, replay);
    }
}

GPtrArray *suspects_expand_graphs(struct arena *arena, const struct snapshot *snapshot,
                                  const GPtrArray *culprits)
{
    GPtrArray *expanded = arena_list(arena);
    FOR_EACH (struct culprit, culprit, culprits) {
        const struct event_snapshot_graph *graph =
            culprit->op->kind == OP_GRAPH ? find_graph(snapshot, culprit->op->graph) : NULL;
        uint64_t most = graph && !marks_of(snapshot, culprit, graph) ? graph->nodes : 0;
        if (graph && expanded->len + most <= CULPRITS_MAX)
            expand(arena, snapshot, culprit, graph, expanded);
        else
            g_ptr_array_add(expanded, culprit);
    }
    graph_memory_join(arena, snapshot, expanded);
    return expanded;
}

GPtrArray *suspects_behind_late_marks(struct arena *arena, const struct snapshot *snapshot,
                                      const GPtrArray *culprits)
{
    GPtrArray *nodes = arena_list(arena);
    FOR_EACH (const struct culprit, replay, culprits) {
        if (!replay->is_remainder)
            continue;
        FOR_EACH (const struct event_snapshot_node, node, snapshot->nodes) {
            if (node->graph != replay->op->graph || node->progress != NODE_UNLIKELY ||
                node->kind != OP_KERNEL || nodes->len >= CULPRITS_MAX)
                continue;
            struct event_snapshot_op op = op_of_node(replay->op, node);
            g_ptr_array_add(nodes, culprit_of_node(arena, snapshot, replay, &op, node));
        }
    }
    return nodes;
}

void finding_note_graph_limits(struct finding *finding, const struct snapshot *snapshot)
{
    bool unkept = false, partial = false, unmarked = false;
    FOR_EACH (const struct culprit, culprit, finding->culprits) {
        if (culprit->op->kind == OP_GRAPH) {
            const struct event_snapshot_graph *graph = find_graph(snapshot, culprit->op->graph);
            unkept |= !graph;
            partial |= graph && graph->unlisted;
        }
        unmarked |= culprit->graph && !marks_of(snapshot, culprit, culprit->graph);
    }
    if (unkept)
        finding_note(finding, "a graph's contents at that launch were not kept, so its nodes "
                              "cannot be listed");
    if (partial)
        finding_note(finding,
                     "some of a graph's nodes were not kept, so its launch stands for them");
    if (unmarked && finding->culprits->len > 1 &&
        g_str_equal(snapshot->process->trace->mode, "deep"))
        finding_note(finding, "the graph ran without marks even in deep mode, so its progress is "
                              "unknown");
}
