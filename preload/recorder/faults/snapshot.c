/* Writes the first-failure context: all that explains the work in flight, in one place. */
#include <stdlib.h>
#include <string.h>

#include "preload/recorder/faults/sticky_error.h"
#include "preload/recorder/gpu/gpu.h"
#include "preload/recorder/graphs/graphs.h"
#include "preload/recorder/libraries/cupti.h"
#include "preload/recorder/map.h"
#include "preload/recorder/resources/resources.h"
#include "preload/recorder/test_runners/current_test.h"

#define SUSPECTS_MAX 2048
#define NODES_MAX 4096
#define WAITING_PER_STREAM 8

/* The state channel never blocks, so its reader gets time to keep up. */
#define BYTES_BEFORE_PAUSE (128 * 1024)
#define PAUSE (20 * MILLISECOND)

struct snapshot {
    uint32_t id;
    uint8_t flag;
    uint32_t streams, ops, suspects, nodes;
    size_t bytes;
    struct map kernels, stacks, graphs; /* those given so far */
    struct addresses addresses;
};

static PER_PROCESS uint32_t snapshots;

static bool first_time(struct map *seen, uint32_t id)
{
    return id && !map_get(seen, id) && map_put(seen, id, seen);
}

static void pace(struct snapshot *snapshot, size_t bytes)
{
    snapshot->bytes += bytes;
    if (snapshot->bytes >= BYTES_BEFORE_PAUSE) {
        snapshot->bytes = 0;
        pause_for(PAUSE);
    }
}

static void repeat_definitions(struct snapshot *snapshot, uint32_t kernel_id, uint32_t stack)
{
    struct kernel *kernel =
        first_time(&snapshot->kernels, kernel_id) ? kernel_by_id(kernel_id) : NULL;
    if (kernel) {
        kernel_describe(kernel);
        kernel_describe_history(kernel, snapshot->id);
        pace(snapshot, strlen(kernel->name) + 2 * kernel->args_size);
    }
    if (first_time(&snapshot->stacks, stack)) {
        stack_repeat(stack);
        pace(snapshot, 2048);
    }
}

static void describe_node(struct snapshot *snapshot, const struct node *node,
                          struct event_snapshot_node place)
{
    const struct page_op *op = &node->op;
    struct event_snapshot_node event = {0};
    if (op->kind == OP_KERNEL) {
        event = (struct event_snapshot_node){
            .kernel = op->subject, GEOMETRY_OF(op), .args = {node->args, op->args_size}};
        addresses_add(&snapshot->addresses, node->args, op->args_size);
    } else {
        event.destination = op->copy.destination;
        event.source = op->copy.source;
        event.size = op->copy.size;
        addresses_add(&snapshot->addresses, (const uint8_t *)&op->copy, 2 * sizeof(uint64_t));
    }
    event.snapshot = snapshot->id;
    event.graph = place.graph;
    event.node = place.node;
    event.progress = place.progress;
    event.kind = op->kind;
    event.stack = op->stack;
    repeat_definitions(snapshot, event.kernel, op->stack);
    emit_snapshot_node(&event);
    pace(snapshot, sizeof event + op->args_size);
}

static void describe_graph(const struct graph *graph, void *data)
{
    struct snapshot *snapshot = data;
    struct event_snapshot_node place = {.graph = graph->id};
    uint32_t unlisted = graph->unlisted;
    for (const struct node *node = graph->nodes; node < graph->nodes + graph->count; node++) {
        if (node->disabled)
            continue;
        place.node++;
        place.progress = node_progress(graph->marks, node->top);
        bool suspect = place.progress == NODE_COULD_HAVE_STARTED;
        if (snapshot->nodes++ < NODES_MAX || (suspect && graph->marks))
            describe_node(snapshot, node, place);
        else
            unlisted += suspect;
    }
    EMIT(snapshot_graph, .snapshot = snapshot->id, .graph = graph->id, .nodes = place.node,
         .unlisted = unlisted, .marked = graph->marks != NULL, .stack = graph->stack,
         .good_replays = graph->good_replays, .last_good = graph->last_good);
}

static void describe_op(struct snapshot *snapshot, uint32_t stream, const struct page_op *op)
{
    struct event_snapshot_op event = {0};
    if (op->kind == OP_KERNEL) {
        bool has_args = op->state == OP_QUEUED || op->state == OP_FAILED;
        event = (struct event_snapshot_op){
            .kernel = op->subject,
            GEOMETRY_OF(op),
            .args = {op_args(op), has_args ? op->args_size : 0},
        };
        addresses_add(&snapshot->addresses, event.args.data, event.args.count);
    } else if (op->kind == OP_GRAPH) {
        event.graph = op->subject;
    } else if (op->kind == OP_COPY) {
        event.destination = op->copy.destination;
        event.source = op->copy.source;
        event.size = op->copy.size;
        addresses_add(&snapshot->addresses, (const uint8_t *)&op->copy, 2 * sizeof(uint64_t));
    } else if (op->kind == OP_WAIT) {
        event.wait_stream = op->wait.stream;
        event.wait_index = op->wait.index;
    }
    event.snapshot = snapshot->id;
    event.stream = stream;
    event.index = op->index;
    event.after = op->after;
    event.kind = op->kind;
    event.state = op->state;
    event.call = entry_api(preload, op->entry)->name;
    event.issued_by = op->thread;
    event.time = op->time;
    event.stack = op->stack;
    event.launch = op->launch;
    event.occurrence = op->occurrence;
    event.flags = op->flags;
    event.has_flag = snapshot->flag && op->exception_flag == snapshot->flag;
    char range[RANGE_TEXT_SIZE];
    event.range = range_describe(op->range, range);
    repeat_definitions(snapshot, event.kernel, op->stack);
    tests_describe_at(op->time);
    emit_snapshot_op(&event);
    snapshot->ops++;
    pace(snapshot, sizeof event + op->args_size);
}

static void describe_stream(struct snapshot *snapshot, const struct stream *stream, uint64_t done)
{
    const struct page_stream *slot = stream->slot;
    uint64_t unlisted = slot->dropped > done && stream->dropped_after <= done;
    uint32_t chunk = 0, offset = 0, waiting = 0;
    for (const struct page_op *op; (op = queue_next(stream, &chunk, &offset));) {
        if (op->state == OP_REFUSED || (op->index <= done && !snapshot->flag))
            continue;
        if (op->after > done && waiting++ >= WAITING_PER_STREAM)
            break;
        if (op->after <= done && snapshot->suspects++ >= SUSPECTS_MAX)
            unlisted += op_can_fault(op);
        else
            describe_op(snapshot, slot->number, op);
        if (op->kind == OP_GRAPH && op->after <= done && first_time(&snapshot->graphs, op->subject))
            graphs_visit(op->subject, describe_graph, snapshot);
    }
    EMIT(snapshot_stream, .snapshot = snapshot->id, .stream = slot->number, .kind = slot->kind,
         .context = slot->context, .done = done, .queued = slot->queued, .unlisted = unlisted);
    snapshot->streams++;
}

/* A wait that has passed confirms work on another stream, which may itself have waited. */
static void refresh_all(void)
{
    for (uint64_t before = 0, total = 1, rounds = 0; total != before && rounds < 16; rounds++) {
        struct stream *stream;
        before = total;
        total = 0;
        for (uint32_t i = 0; (stream = stream_in_slot(i)); i++)
            total += queue_refresh(stream);
    }
}

uint32_t snapshot_write(struct event_snapshot *facts, uint8_t flag,
                        bool (*includes)(const struct context *context, const void *data),
                        const void *data)
{
    struct snapshot snapshot = {.id = ADD(snapshots, 1), .flag = flag};
    facts->id = snapshot.id;
    facts->time = now();
    facts->launches = LOAD(page->header.launches);
    facts->exiting = threads_exiting();
    facts->unhooked = preload->unhooked();
    facts->has_graphs = graphs_exist();
    tests_describe_at(facts->time);
    emit_snapshot(facts);

    refresh_all();
    struct stream *stream;
    for (uint32_t i = 0; (stream = stream_in_slot(i)); i++) {
        queue_lock(stream);
        uint64_t done = LOAD(stream->slot->confirmed);
        if (includes(stream->context, data) &&
            (done < stream->slot->queued || (flag && stream->slot->first_chunk)))
            describe_stream(&snapshot, stream, done);
        queue_unlock(stream);
    }

    addresses_sort(&snapshot.addresses);
    bool whole = buffers_describe(snapshot.id, &snapshot.addresses);
    addresses_describe_host_memory(&snapshot.addresses, snapshot.id);
    EMIT(snapshot_end, .snapshot = snapshot.id, .streams = snapshot.streams, .ops = snapshot.ops,
         .buffers_lost = !whole);
    addresses_deinit(&snapshot.addresses);
    free(snapshot.kernels.entries);
    free(snapshot.stacks.entries);
    free(snapshot.graphs.entries);
    return snapshot.id;
}
