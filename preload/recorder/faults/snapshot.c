/* Writes the first-failure context: all that explains the work in flight, in one place. */
#include <stdlib.h>
#include <string.h>

#include "format/cuda_codes.h"
#include "format/page_reader.h"
#include "preload/recorder/faults/sticky_error.h"
#include "preload/recorder/gpu/gpu.h"
#include "preload/recorder/gpu/repeated_copies.h"
#include "preload/recorder/graphs/graphs.h"
#include "preload/recorder/libraries/cupti.h"
#include "preload/recorder/map.h"
#include "preload/recorder/memory/memory.h"
#include "preload/recorder/resources/resources.h"
#include "preload/recorder/test_runners/current_test.h"

#define NODES_MAX 4096

/* The state channel never blocks, so its reader gets time to keep up. */
#define BYTES_BEFORE_PAUSE (128 * 1024)
#define PAUSE (20 * MILLISECOND)

/*
 * One event of the snapshot. Parts are copied while their stream is locked and written afterwards,
 * because writing takes pauses, and other threads' launches wait for that lock.
 */
struct part {
    struct part *next;
    enum part_kind { PART_OP, PART_NODE, PART_GRAPH, PART_STREAM } kind;
    union {
        struct event_snapshot_op op;
        struct event_snapshot_node node;
        struct event_snapshot_graph graph;
        struct event_snapshot_stream stream;
    };
    uint32_t range;
    uint64_t instantiated; /* of a node's graph */
    uint8_t args[];
};

struct snapshot {
    uint32_t id;
    uint8_t flag;
    bool misled;
    bool may_be_trap; /* which has no PC, so only their code tells the kernels apart */
    bool (*includes)(const struct context *context, const void *data);
    const void *data;
    int device;        /* of the stream being copied */
    uint64_t done;     /* of that stream */
    uint64_t reopened; /* the index of its LAUNCH_REOPENED op, or 0 */
    bool ran_unmarked; /* the replay being copied, so the graph's marks say nothing of it */
    struct part *parts, **last;
    uint32_t streams, ops, nodes; /* also those that found no memory, which shows their loss */
    size_t bytes;
    struct map kernels, stacks, graphs; /* those given so far */
    struct addresses addresses;
    struct tensor_queries tensors;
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

/* Points `args` at the part's own copy. NULL without memory. */
static struct part *add_part(struct snapshot *snapshot, enum part_kind kind, struct bytes *args)
{
    struct part *part = malloc(sizeof *part + (args ? args->count : 0));
    if (!part)
        return NULL;
    *part = (struct part){.kind = kind};
    if (args && args->count)
        args->data = memcpy(part->args, args->data, args->count);
    *snapshot->last = part;
    snapshot->last = &part->next;
    return part;
}

static bool copy_node(struct snapshot *snapshot, const struct graph *graph,
                      struct event_snapshot_node place)
{
    const struct node *node = &graph->nodes[place.vertex];
    const struct page_op *op = &node->op;
    struct event_snapshot_node event = {0};
    if (op->kind == OP_KERNEL) {
        event = (struct event_snapshot_node){
            .kernel = op->subject, GEOMETRY_OF(op), .args = {node->args, op->args_size}};
    } else {
        event.destination = op->copy.destination;
        event.source = op->copy.source;
        event.size = op->copy.size;
    }
    event.snapshot = snapshot->id;
    event.graph = place.graph;
    event.node = place.node;
    event.vertex = place.vertex;
    event.progress = place.progress;
    event.kind = op->kind;
    event.stack = op->stack;
    struct part *part = add_part(snapshot, PART_NODE, &event.args);
    if (!part)
        return false;
    part->node = event;
    part->instantiated = graph->instantiated;
    return true;
}

static void copy_graph(const struct graph *graph, void *data)
{
    struct snapshot *snapshot = data;
    struct event_snapshot_node place = {.graph = graph->id};
    uint32_t unlisted = graph->topology->unlisted;
    uint8_t *progress = snapshot->ran_unmarked ? NULL : graph_progress(graph);
    for (; place.vertex < graph->topology->count; place.vertex++) {
        const struct node *node = &graph->nodes[place.vertex];
        if (node->disabled || !vertex_is_work(&graph->topology->vertices[place.vertex]))
            continue;
        place.node++;
        place.progress = progress ? progress[place.vertex] : NODE_COULD_HAVE_STARTED;
        bool suspect = place.progress == NODE_COULD_HAVE_STARTED;
        bool fits = snapshot->nodes++ < NODES_MAX || (suspect && progress);
        if (!fits || !copy_node(snapshot, graph, place))
            unlisted += suspect;
        else if (suspect && node->op.kind == OP_KERNEL)
            image_code_want(node->op.subject, snapshot->device);
    }
    free(progress);
    struct part *part = add_part(snapshot, PART_GRAPH, NULL);
    if (part)
        part->graph = (struct event_snapshot_graph){.snapshot = snapshot->id,
                                                    .graph = graph->id,
                                                    .nodes = place.node,
                                                    .unlisted = unlisted,
                                                    .marked = graph_marks_of(graph),
                                                    .stack = graph->stack,
                                                    .good_replays = graph->good_replays,
                                                    .last_good = graph->last_good};
}

static void copy_op(void *data, const struct event_snapshot_op *listed, const struct page_op *op,
                    bool could_have_started)
{
    struct snapshot *snapshot = data;
    struct event_snapshot_op event = *listed;
    event.snapshot = snapshot->id;
    event.call = entry_api(preload, op->entry)->name;
    event.has_flag = snapshot->flag && op->exception_flag == snapshot->flag;
    event.flags |= event.index == snapshot->reopened ? LAUNCH_REOPENED : 0;
    snapshot->ops++;
    struct part *part = add_part(snapshot, PART_OP, &event.args);
    if (!part)
        return;
    part->op = event;
    part->range = op->range;
    if (could_have_started || (snapshot->may_be_trap && event.index == snapshot->done))
        image_code_want(event.kernel, snapshot->device);
    snapshot->ran_unmarked = op->flags & LAUNCH_UNMARKED;
    if (could_have_started && first_time(&snapshot->graphs, event.graph))
        graphs_visit(event.graph, copy_graph, snapshot);
}

static void copy_stream(void *data, const struct event_snapshot_stream *listed)
{
    struct snapshot *snapshot = data;
    snapshot->streams++;
    struct part *part = add_part(snapshot, PART_STREAM, NULL);
    if (!part)
        return;
    part->stream = *listed;
    part->stream.snapshot = snapshot->id;
}

static void unlock_stream(void *data, uint32_t slot)
{
    (void)data;
    /* The work may go on, and the reading would then be out of date. */
    page_stream_hold(&page->streams[slot], 0, false);
    queue_accept_end(stream_in_slot(slot));
    queue_unlock(stream_in_slot(slot));
}

static bool lock_stream(void *data, uint32_t slot, uint64_t *dropped_after)
{
    struct snapshot *snapshot = data;
    struct stream *stream = stream_in_slot(slot);
    if (!stream)
        return false;
    queue_lock(stream);
    *dropped_after = stream->dropped_after;
    if (!snapshot->includes(stream->context, snapshot->data)) {
        unlock_stream(data, slot);
        return false;
    }
    snapshot->device = stream->context->device;
    if (queue_show_counters(stream))
        queue_accept_end(stream);
    snapshot->done = queue_done(slot);
    snapshot->reopened = stream->reopened ? stream->counted_to : 0;
    snapshot->misled |= counters_misled(stream);
    return true;
}

static void add_addresses(struct snapshot *snapshot, struct bytes args, uint64_t destination,
                          uint64_t source)
{
    const uint64_t ends[] = {destination, source};
    addresses_add(&snapshot->addresses, args.data, args.count);
    if (destination || source)
        addresses_add(&snapshot->addresses, (const uint8_t *)ends, sizeof ends);
}

static void ask_for_tensors(struct snapshot *snapshot, const struct event_snapshot_op *op)
{
    uint64_t before = op->launch ? op->launch - 1 : LOAD(page->header.launches);
    tensors_ask(&snapshot->tensors, op->args,
                (struct event_snapshot_tensor){.launch = op->launch, .when = before});
    const struct kernel *kernel = op->kernel ? kernel_by_id(op->kernel) : NULL;
    uint64_t first = kernel ? LOAD(kernel->first_launch) : 0;
    if (first && !map_get(&snapshot->kernels, op->kernel))
        tensors_ask(&snapshot->tensors, op->args,
                    (struct event_snapshot_tensor){.kernel = op->kernel, .when = first - 1});
}

static void write_op(struct snapshot *snapshot, struct event_snapshot_op op, uint32_t range)
{
    char text[RANGE_TEXT_SIZE];
    op.range = range_describe(range, text);
    add_addresses(snapshot, op.args, op.destination, op.source);
    ask_for_tensors(snapshot, &op);
    repeat_definitions(snapshot, op.kernel, op.stack);
    tests_describe_at(op.time);
    emit_snapshot_op(&op);
    pace(snapshot, sizeof op + op.args.count);
}

static void write_node(struct snapshot *snapshot, const struct event_snapshot_node *node,
                       uint64_t instantiated)
{
    if (node->progress == NODE_COULD_HAVE_STARTED)
        tensors_ask(&snapshot->tensors, node->args,
                    (struct event_snapshot_tensor){.graph = node->graph, .when = instantiated});
    add_addresses(snapshot, node->args, node->destination, node->source);
    repeat_definitions(snapshot, node->kernel, node->stack);
    emit_snapshot_node(node);
    pace(snapshot, sizeof *node + node->args.count);
}

static void write_graph(struct snapshot *snapshot, const struct event_snapshot_graph *graph)
{
    emit_snapshot_graph(graph);
    graphs_visit(graph->graph, graph_describe_memory, &snapshot->id);
}

static void write_parts(struct snapshot *snapshot)
{
    for (struct part *part; (part = snapshot->parts); free(part)) {
        snapshot->parts = part->next;
        if (part->kind == PART_OP)
            write_op(snapshot, part->op, part->range);
        else if (part->kind == PART_NODE)
            write_node(snapshot, &part->node, part->instantiated);
        else if (part->kind == PART_GRAPH)
            write_graph(snapshot, &part->graph);
        else
            emit_snapshot_stream(&part->stream);
    }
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
    struct snapshot snapshot = {
        .id = ADD(snapshots, 1), .flag = flag, .includes = includes, .data = data};
    snapshot.last = &snapshot.parts;
    snapshot.may_be_trap = facts->code == ERROR_LAUNCH_FAILED;
    facts->id = snapshot.id;
    facts->time = now();
    facts->launches = LOAD(page->header.launches);
    facts->exiting = threads_exiting();
    facts->unhooked = preload->unhooked();
    facts->has_graphs = graphs_exist();
    tests_describe_at(facts->time);
    emit_snapshot(facts);

    /* One stream's counters may give the lie to another's. */
    queues_show_counters();
    refresh_all();
    bool is_fault = api_error_is_sticky(facts->code);
    if (is_fault)
        queues_check_counters_at_fault();
    page_to_snapshot((struct whole_page){page, PAGE_CHUNKS},
                     &(struct snapshot_sink){.data = &snapshot,
                                             .with_finished = flag,
                                             .with_last_launch = is_fault,
                                             .op = copy_op,
                                             .stream = copy_stream,
                                             .lock = lock_stream,
                                             .unlock = unlock_stream});
    write_parts(&snapshot);
    repeated_copies_describe(snapshot.id, &snapshot.addresses);
    if (facts->code || facts->reason == SNAPSHOT_ABORT)
        fault_record_describe(snapshot.id, snapshot.device, &snapshot.addresses, &snapshot.tensors);

    addresses_sort(&snapshot.addresses);
    bool whole = buffers_describe(snapshot.id, &snapshot.addresses);
    tensors_describe(snapshot.id, &snapshot.tensors);
    addresses_describe_host_memory(&snapshot.addresses, snapshot.id);
    EMIT(snapshot_end, .snapshot = snapshot.id, .streams = snapshot.streams, .ops = snapshot.ops,
         .buffers_lost = !whole, .misled = snapshot.misled);
    image_code_save(facts->reason == SNAPSHOT_ABORT || is_fault);
    addresses_deinit(&snapshot.addresses);
    free(snapshot.kernels.entries);
    free(snapshot.stacks.entries);
    free(snapshot.graphs.entries);
    return snapshot.id;
}
