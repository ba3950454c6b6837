/* Looks inside the graph launches among the suspects. */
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

/* Marks in a graph do not say which replay left them, and a node that sets a flag finishes. */
static bool progress_tells(const struct snapshot *snapshot, const GPtrArray *culprits,
                           const struct culprit *replay)
{
    FOR_EACH (const struct culprit, other, culprits)
        if (other != replay && other->op->kind == OP_GRAPH && other->op->graph == replay->op->graph)
            return false;
    return !snapshot->flag;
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

/* False if the nodes that it added do not stand for all of the replay. */
static bool expand(struct arena *arena, const struct snapshot *snapshot,
                   const struct culprit *replay, bool by_progress, GPtrArray *into)
{
    const struct event_snapshot_graph *graph = find_graph(snapshot, replay->op->graph);
    if (!graph || into->len + (uint64_t)graph->nodes > CULPRITS_MAX)
        return false;
    guint before = into->len, listed = 0;
    FOR_EACH (const struct event_snapshot_node, node, snapshot->nodes) {
        if (node->graph != graph->graph)
            continue;
        listed++;
        struct event_snapshot_op op = op_of_node(replay->op, node);
        if ((by_progress && node->progress != NODE_COULD_HAVE_STARTED) ||
            (op.kind == OP_COPY && !copy_can_fault(snapshot, &op, !op.source)))
            continue;
        struct culprit *culprit =
            culprit_create(arena, snapshot, arena_copy(arena, &op, sizeof op));
        if (op.kind != OP_KERNEL)
            culprit->name = op.kind == OP_COPY ? "a copy or fill" : "a node of an unknown kind";
        culprit->node = node->node;
        culprit->graph = graph;
        culprit->replay_stack = replay->stack;
        g_ptr_array_add(into, culprit);
    }
    /* Of a large marked graph, the recorder leaves out nodes that cannot have been running. */
    bool rest_ruled_out = graph->marked && by_progress && !process_lost_events(snapshot->process);
    return into->len > before && !graph->unlisted && (listed == graph->nodes || rest_ruled_out);
}

GPtrArray *suspects_expand_graphs(struct arena *arena, const struct snapshot *snapshot,
                                  const GPtrArray *culprits)
{
    GPtrArray *expanded = arena_list(arena);
    FOR_EACH (struct culprit, culprit, culprits)
        if (culprit->op->kind != OP_GRAPH ||
            !expand(arena, snapshot, culprit, progress_tells(snapshot, culprits, culprit),
                    expanded))
            g_ptr_array_add(expanded, culprit);
    return expanded;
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
        unmarked |= culprit->graph && !culprit->graph->marked;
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
