#include "format/page_reader.h"

#include <stdlib.h>
#include <string.h>

#include "format/sparse_file.h"

/* About twice what the driver queues on a connection before it blocks the caller. It has eight. */
enum { IN_FLIGHT_PER_STREAM = 2048, IN_FLIGHT_MAX = 8 * IN_FLIGHT_PER_STREAM, HELD_PER_STREAM = 8 };

static off_t chunk_offset(uint32_t number)
{
    return (off_t)(sizeof(struct page) + (number - 1) * sizeof(struct page_chunk));
}

bool page_read(int file, struct page *page)
{
    const off_t size = sizeof *page;
    if (lseek(file, 0, SEEK_END) < size)
        return false;
    for (off_t at = 0; at < size;) {
        struct extent data = next_extent(file, at, size);
        size_t length = (size_t)(data.end - data.start);
        memset((char *)page + at, 0, (size_t)(data.start - at));
        if (pread(file, (char *)page + data.start, length, data.start) != (ssize_t)length)
            return false;
        at = data.end;
    }
    return page->header.magic == PAGE_MAGIC;
}

bool page_read_whole(int file, const struct page *head, struct whole_page *whole)
{
    off_t end = page_file_used(file), limit = chunk_offset(PAGE_CHUNKS + 1);
    size_t size =
        end > chunk_offset(1) ? (size_t)((end < limit ? end : limit) - chunk_offset(1)) : 0;
    struct page *page = malloc(sizeof *page + size);
    if (!page)
        return false;
    memcpy(page, head, sizeof *page);
    ssize_t count = pread(file, page->chunks, size, chunk_offset(1));
    *whole = (struct whole_page){page, count > 0 ? (uint32_t)(count / CHUNK_SIZE) : 0};
    return true;
}

struct stream_progress page_stream_progress(const struct page *page, size_t slot)
{
    const struct page_stream *stream = &page->streams[slot];
    if (!stream->number)
        return (struct stream_progress){0};
    bool has_marks = stream->row < PAGE_CONTEXTS;
    uint32_t mark =
        has_marks ? __atomic_load_n(&page->marks[stream->row][slot], __ATOMIC_ACQUIRE) : 0;
    uint64_t done = has_marks ? page_stream_done(stream, mark) : stream->confirmed;
    int32_t span =
        stream->held || stream->counted ? (int32_t)(stream->held - (uint32_t)done - 1) : -1;
    bool counted = stream->counted && span >= 0 && done < stream->queued;
    bool marked = __atomic_load_n(&stream->marked, __ATOMIC_ACQUIRE) > done;
    return (struct stream_progress){.number = stream->number,
                                    .mark = mark,
                                    .done = done,
                                    .queued = stream->queued,
                                    .span = span > 0 ? (uint32_t)span : 0,
                                    .marked = marked || counted,
                                    .counted = counted,
                                    .may_fault = stream->last_faultable > done};
}

/* Stops at an op that is not the stream's: the page is damaged, or was copied as it changed. */
void page_visit_ops(struct whole_page whole, size_t slot,
                    bool (*visit)(void *data, const struct page_op *op), void *data)
{
    const struct page_stream *stream = &whole.page->streams[slot];
    uint32_t number = stream->first_chunk, count = whole.chunk_count;
    uint64_t last_index = 0;
    for (uint32_t i = 0; i < count && number && number <= count; i++) {
        const struct page_chunk *chunk = &whole.page->chunks[number - 1];
        size_t used = chunk->used < sizeof chunk->ops ? chunk->used : sizeof chunk->ops;
        for (size_t at = i ? 0 : stream->first_offset; at + sizeof(struct page_op) <= used;) {
            if (at % sizeof last_index)
                return;
            const struct page_op *op = (const struct page_op *)(chunk->ops + at);
            at += page_op_size(op);
            if (at > used || op->index <= last_index || op->index > stream->queued ||
                !visit(data, op))
                return;
            last_index = op->index;
        }
        number = chunk->next;
    }
}

bool page_has_unfinished_work(const struct page *page)
{
    for (size_t slot = 0; slot < PAGE_STREAMS; slot++) {
        struct stream_progress stream = page_stream_progress(page, slot);
        if (stream.done < stream.queued)
            return true;
    }
    return false;
}

struct page_call page_thread_call(const struct page *page, size_t slot)
{
    const struct page_thread *thread = &page->threads[slot];
    if (!thread->thread)
        return (struct page_call){0};
    struct page_call call = {.thread = thread->thread,
                             .stream = thread->stream,
                             .stack = page->thread_stacks[slot],
                             .since = thread->since};
    memcpy(call.name, thread->call, sizeof thread->call);
    return call;
}

bool page_read_batch(int file, const struct page *page, size_t slot, struct page_chunk *batch)
{
    uint32_t number = page->threads[slot].thread ? page->threads[slot].launch_chunk : 0;
    if (!number || pread(file, batch, sizeof *batch, chunk_offset(number)) != sizeof *batch)
        return false;
    if (batch->used > sizeof batch->ops)
        batch->used = sizeof batch->ops;
    return batch->used;
}

static struct event_snapshot_op op_event(uint32_t stream, const struct page_op *op)
{
    const uint8_t *args = (const uint8_t *)(op + 1);
    struct event_snapshot_op event = {.stream = stream,
                                      .index = op->index,
                                      .after = op->after,
                                      .kind = op->kind,
                                      .state = op->state,
                                      .issued_by = op->thread,
                                      .time = op->time,
                                      .stack = op->stack,
                                      .launch = op->launch,
                                      .occurrence = op->occurrence,
                                      .flags = op->flags};
    if (op->kind == OP_KERNEL) {
        event.kernel = op->subject;
        event.grid_x = op->kernel.grid[0];
        event.grid_y = op->kernel.grid[1];
        event.grid_z = op->kernel.grid[2];
        event.block_x = op->kernel.block[0];
        event.block_y = op->kernel.block[1];
        event.block_z = op->kernel.block[2];
        event.shared = op->shared;
        /* The arguments are stored once the call has returned. */
        event.args = (struct bytes){args, op->state == OP_ISSUING ? 0 : op->args_size};
    } else if (op->kind == OP_GRAPH) {
        event.graph = op->subject;
    } else if (op->kind == OP_COPY) {
        event.destination = op->copy.destination;
        event.source = op->copy.source;
        event.size = op->copy.size;
    } else if (op->kind == OP_WAIT) {
        event.wait_stream = op->wait.stream;
        event.wait_index = op->wait.index;
    }
    return event;
}

struct listing {
    struct whole_page whole;
    const struct snapshot_sink *sink;
    uint32_t in_flight; /* ops listed so far that could have started, on any stream */
    /* The rest is about the stream in hand. */
    struct event_snapshot_stream stream;
    uint64_t last_index;
    uint64_t first_held; /* by the counters */
    uint32_t held;
    bool has_hole; /* an op that could have started may be missing from the page */
};

/* Whether the driver has taken so many ops since that this one must have left its queue. */
static bool is_long_past(const struct listing *listing, const struct page_op *op)
{
    return !listing->sink->with_finished && !listing->stream.marked &&
           listing->stream.queued - op->index >= IN_FLIGHT_PER_STREAM;
}

static bool list_op(void *data, const struct page_op *op)
{
    struct listing *listing = data;
    struct event_snapshot_stream *stream = &listing->stream;
    uint64_t previous = listing->last_index > stream->done ? listing->last_index : stream->done;
    listing->has_hole |= !listing->held && op->index > previous + 1;
    listing->last_index = op->index;
    if (op->state == OP_REFUSED)
        return true;
    if (op->index <= stream->done && !listing->sink->with_finished) {
        if (listing->sink->with_last_launch && op->index == stream->done && op->kind == OP_KERNEL) {
            struct event_snapshot_op event = op_event(stream->stream, op);
            listing->sink->op(listing->sink->data, &event, op, false);
        }
        return true;
    }
    uint64_t after = op->index >= listing->first_held ? op->index : op->after;
    bool held = after > stream->done, can_fault = op->kind < OP_WAIT;
    stream->behind += held && can_fault;
    bool fits = held ? listing->held++ < HELD_PER_STREAM
                     : !is_long_past(listing, op) && listing->in_flight++ < IN_FLIGHT_MAX;
    /* A thread may have died in the call, or be blocked in it. */
    if (fits || op->state == OP_ISSUING) {
        struct event_snapshot_op event = op_event(stream->stream, op);
        event.after = after;
        listing->sink->op(listing->sink->data, &event, op, !held);
    } else {
        stream->unlisted += !held && can_fault;
    }
    return true;
}

/* `dropped_after` is NULL where only the page can tell whether a missing op was held back. */
static void list_stream(struct listing *listing, uint32_t index, const uint64_t *dropped_after)
{
    const struct page_stream *slot = &listing->whole.page->streams[index];
    struct stream_progress progress = page_stream_progress(listing->whole.page, index);
    bool has_finished_ops = (listing->sink->with_finished || listing->sink->with_last_launch) &&
                            progress.number && slot->first_chunk;
    if (progress.done >= progress.queued && !has_finished_ops)
        return;
    listing->stream = (struct event_snapshot_stream){.stream = progress.number,
                                                     .kind = slot->kind,
                                                     .context = slot->context,
                                                     .done = progress.done,
                                                     .queued = progress.queued,
                                                     .marked = progress.marked,
                                                     .counted = progress.counted,
                                                     .has_marks = slot->marked > progress.done};
    listing->first_held = progress.counted ? progress.done + 1 + progress.span : UINT64_MAX;
    listing->last_index = listing->held = 0;
    listing->has_hole = false;
    page_visit_ops(listing->whole, index, list_op, listing);
    bool dropped = slot->dropped > progress.done;
    bool cut_short = progress.may_fault && listing->last_index < slot->last_faultable;
    if (dropped_after)
        listing->stream.unlisted += dropped && *dropped_after <= progress.done;
    else
        listing->stream.unlisted += (dropped && listing->has_hole) || (cut_short && !listing->held);
    listing->sink->stream(listing->sink->data, &listing->stream);
}

void page_to_snapshot(struct whole_page whole, const struct snapshot_sink *sink)
{
    struct listing listing = {.whole = whole, .sink = sink};
    for (uint32_t slot = 0; slot < PAGE_STREAMS; slot++) {
        uint64_t dropped_after;
        if (!sink->lock) {
            list_stream(&listing, slot, NULL);
        } else if (sink->lock(sink->data, slot, &dropped_after)) {
            list_stream(&listing, slot, &dropped_after);
            sink->unlock(sink->data, slot);
        }
    }
}
