/* Each stream's unconfirmed ops, kept in the progress page. */
#include <errno.h>
#include <string.h>

#include "preload/cpu/cpu.h"
#include "preload/recorder/gpu/gpu.h"
#include "preload/recorder/graphs/graphs.h"
#include "preload/recorder/resources/resources.h"

#define LOCK_SPINS 200

static PER_PROCESS uint64_t sync_epoch;

void back_off(unsigned tries)
{
    if (tries < LOCK_SPINS)
        cpu_relax();
    else
        pause_for(10 * MICROSECOND);
}

COLD void queue_await_lock(struct stream *stream)
{
    int saved = errno, cancel_state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    for (unsigned tries = 0; LOAD(stream->queue_locked) || !queue_try_lock(stream); tries++)
        back_off(tries);
    pthread_setcancelstate(cancel_state, NULL);
    errno = saved;
}

static struct page_chunk *chunk_at(uint32_t number)
{
    return &page->chunks[number - 1];
}

static void drop_first_chunk(struct stream *stream)
{
    struct page_stream *slot = stream->slot;
    uint32_t first = slot->first_chunk;
    STORE(slot->first_chunk, chunk_at(first)->next);
    slot->first_offset = 0;
    if (!slot->first_chunk)
        stream->last_chunk = 0;
    page_chunk_give(first);
}

void queue_clear(struct stream *stream)
{
    while (stream->slot->first_chunk)
        drop_first_chunk(stream);
    stream->retired = stream->slot->queued;
}

/* Needs no lock: indexes only rise, also when a slot changes hands. */
static void raise_index(uint64_t *place, uint64_t index)
{
    uint64_t old = LOAD(*place);
    while (old < index && !__atomic_compare_exchange_n(place, &old, index, true, __ATOMIC_SEQ_CST,
                                                       __ATOMIC_SEQ_CST))
        continue;
}

static void raise_confirmed(struct page_stream *slot, uint64_t index)
{
    raise_index(&slot->confirmed, index);
}

uint64_t queue_done(uint32_t slot)
{
    const struct page_stream *stream = &page->streams[slot];
    return page_stream_done(stream, LOAD(page->marks[LOAD(stream->row)][slot]));
}

static void retire(const struct page_op *op, bool *holds_histories)
{
    if (op->state != OP_QUEUED)
        return;
    if (op->kind == OP_KERNEL) {
        kernel_finished(op, op_args(op), holds_histories);
        return;
    }
    kernel_histories_release(holds_histories);
    if (op->kind == OP_GRAPH)
        graph_finished(op);
    else if (op->kind == OP_WAIT && op->wait.stream)
        raise_confirmed(&page->streams[op->wait.slot], op->wait.index);
}

static struct counter_reading look_at_counters(struct stream *stream, uint64_t just_launched,
                                               bool thorough)
{
    struct counter_reading reading = counters_look(stream, just_launched, thorough);
    if (reading.done > queue_done(stream_slot(stream))) {
        stream->counted_to = reading.done;
        raise_confirmed(stream->slot, reading.done);
    }
    return reading;
}

bool queue_show_counters(struct stream *stream)
{
    struct counter_reading reading = look_at_counters(stream, 0, true);
    page_stream_hold(stream->slot, reading.held, reading.unfinished);
    return reading.running;
}

void queues_show_counters(void)
{
    struct stream *stream;
    for (uint32_t i = 0; (stream = stream_in_slot(i)); i++) {
        /* The driver may be calling, with a lock that the holder of this one waits for. */
        if (!queue_try_lock(stream))
            continue;
        queue_show_counters(stream);
        queue_unlock(stream);
    }
}

/*
 * A launch that faults can still show as ended, and nothing behind it starts then. So the newest
 * that only its counter shows as ended stays in the queue, unless flags must be judged by it.
 */
static bool is_end_unproven(const struct stream *stream)
{
    return stream->counted_to > LOAD(stream->certain) && stream->counted_to > stream->retired &&
           stream->counted_to == queue_done(stream_slot(stream)) && !flags_watched();
}

/* Against the rule that indexes only rise, but no counter is read again, and no work runs. */
static void reopen_unproven_ends(bool were_trusted)
{
    struct stream *stream;
    for (uint32_t i = 0; (stream = stream_in_slot(i)); i++) {
        queue_lock(stream);
        if (is_end_unproven(stream)) {
            STORE(stream->slot->confirmed, stream->counted_to - 1);
            stream->reopened = were_trusted;
        }
        queue_unlock(stream);
    }
}

/* A fault needs a culprit, so if the counters leave none, all that they ruled out is listed. */
void queues_check_counters_at_fault(void)
{
    bool ruled_out = false, has_suspect = false;
    struct stream *stream;
    for (uint32_t i = 0; (stream = stream_in_slot(i)); i++) {
        queue_lock(stream);
        queue_show_counters(stream);
        struct stream_progress progress = page_stream_progress(page, i);
        ruled_out |= progress.counted || is_end_unproven(stream);
        queue_unlock(stream);
        has_suspect |= progress.counted ? progress.span > 0 : progress.may_fault;
    }
    if (ruled_out && !has_suspect) {
        bool were_trusted = counters_trusted(page);
        STORE(page->header.counters_lied, 1);
        reopen_unproven_ends(were_trusted);
    }
}

static void retire_up_to(struct stream *stream, uint64_t done, bool keeps_last_launch)
{
    struct page_stream *slot = stream->slot;
    bool holds_histories = false;
    while (slot->first_chunk) {
        const struct page_chunk *chunk = chunk_at(slot->first_chunk);
        if (slot->first_offset == chunk->used) {
            kernel_histories_release(&holds_histories);
            drop_first_chunk(stream);
            continue;
        }
        const struct page_op *op = (const struct page_op *)(chunk->ops + slot->first_offset);
        if (op->index > done || op->state == OP_ISSUING ||
            (keeps_last_launch && op->index == done && op->kind == OP_KERNEL))
            break;
        retire(op, &holds_histories);
        stream->retired = op->index;
        slot->first_offset += page_op_size(op);
    }
    kernel_histories_release(&holds_histories);
}

static uint64_t refresh_locked(struct stream *stream, uint64_t just_launched)
{
    struct page_stream *slot = stream->slot;
    STORE(stream->wants_refresh, false);
    /* Marks come first, so that each op is checked against its counter before it is taken out. */
    uint64_t done = queue_done(stream_slot(stream));
    raise_confirmed(slot, done);
    uint64_t counted = look_at_counters(stream, just_launched, false).done;
    done = counted > done ? counted : done;
    /* One of the finished kernels may have set the flag, and the snapshot is yet to list them. */
    if (flags_newly_set())
        return done;
    retire_up_to(stream, done, is_end_unproven(stream));
    return done;
}

uint64_t queue_refresh(struct stream *stream)
{
    queue_lock(stream);
    uint64_t done = refresh_locked(stream, 0);
    queue_unlock(stream);
    return done;
}

void queue_accept_end(struct stream *stream)
{
    if (is_end_unproven(stream))
        retire_up_to(stream, stream->counted_to, false);
}

static bool has_room(const struct stream *stream, uint32_t size)
{
    return stream->last_chunk &&
           chunk_at(stream->last_chunk)->used + size <= sizeof page->chunks->ops;
}

static __attribute__((noinline)) bool make_room(struct stream *stream)
{
    struct page_stream *slot = stream->slot;
    int saved = errno;
    uint32_t chunk = page_chunk_take();
    errno = saved;
    STORE(stream->wants_refresh, true);
    if (!chunk)
        return false;
    STORE(*(stream->last_chunk ? &chunk_at(stream->last_chunk)->next : &slot->first_chunk), chunk);
    stream->last_chunk = chunk;
    return true;
}

HOT void queue_append(struct record *record)
{
    struct stream *stream = record->stream;
    struct page_stream *slot = stream->slot;
    struct page_op *op = &record->op;
    uint32_t size = page_op_size(op);

    op->index = ++slot->queued;
    op->after = LOAD(stream->last_mark);
    /* With another call in progress, the order of the two on the stream is not known. */
    record->position = (struct position){stream_slot(stream), slot->number,
                                         stream->issuing++ ? stream->last_issued : op->index};
    if (op_can_fault(op))
        STORE(slot->last_faultable, op->index);
    if (has_room(stream, size) || make_room(stream)) {
        struct page_chunk *chunk = chunk_at(stream->last_chunk);
        record->queued = (struct page_op *)(chunk->ops + chunk->used);
        *record->queued = *op;
        STORE(chunk->used, chunk->used + size);
    } else if (op_can_fault(op)) {
        if (slot->dropped <= LOAD(slot->confirmed))
            stream->dropped_after = op->after;
        slot->dropped = op->index;
    }
}

HOT void queue_settle(struct record *record, struct page_counter counter)
{
    struct stream *stream = record->stream;
    struct page_op *op = record->queued;
    /* With another call in progress, the counter could be that of either. */
    if (!op || record->position.index != op->index || stream->slot->queued != op->index)
        counter.address = 0;
    if (counter.address)
        STORE(stream->last_counted, op->index);
    if (op) {
        if (op->has_counter)
            memcpy((char *)op + page_op_size(op) - sizeof counter, &counter, sizeof counter);
        if (record->op_args)
            memcpy(op + 1, record->op_args, op->args_size);
        op->launch = record->op.launch;
        op->occurrence = record->op.occurrence;
        __atomic_thread_fence(__ATOMIC_RELEASE);
        op->state = record->result == CUDA_SUCCESS        ? OP_QUEUED
                    : api_error_is_sticky(record->result) ? OP_FAILED
                                                          : OP_REFUSED;
    }
    if (--stream->issuing == 0)
        STORE(stream->last_issued, stream->slot->queued);
    stream->sync_epoch = LOAD(sync_epoch);
}

/* The GPU writes marks and counters, so reading one is a cache miss: look once for each chunk. */
void queue_tidy(struct stream *stream, uint64_t just_launched)
{
    if (stream->wants_refresh || (just_launched && !counters_trusted(page)))
        refresh_locked(stream, just_launched);
}

/* Gives a wait that the program did not spell out an index, for a mark to confirm. */
void queue_skip_index(struct stream *stream)
{
    queue_lock(stream);
    stream->slot->queued++;
    if (stream->issuing == 0)
        STORE(stream->last_issued, stream->slot->queued);
    queue_unlock(stream);
}

struct position queue_end(struct stream *stream)
{
    return (struct position){stream_slot(stream), stream->slot->number, LOAD(stream->last_issued)};
}

void queue_confirm(struct position position)
{
    struct page_stream *slot = &page->streams[position.slot];
    if (!position.number)
        return;
    raise_index(&stream_in_slot(position.slot)->certain, position.index);
    if (LOAD(slot->confirmed) < position.index) {
        raise_confirmed(slot, position.index);
        queue_refresh(stream_in_slot(position.slot));
    }
}

uint64_t queue_next_epoch(void)
{
    return ADD(sync_epoch, 1);
}

/* Confirms the streams that have been given nothing since the sync with that epoch began. */
void queue_confirm_context(const struct context *context, uint64_t epoch, bool with_green)
{
    struct stream *stream;
    for (uint32_t i = 0; (stream = stream_in_slot(i)); i++) {
        if (LOAD(stream->certain) == LOAD(stream->last_issued) && !LOAD(stream->slot->first_chunk))
            continue;
        queue_lock(stream);
        if (stream->context == context) {
            if (stream->sync_epoch < epoch && (with_green || !stream->green)) {
                raise_index(&stream->certain, stream->last_issued);
                raise_confirmed(stream->slot, stream->last_issued);
            }
            refresh_locked(stream, 0);
        }
        queue_unlock(stream);
    }
}

/* The context is gone, which says nothing of whether its work ran. */
void queues_discard(const struct context *context)
{
    struct stream *stream;
    for (uint32_t i = 0; (stream = stream_in_slot(i)); i++) {
        queue_lock(stream);
        if (stream->context == context && !stream->issuing) {
            queue_clear(stream);
            raise_index(&stream->certain, stream->slot->queued);
            raise_confirmed(stream->slot, stream->slot->queued);
        }
        queue_unlock(stream);
    }
}

bool queues_unfinished(const struct context *context)
{
    struct stream *stream;
    for (uint32_t i = 0; (stream = stream_in_slot(i)); i++)
        if (LOAD(stream->context) == context &&
            queue_refresh(stream) < LOAD(stream->slot->last_faultable))
            return true;
    return false;
}

bool queues_may_hide_fault(const struct context *context)
{
    bool found = queues_unfinished(context);
    struct stream *stream;
    for (uint32_t i = 0; !found && (stream = stream_in_slot(i)); i++) {
        queue_lock(stream);
        found = stream->context == context && is_end_unproven(stream);
        queue_unlock(stream);
    }
    return found;
}
