/*
 * Queues an op, with a progress mark ahead of it where no counter can tell. A mark's value says how
 * many of the stream's ops precede it.
 *
 * A mark waits for the work before it, and holds up whatever shares its connection to the GPU. So
 * it only ever goes just ahead of a launch, which would wait there anyway, and polls.c watches each
 * stream's last op.
 */
#include "preload/recorder/gpu/gpu.h"
#include "preload/recorder/libraries/cupti.h"

#define LAUNCHES_PER_LIGHT_MARK 16
#define LAUNCHES_PER_BURST_MARK 4
#define OTHER_OPS_PER_MARK 64
#define MARKS_BETWEEN_ASKS 8

/* Enough to check the counters by, which then take over for the rest of a backlog. */
#define MARKS_TO_CHECK_COUNTERS (2 * COUNTERS_TO_AGREE)

/* The holder is then blocked in the driver, perhaps until this thread has made its own call. */
#define ORDER_TIMEOUT (100 * MILLISECOND)

static bool try_order(struct stream *stream)
{
    queue_lock(stream);
    bool taken = !stream->order_locked;
    STORE(stream->order_locked, true);
    queue_unlock(stream);
    return taken;
}

/* `last_issued` stands still while the holder's call does, so each such call is awaited once. */
static COLD bool await_order(struct stream *stream)
{
    uint64_t issued = LOAD(stream->last_issued), since = now();
    for (unsigned tries = 0; LOAD(stream->order_timed_out_at) != issued; tries++) {
        if (!LOAD(stream->order_locked) && try_order(stream))
            return true;
        back_off(tries);
        if (LOAD(stream->last_issued) != issued) {
            issued = LOAD(stream->last_issued);
            since = now();
        } else if (now() - since > ORDER_TIMEOUT) {
            STORE(stream->order_timed_out_at, issued);
        }
    }
    return false;
}

static uint64_t unmarked_ops(const struct stream *stream)
{
    uint64_t known = LOAD(stream->slot->confirmed), returned = LOAD(stream->last_issued);
    known = known > stream->last_mark ? known : stream->last_mark;
    if (counters_replace_marks(page) && LOAD(stream->last_counted) > known)
        known = LOAD(stream->last_counted);
    return returned > known ? returned - known : 0;
}

static unsigned marks_outstanding(struct stream *stream)
{
    struct outstanding_marks *marks = &stream->outstanding;
    uint64_t done = queue_done(stream_slot(stream));
    while (marks->landed != marks->queued && marks->values[marks->landed % MARKS_MAX] <= done)
        marks->landed++;
    return (unsigned)(marks->queued - marks->landed);
}

static bool is_on_trial(const struct stream *stream)
{
    return stream->counting && counters_wanted(stream) && !counters_trusted(page) &&
           !LOAD(page->header.counters_hidden);
}

/*
 * Marks share a connection's queue of 1,021 entries with the program, and a full queue blocks the
 * host. So they thin out as a backlog grows, and leave room for 960 launches.
 */
static uint64_t ops_per_mark_in_backlog(struct stream *stream)
{
    static const struct {
        unsigned below, ops;
    } steps[] = {{32, 1}, {40, 8}, {48, 32}, {MARKS_MAX, 80}};
    unsigned outstanding = marks_outstanding(stream);
    if (is_on_trial(stream))
        return outstanding < MARKS_TO_CHECK_COUNTERS ? 1 : UINT64_MAX;
    unsigned on_connection = (outstanding + 1) * streams_per_connection() - 1;
    for (size_t i = 0; i < COUNT_OF(steps); i++)
        if (on_connection < steps[i].below || (!outstanding && !i))
            return steps[i].ops;
    return UINT64_MAX;
}

static void mark(struct stream *stream)
{
    CUdeviceptr row = LOAD(stream->context->marks);
    uint64_t value = LOAD(stream->last_issued);
    STORE(stream->slot->marked, value);
    CUresult result = DRIVER(cuStreamWriteValue32_v2, stream->handle,
                             row + stream_slot(stream) * sizeof(uint32_t), (uint32_t)value,
                             CU_STREAM_WRITE_VALUE_DEFAULT);
    if (result == CUDA_SUCCESS) {
        STORE(stream->last_mark, value);
        stream->outstanding.values[stream->outstanding.queued++ % MARKS_MAX] = value;
    } else if (result == CUDA_ERROR_NOT_SUPPORTED) {
        context_lose_marks(stream->context, result);
    }
}

/*
 * A mark between two launches keeps them from overlapping, which could hide a race. JAX asks for
 * overlap on every launch, though, so the wish counts only while there is a kernel to overlap with.
 */
static bool can_overlap(struct stream *stream, const struct page_op *op)
{
    if (!(op->flags & LAUNCH_OVERLAPS) || !stream->ends_with_kernel ||
        preload->settings.mode == MODE_DEEP)
        return false;
    polls_ask(stream);
    return queue_refresh(stream) < LOAD(stream->slot->last_faultable);
}

static bool is_light(const struct stream *stream)
{
    return preload->settings.mode == MODE_LIGHT && !is_on_trial(stream);
}

static uint64_t ops_per_mark(const struct stream *stream, const struct page_op *next, bool overlaps)
{
    if (next->kind != OP_KERNEL && next->kind != OP_GRAPH)
        return OTHER_OPS_PER_MARK;
    bool in_chain = stream->overlapping && overlaps;
    if (is_light(stream) || in_chain)
        return LAUNCHES_PER_LIGHT_MARK;
    return polls_see_burst(next->time) ? LAUNCHES_PER_BURST_MARK : 1;
}

/* A rare mark finds the driver's code out of the caches. Asking costs less, if the GPU keeps up. */
static bool finished_anyway(struct stream *stream)
{
    if (!is_light(stream))
        return false;
    if (stream->marks_until_ask) {
        stream->marks_until_ask--;
        return false;
    }
    polls_ask(stream);
    bool finished = !unmarked_ops(stream);
    stream->marks_until_ask = finished ? 0 : MARKS_BETWEEN_ASKS;
    return finished;
}

static void mark_if_due(struct stream *stream, const struct page_op *next)
{
    bool overlaps = can_overlap(stream, next);
    uint64_t unmarked = unmarked_ops(stream);
    if (unmarked >= ops_per_mark(stream, next, overlaps) &&
        unmarked >= ops_per_mark_in_backlog(stream) && !finished_anyway(stream))
        mark(stream);
    stream->overlapping = overlaps;
}

HOT void op_begin_on(struct record *record, struct stream *stream, enum op_kind kind)
{
    if (!stream)
        return;
    struct page_op *op = &record->op;
    op->kind = (uint8_t)kind;
    op->entry = (uint16_t)record->entry;
    op->time = record->began;
    op->thread = thread_current()->id;
    op->range = range_current();
    if (op_can_fault(op) && preload->settings.mode != MODE_LIGHT)
        op->stack = record_stack(record);
    record->stream = stream;
    record->context = stream->context;
    if (op_can_fault(op))
        polls_run(stream->context, stream, record->began);

    record->ordered = try_order(stream) || await_order(stream);
    if (record->ordered) {
        op->has_counter = kind == OP_KERNEL && !record->already_queued && counters_wanted(stream);
        bool counter_tells = op->has_counter && stream->counting && counters_replace_marks(page);
        if (stream_has_implicit_wait(stream))
            queue_skip_index(stream);
        if (!counter_tells && !record->already_queued && stream->handle &&
            LOAD(stream->context->marks))
            mark_if_due(stream, op);
        stream->ends_with_kernel = kind == OP_KERNEL;
    }
    queue_lock(stream);
    queue_append(record);
    /* A copy may block for long, and other threads' launches must not wait for it. */
    if (record->ordered && kind == OP_COPY) {
        STORE(stream->order_locked, false);
        record->ordered = false;
    }
    queue_unlock(stream);
}

void op_begin(struct record *record, CUstream handle, enum op_kind kind)
{
    op_begin_on(record, stream_acquire(record, handle), kind);
}

HOT void op_end(struct record *record)
{
    struct stream *stream = record->stream;
    if (!stream)
        return;
    struct page_counter counter = {0};
    if (record->op.has_counter && record->result == CUDA_SUCCESS) {
        counter = counter_of_launch(stream);
        stream->counting = counter.address;
    }
    queue_lock(stream);
    queue_settle(record, counter);
    queue_tidy(stream, counter.address);
    /* A quick fault is heard before its launch has returned. */
    if (LOAD(page->header.faulted) && !LOAD(page->header.failed))
        queue_show_counters(stream);
    if (record->ordered)
        STORE(stream->order_locked, false);
    queue_unlock(stream);
    if (record->completes && record->result == CUDA_SUCCESS)
        queue_confirm(record->position);
    if (!record->borrows_stream)
        stream_release(stream);
}
