/* Builds the model from events. */
#include "analyzer/model/model.h"

#include <inttypes.h>
#include <string.h>

#include "analyzer/model/julia_frames.h"
#include "analyzer/model/process_exits.h"
#include "analyzer/model/python_frames.h"
#include "common/input_limits.h"

struct trace *trace_create(const char *path)
{
    struct arena *arena = arena_create();
    struct trace *trace = ARENA_NEW(arena, struct trace);
    struct process_exits no_exits = {arena_list(arena), .exits = arena_list(arena)};
    *trace = (struct trace){
        .arena = arena,
        .path = arena_text(arena, path),
        .host = "",
        .mode = "",
        .command = arena_list(arena),
        .exit_code = -1,
        .gaps = arena_list(arena),
        .processes = arena_list(arena),
        .process_events = arena_list(arena),
        .process_exits = arena_copy(arena, &no_exits, sizeof no_exits),
        .process_keys = arena_table(arena, g_int64_hash, g_int64_equal),
        .symbols = symbols_create(),
    };
    return trace;
}

void trace_destroy(struct trace *trace)
{
    if (!trace)
        return;
    symbols_destroy(trace->symbols);
    arena_destroy(trace->arena);
}

void trace_release(void *trace)
{
    trace_destroy(trace);
}

void trace_add_gap(struct trace *trace, enum gap_kind kind, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *made = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    const char *text = arena_text(
        trace->arena, trace->gaps->len < GAPS_MAX ? made : "there are more gaps than are listed");
    FOR_EACH (struct gap, gap, trace->gaps)
        if (gap->text == text) { /* the arena keeps one copy of each */
            gap->kind = MAX(gap->kind, kind);
            return;
        }
    struct gap gap = {.kind = kind, .text = text};
    g_ptr_array_add(trace->gaps, arena_copy(trace->arena, &gap, sizeof gap));
}

struct process *trace_process(struct trace *trace, uint64_t key)
{
    struct process *process = g_hash_table_lookup(trace->process_keys, &key);
    if (process)
        return process;
    struct arena *arena = trace->arena;
    process = ARENA_NEW(arena, struct process);
    *process = (struct process){
        .trace = trace,
        .key = key,
        .host = trace->host,
        .command = arena_list(arena),
        .environment = arena_list(arena),
        .devices = arena_list(arena),
        .objects = arena_list(arena),
        .call_counts = arena_list(arena),
        .flag_clears = arena_list(arena),
        .images = arena_list(arena),
        .errors = arena_list(arena),
        .snapshots = arena_list(arena),
        .stalls = arena_list(arena),
        .context_ids = arena_table(arena, NULL, NULL),
        .stack_ids = arena_table(arena, NULL, NULL),
        .image_ids = arena_table(arena, NULL, NULL),
        .kernel_ids = arena_table(arena, NULL, NULL),
        .error_ids = arena_table(arena, NULL, NULL),
        .snapshot_ids = arena_table(arena, NULL, NULL),
    };
    for (size_t type = 0; type < EVENT_TYPE_COUNT; type++)
        process->events[type] = arena_list(arena);
    g_hash_table_insert(trace->process_keys, &process->key, process);
    g_ptr_array_add(trace->processes, process);
    return process;
}

static void append(GPtrArray *list, const void *item)
{
    g_ptr_array_add(list, (void *)item);
}

/* False for a repeat. */
static bool define(GHashTable *ids, uint32_t id, const void *item)
{
    return id && !g_hash_table_contains(ids, GUINT_TO_POINTER(id)) &&
           g_hash_table_insert(ids, GUINT_TO_POINTER(id), (void *)item);
}

/* The newest object wins, since a library may be loaded where another was. */
static void place(const struct process *process, struct address *address)
{
    for (guint i = process->objects->len; i-- > 0 && !address->object;) {
        const struct event_object *object = process->objects->pdata[i];
        if (object->start <= address->value && address->value < object->end)
            address->object = object;
    }
}

/* Most frames are in the same object as the one before. */
static void place_frames(const struct process *process, struct stack *stack)
{
    const struct event_object *last = NULL;
    for (size_t i = 0; i < stack->count; i++) {
        struct address *at = &stack->addresses[i];
        if (!at->object && last && last->start <= at->value && at->value < last->end)
            at->object = last;
        place(process, at);
        last = at->object;
    }
}

static void describe_process(struct process *process, const struct event_process *event)
{
    process->event = event;
    process->pid = event->pid;
    process->host = event->host;
    g_ptr_array_set_size(process->command, 0);
    for (size_t at = 0, length; at < event->command.count; at += length + 1) {
        const char *word = (const char *)event->command.data + at;
        length = strnlen(word, event->command.count - at);
        append(process->command, arena_printf(process->trace->arena, "%.*s", (int)length, word));
    }
}

static void add_context(struct process *process, const struct event_context *event)
{
    struct context *context = ARENA_NEW(process->trace->arena, struct context);
    context->event = event;
    if (event->id)
        g_hash_table_insert(process->context_ids, GUINT_TO_POINTER(event->id), context);
}

static void end_context(struct process *process, uint32_t id, uint64_t time)
{
    struct context *context = g_hash_table_lookup(process->context_ids, GUINT_TO_POINTER(id));
    if (context)
        context->ended = time;
}

static void add_stack(struct process *process, const struct event_stack *event)
{
    struct arena *arena = process->trace->arena;
    struct stack *stack = ARENA_NEW(arena, struct stack);
    if (!define(process->stack_ids, event->id, stack))
        return;
    stack->arena = arena;
    stack->symbols = process->trace->symbols;
    stack->count = event->frames.count;
    stack->addresses = arena_adopt(arena, g_new0(struct address, stack->count), g_free);
    for (size_t i = 0; i < stack->count; i++)
        stack->addresses[i].value = event->frames.data[i];
    place_frames(process, stack);
}

static void add_image(struct process *process, const struct event *event)
{
    struct image *image = ARENA_NEW(process->trace->arena, struct image);
    *image = (struct image){&event->as.image, event->time, {.value = event->as.image.address}};
    place(process, &image->address);
    if (define(process->image_ids, image->event->id, image))
        append(process->images, image);
}

static void add_error(struct process *process, const struct event *event)
{
    struct error *error = ARENA_NEW(process->trace->arena, struct error);
    *error = (struct error){.event = &event->as.error,
                            .process = process,
                            .time = event->time,
                            .count = 1,
                            .last_time = event->time,
                            .thread = event->thread,
                            .retries = arena_list(process->trace->arena)};
    if (define(process->error_ids, error->event->id, error))
        append(process->errors, error);
    process->launches = MAX(process->launches, error->event->launches);
}

struct snapshot *snapshot_create(const struct process *process, const struct event_snapshot *event,
                                 uint64_t time)
{
    struct arena *arena = process->trace->arena;
    struct snapshot *snapshot = ARENA_NEW(arena, struct snapshot);
    *snapshot = (struct snapshot){.event = event,
                                  .process = process,
                                  .time = time,
                                  .streams = arena_list(arena),
                                  .ops = arena_list(arena),
                                  .histories = arena_list(arena),
                                  .buffers = arena_list(arena),
                                  .graphs = arena_list(arena),
                                  .nodes = arena_list(arena)};
    return snapshot;
}

void snapshot_close(struct snapshot *snapshot)
{
    struct event_snapshot_end end = {.streams = snapshot->streams->len, .ops = snapshot->ops->len};
    snapshot->end = arena_copy(snapshot->process->trace->arena, &end, sizeof end);
}

static void add_snapshot(struct process *process, const struct event *event)
{
    struct snapshot *snapshot = snapshot_create(process, &event->as.snapshot, event->time);
    if (define(process->snapshot_ids, snapshot->event->id, snapshot))
        append(process->snapshots, snapshot);
    process->launches = MAX(process->launches, snapshot->event->launches);
}

static void count_error(struct error *error, const struct event_error_count *total)
{
    error->count = MAX(error->count, total->count);
    error->last_time = MAX(error->last_time, total->last_time);
}

static void pass_error(struct error *error, const struct event_error_passed *passed)
{
    error->passed = passed;
    error->times_passed++;
}

/* A part whose whole was lost is dropped; the count of events shows the loss. */
#define PART_OF(whole, name, statement)                                                            \
    case EVENT_##name: {                                                                           \
        const struct event_##name *part = &event->as.name;                                         \
        struct whole *whole = process_##whole(process, part->whole);                               \
        if (whole)                                                                                 \
            statement;                                                                             \
        break;                                                                                     \
    }

static void add_part(struct process *process, const struct event *event)
{
    switch (event->type) {
        PART_OF(error, error_count, count_error(error, part))
        PART_OF(error, error_passed, pass_error(error, part))
        PART_OF(error, retry, append(error->retries, part))
        PART_OF(error, error_launch, error->launch = part)
        PART_OF(error, error_memory, error->memory = part)
        PART_OF(error, error_capture, error->capture = part)
        PART_OF(snapshot, snapshot_stream, append(snapshot->streams, part))
        PART_OF(snapshot, snapshot_op, append(snapshot->ops, part))
        PART_OF(snapshot, snapshot_history, append(snapshot->histories, part))
        PART_OF(snapshot, snapshot_buffer, append(snapshot->buffers, part))
        PART_OF(snapshot, snapshot_graph, append(snapshot->graphs, part))
        PART_OF(snapshot, snapshot_node, append(snapshot->nodes, part))
        PART_OF(snapshot, snapshot_end, snapshot->end = part)
        PART_OF(snapshot, snapshot_access, snapshot->access = part)
        PART_OF(snapshot, snapshot_exception, snapshot->exception = part)
        PART_OF(snapshot, snapshot_assertion, snapshot->assertion = part)
        PART_OF(snapshot, flag_set, snapshot->flag = part)
        PART_OF(snapshot, flag_next_call, snapshot->next_call = part)
        PART_OF(snapshot, flag_cleared, snapshot->flag_cleared = part)
    default:
        break;
    }
}

void trace_add_event(struct trace *trace, const struct event *event)
{
    struct process *process = trace_process(trace, event->process);
    process->events_read++;
    process->last_time = event->time;
    trace->clock_offset = event->clock_offset;
    if (event->type >= EVENT_TYPE_COUNT) /* from a later release, or damaged metadata */
        return;
    event = event_copy(trace->arena, event);
    append(process->events[event->type], event);
    add_part(process, event);
    switch (event->type) {
    case EVENT_process:
        describe_process(process, &event->as.process);
        break;
    case EVENT_environment:
        append(process->environment, &event->as.environment);
        break;
    case EVENT_init:
        process->init = &event->as.init;
        break;
    case EVENT_device:
        if (!process_device(process, event->as.device.ordinal))
            append(process->devices, &event->as.device);
        break;
    case EVENT_context:
        add_context(process, &event->as.context);
        break;
    case EVENT_context_end:
        end_context(process, event->as.context_end.id, event->time);
        break;
    case EVENT_object:
        append(process->objects, &event->as.object);
        break;
    case EVENT_stack:
        add_stack(process, &event->as.stack);
        break;
    case EVENT_image:
        add_image(process, event);
        break;
    case EVENT_kernel:
        define(process->kernel_ids, event->as.kernel.id, &event->as.kernel);
        break;
    case EVENT_error:
        add_error(process, event);
        break;
    case EVENT_snapshot:
        add_snapshot(process, event);
        break;
    case EVENT_flag_cleared:
        append(process->flag_clears, &event->as.flag_cleared);
        break;
    case EVENT_call_count:
        append(process->call_counts, &event->as.call_count);
        break;
    case EVENT_exit:
        process->launches = MAX(process->launches, event->as.exit.launches);
        break;
    default:
        break;
    }
}

static void place_stack(void *id, void *value, void *process)
{
    (void)id;
    place_frames(process, value);
}

static void note_gaps(struct trace *trace, const struct process *process)
{
    if (!process->progress.present)
        trace_add_gap(trace, GAP_STATE, "the progress page of process %u is missing", process->pid);
    else if (process_lost_events(process))
        trace_add_gap(trace, GAP_STATE,
                      "the trace holds %" PRIu64 " of the %" PRIu64 " state events of process %u",
                      process->events_read, process->progress.state_events, process->pid);
    FOR_EACH (const struct event, event, process->events[EVENT_table_full])
        trace_add_gap(trace, GAP_STATE, "process %u had more %s than cutrace can tell apart",
                      process->pid, event->as.table_full.what);
    FOR_EACH (const struct snapshot, snapshot, process->snapshots) {
        if (!snapshot_is_whole(snapshot))
            trace_add_gap(trace, GAP_STATE, "the list of work in flight in process %u is cut short",
                          process->pid);
        if (snapshot->event->unhooked)
            trace_add_gap(trace, GAP_STATE, "some code in process %u could reach the driver unseen",
                          process->pid);
    }
}

void trace_finish(struct trace *trace)
{
    FOR_EACH (struct process, process, trace->processes) {
        /* One thread's stack can overtake the object that another thread is describing. */
        g_hash_table_foreach(process->stack_ids, place_stack, process);
        script_attach(process);
        julia_attach(process);
        note_gaps(trace, process);
    }
}
