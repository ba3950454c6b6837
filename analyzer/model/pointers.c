/* Finds what an address pointed to when an op ran. */
#include "analyzer/model/arguments.h"
#include "analyzer/model/op_order.h"
#include "common/text.h"

/* Nothing is mapped this low, so such an address is null with an offset. */
enum { NULL_PAGE_END = 0x10000 };

const char *target_name(enum target target)
{
    return (const char *[]){"buffer", "null",      "freed",   "freed-early",
                            "host",   "other-gpu", "nowhere", "unknown"}[target];
}

bool pointer_is_freed(const struct pointer *pointer)
{
    return pointer->target == TARGET_FREED || pointer->target == TARGET_FREED_EARLY;
}

const char *buffer_kind_name(uint32_t kind)
{
    static const char *const names[] = {"device", "pitched",    "managed", "pooled",
                                        "pinned", "registered", "mapped",  "IPC",
                                        "global", "host",       "tensor"};
    return kind < G_N_ELEMENTS(names) ? names[kind] : "unknown";
}

const struct event_device *op_device(const struct snapshot *snapshot,
                                     const struct event_snapshot_op *op)
{
    const struct event_snapshot_stream *stream = snapshot_stream(snapshot, op->stream);
    const struct context *context =
        stream ? process_context(snapshot->process, stream->context) : NULL;
    return context ? process_device(snapshot->process, context->event->device) : NULL;
}

char *pointer_describe_buffer(const struct pointer *pointer)
{
    const struct event_snapshot_buffer *buffer = pointer->buffer;
    g_autofree char *size = format_size(buffer->size);
    bool plain = buffer->kind == BUFFER_DEVICE || pointer->tensor;
    uint64_t number = g_ascii_strtoull(size, NULL, 10);
    if (buffer->size < 1024) {
        g_free(size);
        size = g_strdup_printf("%u-byte", (unsigned)number);
    }
    return g_strdup_printf("%s %s %s%s%s",
                           *size == '8' || number == 11 || number == 18 ? "an" : "a", size,
                           plain ? "" : buffer_kind_name(buffer->kind), plain ? "" : " ",
                           pointer->tensor     ? "tensor"
                           : pointer->is_block ? "pool block"
                                               : "buffer");
}

/* Those that hold the address, and a live one that ends at it. */
struct owners {
    const struct event_snapshot_buffer *live, *freed, *host, *ending;
};

static struct owners find_owners(const struct snapshot *snapshot, uint64_t address, uint64_t time)
{
    struct owners owners = {0};
    FOR_EACH (const struct event_snapshot_buffer, buffer, snapshot->buffers) {
        if (address < buffer->address || address - buffer->address > buffer->size)
            continue;
        if (address - buffer->address == buffer->size) {
            if (!buffer->freed && buffer->kind != BUFFER_PAGEABLE)
                owners.ending = buffer;
        } else if (buffer->kind == BUFFER_PAGEABLE) {
            owners.host = buffer;
        } else if (!buffer->freed) {
            owners.live = buffer;
        } else if (buffer->allocated <= time &&
                   (!owners.freed || buffer->freed > owners.freed->freed)) {
            owners.freed = buffer;
        }
    }
    /* One made after the op is not what the op was given. A variable is dated by its lookup. */
    if (owners.freed && owners.live && owners.live->allocated > time &&
        owners.live->kind != BUFFER_GLOBAL)
        owners.live = NULL;
    return owners;
}

static enum target target_of_freed(const struct snapshot *snapshot,
                                   const struct event_snapshot_op *op,
                                   const struct event_snapshot_buffer *buffer)
{
    if (buffer->freed < op->time)
        return TARGET_FREED;
    /* The default stream and the blocking ones wait for each other without any event. */
    const struct event_snapshot_stream *stream = snapshot_stream(snapshot, op->stream);
    if (buffer->free_stream &&
        (buffer->free_stream_kind == STREAM_LEGACY || (stream && stream->kind == STREAM_LEGACY)))
        return TARGET_BUFFER;
    /* A plain free waits for the GPU. Unmapping need not. */
    bool early = buffer->free_stream ? buffer->free_stream != op->stream &&
                                           !snapshot_may_order(snapshot, op, buffer->free_stream,
                                                               buffer->free_index)
                                     : buffer->kind == BUFFER_MAPPED;
    return early ? TARGET_FREED_EARLY : TARGET_BUFFER;
}

static bool is_elsewhere(const struct event_snapshot_buffer *buffer,
                         const struct event_device *device)
{
    return device && buffer->device >= 0 && buffer->device != device->ordinal &&
           buffer->kind != BUFFER_MANAGED;
}

void pointer_join(struct pointer *pointer, const struct snapshot *snapshot,
                  const struct event_snapshot_op *op)
{
    if (pointer->address < NULL_PAGE_END) {
        pointer->target = TARGET_NULL;
        return;
    }
    struct owners owners = find_owners(snapshot, pointer->address, op->time);
    const struct event_device *device = op_device(snapshot, op);
    bool all_known = snapshot->end && !snapshot->end->buffers_lost && !snapshot->event->unhooked &&
                     !process_lost_events(snapshot->process);
    const struct event_snapshot_buffer *buffer = NULL;
    if (owners.live) {
        buffer = owners.live;
        pointer->target = is_elsewhere(buffer, device) ? TARGET_OTHER_GPU : TARGET_BUFFER;
    } else if (owners.host && (!device || device->pageable_access)) {
        buffer = owners.host;
        pointer->target = device ? TARGET_BUFFER : TARGET_UNKNOWN;
    } else if (owners.freed) {
        buffer = owners.freed;
        pointer->target = target_of_freed(snapshot, op, buffer);
        pointer->ends_live_buffer = owners.ending;
    } else if (owners.ending) {
        buffer = owners.ending;
        pointer->target = TARGET_BUFFER;
    } else {
        buffer = owners.host;
        pointer->target = !all_known ? TARGET_UNKNOWN : buffer ? TARGET_HOST : TARGET_NOWHERE;
    }
    pointer->buffer = buffer;
    if (buffer) {
        pointer->allocation_stack = process_stack(snapshot->process, buffer->allocation_stack);
        pointer->free_stack = process_stack(snapshot->process, buffer->free_stack);
    }
}
