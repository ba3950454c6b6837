/* Copies the queued ops out of a page that the program may be writing to, or may have spoilt. */
#include "cli/hangs/stall_timer.h"

#include "format/api.h"

#include <string.h>
#include <unistd.h>

enum { IN_FLIGHT_MAX = 2048, BEHIND_PER_STREAM = 8 };

struct listing {
    struct arena *arena;
    struct sighting *sighting;
    struct sighted_stream *stream;
    uint64_t last_index;
    unsigned in_flight, held;
};

static const char *entry_name(unsigned entry)
{
    return entry < API_COUNT ? api_table[entry].name : "an entry point";
}

static void add_op(struct listing *listing, const struct page_op *op, const uint8_t *args)
{
    struct event_snapshot_op *event = ARENA_NEW(listing->arena, struct event_snapshot_op);
    *event = (struct event_snapshot_op){.stream = listing->stream->stream,
                                        .index = op->index,
                                        .after = op->after,
                                        .kind = op->kind,
                                        .state = op->state,
                                        .call = entry_name(op->entry),
                                        .issued_by = op->thread,
                                        .time = op->time,
                                        .stack = op->stack,
                                        .launch = op->launch,
                                        .occurrence = op->occurrence,
                                        .flags = op->flags};
    if (op->kind == OP_KERNEL) {
        event->kernel = op->subject;
        event->grid_x = op->kernel.grid[0];
        event->grid_y = op->kernel.grid[1];
        event->grid_z = op->kernel.grid[2];
        event->block_x = op->kernel.block[0];
        event->block_y = op->kernel.block[1];
        event->block_z = op->kernel.block[2];
        event->shared = op->shared;
        /* The arguments are stored once the call has returned. */
        uint32_t size = op->state == OP_ISSUING ? 0 : op->args_size;
        event->args = (struct bytes){arena_copy(listing->arena, args, size), size};
    } else if (op->kind == OP_GRAPH) {
        event->graph = op->subject;
    } else if (op->kind == OP_COPY) {
        event->destination = op->copy.destination;
        event->source = op->copy.source;
        event->size = op->copy.size;
    } else if (op->kind == OP_WAIT) {
        event->wait_stream = op->wait.stream;
        event->wait_index = op->wait.index;
    }
    g_ptr_array_add(listing->sighting->ops, event);
}

static void consider_op(struct listing *listing, const struct page_op *op, const uint8_t *args)
{
    struct sighted_stream *stream = listing->stream;
    if (op->state == OP_REFUSED || op->index <= stream->done)
        return;
    bool held = op->after > stream->done, is_work = op->kind < OP_WAIT;
    stream->behind += held && is_work;
    /* Of a long run without marks, only the newest can still be in the driver's queue. */
    bool old = !stream->marked && op->index + IN_FLIGHT_MAX <= stream->queued;
    if (held ? listing->held++ < BEHIND_PER_STREAM : !old && listing->in_flight++ < IN_FLIGHT_MAX)
        add_op(listing, op, args);
    else
        stream->unlisted += !held && is_work;
}

/* False at an op that does not belong to the stream: its chunk has been reused meanwhile. */
static bool list_chunk(struct listing *listing, const struct page_chunk *chunk, size_t offset)
{
    size_t used = MIN(chunk->used, sizeof chunk->ops);
    for (struct page_op op; offset + sizeof op <= used; offset += page_op_size(op.args_size)) {
        memcpy(&op, chunk->ops + offset, sizeof op);
        if (offset + page_op_size(op.args_size) > used || op.index <= listing->last_index ||
            op.index > listing->stream->queued)
            return false;
        listing->last_index = op.index;
        consider_op(listing, &op, chunk->ops + offset + sizeof op);
    }
    return true;
}

static void list_ops(struct listing *listing, const struct page_stream *slot, int file)
{
    struct page_chunk chunk;
    uint32_t number = slot->first_chunk;
    listing->last_index = listing->held = 0;
    for (unsigned i = 0; i < PAGE_CHUNKS && number && number <= PAGE_CHUNKS; i++) {
        off_t at = (off_t)(sizeof(struct page) + (number - 1) * sizeof chunk);
        if (pread(file, &chunk, sizeof chunk, at) != sizeof chunk ||
            !list_chunk(listing, &chunk, i ? 0 : slot->first_offset))
            break;
        number = chunk.next;
    }
    listing->stream->unlisted += slot->dropped > listing->stream->done && !listing->held;
}

static void add_thread(struct listing *listing, struct sighted_thread thread)
{
    g_ptr_array_add(listing->sighting->threads, arena_copy(listing->arena, &thread, sizeof thread));
}

static void list_threads(struct listing *listing, const struct stall_timer *stall,
                         const struct page *page)
{
    uint64_t now = stall->looked;
    const struct waiter_watch *polling = &stall->waiters[WAITER_POLLING];
    for (size_t i = 0; i < PAGE_THREADS; i++) {
        const struct page_thread *thread = &page->threads[i];
        if (!thread->thread || !thread->since ||
            (polling->length && polling->thread == thread->thread))
            continue;
        const char *call =
            arena_printf(listing->arena, "%.*s", (int)sizeof thread->call, thread->call);
        add_thread(listing,
                   (struct sighted_thread){thread->thread, call, thread->stream,
                                           page->thread_stacks[i], now - MIN(thread->since, now)});
    }
    const struct page_poll *poll = &page->header.poll;
    if (polling->length)
        add_thread(listing,
                   (struct sighted_thread){poll->thread, entry_name(poll->entry), poll->stream,
                                           poll->stack, now - polling->began});
}

struct sighting *stall_capture(struct arena *arena, const struct stall_timer *stall,
                               const struct page *page, int file)
{
    struct sighting *sighting = sighting_create(arena);
    sighting->process = page->header.process;
    sighting->time = stall->looked;
    sighting->stalled = stall->length;
    struct listing listing = {.arena = arena, .sighting = sighting};
    for (size_t i = 0; i < stall->streams->len; i++) {
        const struct stream_watch *watch = &g_array_index(stall->streams, struct stream_watch, i);
        const struct page_stream *slot = &page->streams[i];
        if (!watch->number || watch->done >= watch->queued)
            continue;
        listing.stream = ARENA_NEW(arena, struct sighted_stream);
        *listing.stream =
            (struct sighted_stream){.stream = watch->number,
                                    .kind = slot->kind,
                                    .context = slot->context,
                                    .done = watch->done,
                                    .queued = watch->queued,
                                    .marked = watch->unlanded != 0,
                                    .moving = watch->moved + stall->length / 2 > stall->looked};
        g_ptr_array_add(sighting->streams, listing.stream);
        list_ops(&listing, slot, file);
    }
    list_threads(&listing, stall, page);
    return sighting;
}
