/* Looks things up in the model. */
#include <string.h>

#include "analyzer/device_code/facts.h"
#include "analyzer/model/model.h"
#include "common/text.h"

bool trace_has_gap(const struct trace *trace, enum gap_kind at_least)
{
    FOR_EACH (const struct gap, gap, trace->gaps)
        if (gap->kind >= at_least)
            return true;
    return false;
}

bool trace_command_failed(const struct trace *trace)
{
    return trace->exit_code > 0 || trace->exit_signal;
}

static void *lookup(GHashTable *ids, uint32_t id)
{
    return g_hash_table_lookup(ids, GUINT_TO_POINTER(id));
}

const struct context *process_context(const struct process *process, uint32_t id)
{
    return lookup(process->context_ids, id);
}

const struct stack *process_stack(const struct process *process, uint32_t id)
{
    return lookup(process->stack_ids, id);
}

const struct image *process_image(const struct process *process, uint32_t id)
{
    return lookup(process->image_ids, id);
}

const struct event_kernel *process_kernel(const struct process *process, uint32_t id)
{
    return lookup(process->kernel_ids, id);
}

const struct kernel_code *process_kernel_code(const struct process *process,
                                              const struct event_kernel *kernel)
{
    return device_code_find(process->trace->device_code, process->key, kernel->id);
}

struct error *process_error(const struct process *process, uint32_t id)
{
    return lookup(process->error_ids, id);
}

struct snapshot *process_snapshot(const struct process *process, uint32_t id)
{
    return lookup(process->snapshot_ids, id);
}

const struct event_device *process_device(const struct process *process, int ordinal)
{
    FOR_EACH (const struct event_device, device, process->devices)
        if (device->ordinal == ordinal)
            return device;
    return NULL;
}

const char *process_variable(const struct process *process, const char *name)
{
    FOR_EACH (const struct event_environment, variable, process->environment)
        if (strcmp(variable->name, name) == 0)
            return variable->value;
    return NULL;
}

bool process_has_object(const struct process *process, const char *name_prefix)
{
    FOR_EACH (const struct event_object, object, process->objects)
        if (g_str_has_prefix(file_name(object->path), name_prefix))
            return true;
    return false;
}

bool process_lost_events(const struct process *process)
{
    const struct progress *progress = &process->progress;
    /* A process that dies can have counted one event in each thread without writing it. */
    uint64_t in_flight = progress->exited || !process->event ? 0 : MAX(progress->threads, 1);
    return process->events_read + in_flight < progress->state_events;
}

const struct event_snapshot_stream *snapshot_stream(const struct snapshot *snapshot, uint32_t id)
{
    FOR_EACH (const struct event_snapshot_stream, stream, snapshot->streams)
        if (stream->stream == id)
            return stream;
    return NULL;
}

bool snapshot_is_whole(const struct snapshot *snapshot)
{
    return snapshot->end && snapshot->end->streams == snapshot->streams->len &&
           snapshot->end->ops == snapshot->ops->len;
}

const GPtrArray *process_events(const struct process *process, enum event_type type)
{
    return process->events[type];
}

bool error_was_passed(const struct error *error)
{
    if (!error->passed)
        return false;
    /* A process that was killed never told how the later times went. The earlier ones stand in. */
    return error->passed->count >= error->count ||
           (error->times_passed >= PROMPT_PASSES && !error->process->progress.exited);
}
