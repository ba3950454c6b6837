/*
 * Follows executable graphs. A launch runs the graph as it was then, so contents that are changed
 * or destroyed while a launch is in flight are kept until it is over.
 */
#include <stdlib.h>

#include "preload/recorder/gpu/gpu.h"
#include "preload/recorder/graphs/graphs.h"
#include "preload/recorder/map.h"
#include "preload/recorder/resources/resources.h"

#define REPLACED_MAX 256

/* The program uses each from one thread at a time, as CUDA requires. */
struct exec {
    struct graph *graph;
    struct shadow *shadow;
    uint32_t hint; /* programs set nodes in order */
};

static PER_PROCESS struct {
    pthread_mutex_t lock; /* guards the tables, and contents against a snapshot */
    struct map execs, by_id;
    struct graph *replaced;
    uint32_t count;
} graphs;

static struct exec *find_exec(uint64_t handle)
{
    pthread_mutex_lock(&graphs.lock);
    struct exec *exec = map_get(&graphs.execs, handle);
    pthread_mutex_unlock(&graphs.lock);
    return exec;
}

static bool in_flight(const struct graph *graph)
{
    return graph->launched.number &&
           LOAD(page->streams[graph->launched.slot].confirmed) < graph->launched.index;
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
        waiting += in_flight(old);
    for (struct graph **from = &graphs.replaced, *old; (old = *from);) {
        if (in_flight(old) && (!waiting || waiting-- <= REPLACED_MAX)) {
            from = &old->older;
            continue;
        }
        *from = old->older;
        map_remove(&graphs.by_id, old->id);
        graph_destroy(old);
    }
    pthread_mutex_unlock(&graphs.lock);
}

static void read_contents(struct exec *exec, struct record *record, CUgraphExec handle)
{
    CUgraph source = (CUgraph)record->args[1];
    struct graph *graph = graph_create(source);
    const struct graph *old = exec->graph;
    if (graph) {
        graph->stack = old ? old->stack : record_stack(record);
        /* After an update the program still names nodes as in the graph that it instantiated. */
        for (uint32_t i = 0; old && old->count == graph->count && i < graph->count; i++) {
            graph->nodes[i].handle = old->nodes[i].handle;
            graph->nodes[i].disabled = old->nodes[i].disabled;
        }
    }
    replace(exec, graph);
    /* A copy that once fell out of step would lack what was set on the program's own. */
    if (preload->settings.mode == MODE_DEEP && preload->settings.marks &&
        (record->api->role == ROLE_EXEC_CREATE || exec->shadow))
        exec->shadow = shadow_create(source, handle, exec->shadow);
}

static void exec_destroy(struct exec *exec)
{
    if (!exec)
        return;
    replace(exec, NULL);
    shadow_destroy(exec->shadow);
    free(exec);
}

void exec_created(struct record *record)
{
    struct exec *exec = (record->value = record_output(record, 0)) ? calloc(1, sizeof *exec) : NULL;
    if (!exec)
        return;
    read_contents(exec, record, (CUgraphExec)record->value);
    pthread_mutex_lock(&graphs.lock);
    struct exec *stale = map_get(&graphs.execs, record->value);
    bool stored = map_put(&graphs.execs, record->value, exec);
    pthread_mutex_unlock(&graphs.lock);
    if (stale)
        stale->shadow = NULL; /* it went with its context */
    exec_destroy(stored ? stale : exec);
}

void exec_updated(struct record *record)
{
    struct exec *exec = record->result == CUDA_SUCCESS ? find_exec(record->args[0]) : NULL;
    if (exec)
        read_contents(exec, record, (CUgraphExec)record->args[0]);
}

void exec_destroying(struct record *record)
{
    pthread_mutex_lock(&graphs.lock);
    struct exec *exec = map_remove(&graphs.execs, record->args[0]);
    pthread_mutex_unlock(&graphs.lock);
    exec_destroy(exec);
}

static struct node *find_node(struct exec *exec, CUgraphNode handle)
{
    struct graph *graph = exec->graph;
    for (uint32_t i = 0; graph && i < graph->count; i++) {
        uint32_t at = (exec->hint + i) % graph->count;
        if (graph->nodes[at].handle == handle) {
            exec->hint = at;
            return &graph->nodes[at];
        }
    }
    return NULL;
}

static const CUDA_KERNEL_NODE_PARAMS *kernel_params(const struct record *record)
{
    if (record->entry == API_cuGraphExecKernelNodeSetParams ||
        record->entry == API_cuGraphExecKernelNodeSetParams_v2)
        return (const CUDA_KERNEL_NODE_PARAMS *)record->args[2];
    const CUgraphNodeParams *any = (const CUgraphNodeParams *)record->args[2];
    bool is_kernel =
        record->entry == API_cuGraphExecNodeSetParams && any->type == CU_GRAPH_NODE_TYPE_KERNEL;
    return is_kernel ? (const CUDA_KERNEL_NODE_PARAMS *)&any->kernel : NULL;
}

/* Returns whether the shadow could be changed likewise. */
static bool set_node(struct exec *exec, struct node *node, struct record *record)
{
    const CUDA_KERNEL_NODE_PARAMS *params = kernel_params(record);
    bool has_library = record->entry != API_cuGraphExecKernelNodeSetParams;
    struct node changed = {.handle = node->handle, .top = node->top, .disabled = node->disabled};
    if (params)
        node_set_kernel(&changed, params, has_library);
    else
        changed.op.kind = node->op.kind; /* a copy whose ranges are now unknown */
    changed.op.stack = record_stack(record);

    pthread_mutex_lock(&graphs.lock);
    exec->graph->good_replays = exec->graph->last_good = 0;
    if (record->entry == API_cuGraphNodeSetEnabled) {
        node->disabled = !record->args[2];
    } else {
        free(node->args);
        *node = changed;
    }
    pthread_mutex_unlock(&graphs.lock);
    return params && has_library && exec->shadow &&
           shadow_set_kernel(exec->shadow, node->top, params);
}

static bool replaces_child(const struct record *record)
{
    return record->entry == API_cuGraphExecChildGraphNodeSetParams ||
           (record->entry == API_cuGraphExecNodeSetParams &&
            ((const CUgraphNodeParams *)record->args[2])->type == CU_GRAPH_NODE_TYPE_GRAPH);
}

void exec_node_set(struct record *record)
{
    struct exec *exec = record->result == CUDA_SUCCESS ? find_exec(record->args[0]) : NULL;
    if (!exec)
        return;
    if (replaces_child(record))
        replace(exec, NULL); /* stale arguments would mislead; none are better */
    else if (exec->graph && in_flight(exec->graph))
        replace(exec, graph_copy(exec->graph));
    struct node *node = find_node(exec, (CUgraphNode)record->args[1]);
    if (!node || !set_node(exec, node, record)) {
        shadow_destroy(exec->shadow);
        exec->shadow = NULL;
    }
}

static uint8_t find_flag(const struct graph *graph)
{
    for (uint32_t i = 0; i < graph->count; i++) {
        const struct node *node = &graph->nodes[i];
        const struct kernel *kernel =
            node->op.kind == OP_KERNEL ? kernel_by_id(node->op.subject) : NULL;
        uint64_t first = node->op.args_size >= sizeof first ? *(const uint64_t *)node->args : 0;
        uint8_t flag = kernel ? flag_for_launch(first, kernel->image) : 0;
        if (flag)
            return flag;
    }
    return 0;
}

void exec_launching(struct record *record)
{
    struct stream *stream = stream_acquire(record, record_stream_handle(record));
    struct exec *exec = stream ? find_exec(record->args[0]) : NULL;
    struct graph *graph = exec ? exec->graph : NULL;
    if (graph) {
        record->op.subject = graph->id;
        if (flags_possible())
            record->op.exception_flag = find_flag(graph);
        if (exec->shadow)
            record->args[0] = (uint64_t)shadow_exec(exec->shadow);
    }
    op_begin_on(record, stream, OP_GRAPH);
    if (!graph)
        return;
    pthread_mutex_lock(&graphs.lock);
    graph->launched = record->position;
    graph->launched.index = record->op.index;
    if (!exec->shadow != !graph->marks) {
        free(graph->marks);
        graph->marks = exec->shadow ? shadow_copy_marks(exec->shadow) : NULL;
    }
    pthread_mutex_unlock(&graphs.lock);
}

void graph_finished(const struct page_op *op)
{
    pthread_mutex_lock(&graphs.lock);
    struct graph *graph = map_get(&graphs.by_id, op->subject);
    if (graph) {
        graph->good_replays++;
        graph->last_good = op->time;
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
