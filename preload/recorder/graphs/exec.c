/*
 * Follows executable graphs. A launch runs the graph as it was then, so contents that are changed
 * or destroyed while a launch is in flight are kept until it is over.
 */
#include <stdlib.h>

#include "preload/recorder/collectives/collectives.h"
#include "preload/recorder/gpu/gpu.h"
#include "preload/recorder/graphs/marks.h"
#include "preload/recorder/map.h"
#include "preload/recorder/resources/resources.h"

#define REPLACED_MAX 256

/* Updating a whole marked copy costs as much as many launches. Past this, it is given up. */
#define FREE_UPDATES 32
#define LAUNCHES_PER_UPDATE 16

/* The program changes each from one thread at a time, as CUDA requires. */
struct exec {
    CUgraphExec handle;
    struct graph *graph;
    uint32_t hint;     /* programs set nodes in order */
    bool lost_handles; /* an update paired the nodes in a way that is not known */
    uint64_t updates;

    /* The table's lock guards the rest, since several threads may launch it at once. */
    struct marked_copy *copy; /* or NULL */
    bool copy_is_stale;       /* and is kept only for the next launch to wait for */
    CUgraph source, clone;    /* what the two were instantiated from, while the program has its */
    uint64_t launches;
    uint32_t launching; /* calls in progress */
    bool marked;        /* whether those, or else the latest launch, used the copy */
    struct position launched;
};

static PER_PROCESS struct {
    pthread_mutex_t lock; /* guards the tables, and contents against a snapshot */
    struct map execs, by_id;
    struct graph *replaced;
    uint32_t count;
    int clones;
} graphs;

static struct exec *find_exec(uint64_t handle)
{
    pthread_mutex_lock(&graphs.lock);
    struct exec *exec = map_get(&graphs.execs, handle);
    pthread_mutex_unlock(&graphs.lock);
    return exec;
}

static struct exec *changed_exec(const struct record *record)
{
    return record->result == CUDA_SUCCESS ? find_exec(record->args[0]) : NULL;
}

static bool in_flight(struct position launch)
{
    return launch.number && LOAD(page->streams[launch.slot].confirmed) < launch.index;
}

static void replace(struct exec *exec, struct graph *graph)
{
    pthread_mutex_lock(&graphs.lock);
    if (exec->graph) {
        exec->graph->older = graphs.replaced;
        graphs.replaced = exec->graph;
    }
    exec->graph = graph;
    if (graph)
        map_put(&graphs.by_id, graph->id = ++graphs.count, graph);
    /* The oldest are the ones that are running. */
    unsigned waiting = 0;
    for (const struct graph *old = graphs.replaced; old; old = old->older)
        waiting += in_flight(old->launched);
    for (struct graph **from = &graphs.replaced, *old; (old = *from);) {
        bool running = in_flight(old->launched);
        if (running && (!waiting || waiting-- <= REPLACED_MAX)) {
            from = &old->older;
            continue;
        }
        if (running && old->topology->marks)
            old->topology->marks->keeps_words = true;
        *from = old->older;
        map_remove(&graphs.by_id, old->id);
        graph_destroy(old);
    }
    pthread_mutex_unlock(&graphs.lock);
}

/* Whether a launch on the stream could overtake the latest one, unless the driver orders them. */
static bool runs_elsewhere(const struct exec *exec, const struct stream *stream)
{
    bool same_stream = stream && stream->slot->number == exec->launched.number;
    return exec->launches && !same_stream && (!exec->launched.number || in_flight(exec->launched));
}

static CUgraph take_clone(struct exec *exec)
{
    CUgraph clone = exec->clone;
    if (clone)
        ADD(graphs.clones, -1);
    exec->source = exec->clone = NULL;
    return clone;
}

/* From now on the program's own graph runs. */
static void give_up_copy(struct exec *exec, bool may_keep)
{
    pthread_mutex_lock(&graphs.lock);
    struct marked_copy *copy = exec->copy;
    CUgraph clone = take_clone(exec);
    exec->copy_is_stale = true;
    if (may_keep && exec->marked && runs_elsewhere(exec, NULL))
        copy = NULL;
    else
        exec->copy = NULL;
    pthread_mutex_unlock(&graphs.lock);
    if (clone)
        DRIVER(cuGraphDestroy, clone);
    marked_copy_destroy(copy);
}

static struct marked_copy *current_copy(const struct exec *exec)
{
    return exec->copy && !exec->copy_is_stale && marked_copy_has_context(exec->copy) ? exec->copy
                                                                                     : NULL;
}

static void exec_destroy(struct exec *exec)
{
    if (!exec)
        return;
    replace(exec, NULL);
    give_up_copy(exec, false);
    free(exec);
}

static void upload_if_asked(const struct exec *exec, const struct record *record)
{
    if (record->entry != API_cuGraphInstantiateWithParams &&
        record->entry != API_cuGraphInstantiateWithParams_ptsz)
        return;
    const CUDA_GRAPH_INSTANTIATE_PARAMS *params = (const void *)record->args[2];
    if (params->flags & CUDA_GRAPH_INSTANTIATE_FLAG_UPLOAD)
        marked_copy_upload(exec->copy, record, params->hUploadStream);
}

void exec_created(struct record *record)
{
    struct exec *exec = (record->value = record_output(record, 0)) ? calloc(1, sizeof *exec) : NULL;
    if (!exec)
        return;
    CUgraph source = (CUgraph)record->args[1];
    struct graph *graph = graph_create(source);
    exec->handle = (CUgraphExec)record->value;
    collectives_graph_copied((uint64_t)source, record->value);
    if (graph) {
        graph->stack = record_stack(record);
        exec->copy = marked_copy_create(graph, source, exec->handle, &exec->clone);
    }
    if (exec->copy) {
        exec->copy->topology->marks->has_run = graph_was_warmed_up(graph);
        exec->source = source;
        ADD(graphs.clones, 1);
        upload_if_asked(exec, record);
    }
    replace(exec, graph);
    pthread_mutex_lock(&graphs.lock);
    struct exec *stale = map_get(&graphs.execs, record->value);
    bool stored = map_put(&graphs.execs, record->value, exec);
    pthread_mutex_unlock(&graphs.lock);
    exec_destroy(stored ? stale : exec);
}

void exec_destroying(struct record *record)
{
    collectives_graph_destroyed(record->args[0]);
    pthread_mutex_lock(&graphs.lock);
    struct exec *exec = map_remove(&graphs.execs, record->args[0]);
    pthread_mutex_unlock(&graphs.lock);
    exec_destroy(exec);
}

static CUgraph take_clone_of(CUgraph source)
{
    if (!source || !LOAD(graphs.clones))
        return NULL;
    struct exec *exec;
    pthread_mutex_lock(&graphs.lock);
    for (size_t cursor = 0; (exec = map_next(&graphs.execs, &cursor)) && exec->source != source;)
        continue;
    CUgraph clone = exec ? take_clone(exec) : NULL;
    pthread_mutex_unlock(&graphs.lock);
    return clone;
}

/* A clone has its own references to the graph's user objects, and must not outlast the graph's. */
void graph_releasing(struct record *record)
{
    for (CUgraph clone; (clone = take_clone_of((CUgraph)record->args[0]));)
        DRIVER(cuGraphDestroy, clone);
}

void graph_destroying(struct record *record)
{
    graph_releasing(record);
    collectives_graph_destroyed(record->args[0]);
    sites_forget((CUgraph)record->args[0]);
}

static bool is_updated_too_often(const struct exec *exec)
{
    return preload->settings.mode != MODE_DEEP &&
           exec->updates > FREE_UPDATES + exec->launches / LAUNCHES_PER_UPDATE;
}

/* The driver pairs nodes by their edges. Only an equal topology shows which went with which. */
void exec_updated(struct record *record)
{
    struct exec *exec = changed_exec(record);
    if (!exec)
        return;
    CUgraph source = (CUgraph)record->args[1];
    collectives_graph_destroyed(record->args[0]);
    collectives_graph_copied(record->args[1], record->args[0]);
    struct graph *graph = graph_create(source);
    const struct graph *old = exec->graph;
    bool paired = graph && old && topology_equal(graph->topology, old->topology);
    exec->lost_handles |= !paired;
    exec->updates++;
    if (paired) {
        topology_release(graph->topology);
        graph->topology = topology_hold(old->topology);
    }
    /* The program still names nodes as in the graph that it instantiated. */
    for (uint32_t v = 0; graph && v < graph->topology->count; v++) {
        graph->nodes[v].handle = paired ? old->nodes[v].handle : NULL;
        graph->nodes[v].disabled = paired && old->nodes[v].disabled;
    }
    if (graph)
        graph->stack = old ? old->stack : record_stack(record);
    replace(exec, graph);
    struct marked_copy *copy = current_copy(exec);
    if (!copy || !paired || is_updated_too_often(exec) || !marked_copy_update(copy, source))
        give_up_copy(exec, true);
}

static uint32_t find_vertex(struct exec *exec, CUgraphNode handle)
{
    const struct graph *graph = exec->graph;
    for (uint32_t i = 0; graph && handle && i < graph->topology->count; i++) {
        uint32_t v = (exec->hint + i) % graph->topology->count;
        if (graph->nodes[v].handle == handle)
            return exec->hint = v;
    }
    return NO_VERTEX;
}

/* Exchanges what the nodes do, so that the caller frees the old arguments. */
static void set_nodes(struct graph *graph, uint32_t first, struct node *changed, uint32_t count)
{
    pthread_mutex_lock(&graphs.lock);
    graph->good_replays = graph->last_good = 0;
    for (uint32_t i = 0; i < count; i++) {
        struct node *node = &graph->nodes[first + i];
        uint8_t *old_args = node->args;
        node->op = changed[i].op;
        node->args = changed[i].args;
        changed[i].args = old_args;
    }
    pthread_mutex_unlock(&graphs.lock);
}

static bool set_child(struct graph *graph, uint32_t v, CUgraph source)
{
    struct graph *child = graph_create(source);
    bool fits = child && topology_has_child(graph->topology, v, child->topology);
    if (fits)
        set_nodes(graph, v + 1, child->nodes, child->topology->count);
    graph_destroy(child);
    return fits;
}

static void set_node(struct graph *graph, uint32_t v, struct record *record)
{
    if (record->entry == API_cuGraphNodeSetEnabled) {
        pthread_mutex_lock(&graphs.lock);
        graph->good_replays = graph->last_good = 0;
        graph->nodes[v].disabled = !record->args[2];
        pthread_mutex_unlock(&graphs.lock);
        return;
    }
    struct node changed = {0};
    node_read_change(&changed, graph->topology->vertices[v].type, record);
    changed.op.stack = record_stack(record);
    set_nodes(graph, v, &changed, 1);
    free(changed.args);
}

/* The graph whose parameters the call gives to a child graph, or NULL. */
static CUgraph child_given(const struct record *record)
{
    if (record->entry == API_cuGraphExecChildGraphNodeSetParams)
        return (CUgraph)record->args[2];
    return record->entry == API_cuGraphExecNodeSetParams
               ? node_params_child((const CUgraphNodeParams *)record->args[2])
               : NULL;
}

/* False if the contents are no longer known. */
static bool change_contents(struct exec *exec, uint32_t v, struct record *record)
{
    if (in_flight(exec->graph->launched))
        replace(exec, graph_copy(exec->graph));
    if (!exec->graph)
        return false;
    if (child_given(record))
        return set_child(exec->graph, v, child_given(record));
    set_node(exec->graph, v, record);
    return true;
}

static bool change_copy(const struct exec *exec, uint32_t v, const struct record *record)
{
    struct marked_copy *copy = current_copy(exec);
    if (!copy || !exec->clone)
        return false;
    return child_given(record) ? marked_copy_set_child(copy, v, child_given(record))
                               : marked_copy_set_node(copy, v, record);
}

void exec_node_set(struct record *record)
{
    if (record->entry == API_cuGraphExecEventRecordNodeSetEvent)
        event_recorded(record);
    struct exec *exec = changed_exec(record);
    if (!exec)
        return;
    bool understood = record->entry < API_COUNT && !exec->lost_handles;
    uint32_t v = understood ? find_vertex(exec, (CUgraphNode)record->args[1]) : NO_VERTEX;
    /* A node that is not found may be inside a conditional one, which is not listed anyway. */
    bool known = v != NO_VERTEX ? change_contents(exec, v, record)
                                : understood && exec->graph && exec->graph->topology->unlisted;
    if (!known)
        replace(exec, NULL); /* stale arguments would mislead; none are better */
    if (exec->copy && (!known || v == NO_VERTEX || !change_copy(exec, v, record)))
        give_up_copy(exec, true);
}

void exec_uploaded(struct record *record)
{
    struct exec *exec = changed_exec(record);
    if (exec && exec->copy && marked_copy_has_context(exec->copy))
        marked_copy_upload(exec->copy, record, record_stream_handle(record));
}

static uint8_t find_flag(const struct graph *graph)
{
    for (uint32_t v = 0; v < graph->topology->count; v++) {
        const struct node *node = &graph->nodes[v];
        const struct kernel *kernel =
            node->args && node->op.kind == OP_KERNEL ? kernel_by_id(node->op.subject) : NULL;
        uint64_t first =
            kernel && node->op.args_size >= sizeof first ? *(const uint64_t *)node->args : 0;
        uint8_t flag = kernel ? flag_for_launch(first, kernel->image) : 0;
        if (flag)
            return flag;
    }
    return 0;
}

/*
 * The driver orders launches of one executable graph, but not those of the program's with those of
 * the copy. So the choice changes only when the launch before is over, or is on the same stream.
 */
static struct marked_copy *choose(struct exec *exec, const struct record *record,
                                  struct stream *stream)
{
    /* Calls that went unseen may have changed the program's graph. */
    struct marked_copy *copy = LOAD(preload->missed_calls) ? NULL : current_copy(exec);
    if (copy && stream && !mark_queue_has_room(stream, copy->topology->marks))
        copy = NULL;
    bool wanted = copy && stream && stream->context == copy->context && !stream->green &&
                  marks_leave_connections(stream, copy->topology->marks);
    pthread_mutex_lock(&graphs.lock);
    bool must_follow = exec->launching++ || runs_elsewhere(exec, stream);
    bool leaves_copy = !copy && exec->copy && exec->marked && must_follow;
    exec->marked = copy && (must_follow ? exec->marked : wanted);
    copy = exec->marked ? copy : NULL;
    pthread_mutex_unlock(&graphs.lock);
    /* An upload is ordered behind the earlier launches of what it uploads. */
    if (leaves_copy && marked_copy_has_context(exec->copy))
        marked_copy_upload(exec->copy, record, record_stream_handle(record));
    return copy;
}

void exec_launching(struct record *record)
{
    struct stream *stream = stream_acquire(record, record_stream_handle(record));
    struct exec *exec = record->captured ? NULL : find_exec(record->args[0]);
    struct graph *graph = exec ? exec->graph : NULL;
    const struct marked_copy *copy = exec ? choose(exec, record, stream) : NULL;
    record->exec = exec;
    if (copy)
        record->args[0] = (uint64_t)copy->exec;
    if (graph) {
        record->op.subject = graph->id;
        record->op.flags = copy ? LAUNCH_MARKED : graph->topology->marks ? LAUNCH_UNMARKED : 0;
        if (flags_possible())
            record->op.exception_flag = find_flag(graph);
    }
    op_begin_on(record, stream, OP_GRAPH);
}

void exec_launched(struct record *record)
{
    struct exec *exec = record->exec;
    struct position position = record->position;
    position.index = record->op.index;
    pthread_mutex_lock(&graphs.lock);
    bool marked = record->args[0] != (uint64_t)exec->handle;
    if (record->result == CUDA_SUCCESS || api_error_is_sticky(record->result)) {
        exec->launches++;
        exec->launched = position;
        if (exec->graph)
            exec->graph->launched = position;
        if (marked && position.number && exec->copy) {
            marks_launched(position, exec->copy->topology->marks);
            mark_queue_add(position, exec->copy->topology->marks);
        }
    }
    bool is_over = --exec->launching == 0 && exec->copy && exec->copy_is_stale;
    pthread_mutex_unlock(&graphs.lock);
    record->args[0] = (uint64_t)exec->handle;
    if (record->result == CUDA_SUCCESS)
        collectives_graph_launched(record->args[0], position);
    if (is_over)
        give_up_copy(exec, false);
}

void graph_finished(const struct page_op *op)
{
    pthread_mutex_lock(&graphs.lock);
    struct graph *graph = map_get(&graphs.by_id, op->subject);
    if (graph) {
        graph->good_replays++;
        graph->last_good = op->time;
        if (graph->topology->marks)
            STORE(graph->topology->marks->has_run, true);
    }
    pthread_mutex_unlock(&graphs.lock);
}

bool graphs_exist(void)
{
    return LOAD(graphs.count);
}

void graphs_visit(uint32_t id, void (*visit)(const struct graph *graph, void *data), void *data)
{
    pthread_mutex_lock(&graphs.lock);
    const struct graph *graph = map_get(&graphs.by_id, id);
    if (graph)
        visit(graph, data);
    pthread_mutex_unlock(&graphs.lock);
}
