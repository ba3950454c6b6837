/*
 * Decides where progress marks go. A mark's value says how many of the stream's ops precede it.
 *
 * A mark waits for the work before it, and holds up whatever shares its connection to the GPU. So
 * it follows its launch at once only while every stream has a connection to itself. Otherwise it is
 * put off until the stream's next op, which would wait there anyway, and polls.c watches the rest.
 */
#include "preload/recorder/gpu/gpu.h"
#include "preload/recorder/libraries/cupti.h"

#define LAUNCHES_PER_LIGHT_MARK 16
#define LAUNCHES_PER_BURST_MARK 4
#define WAITS_PER_MARK 64
#define MARKS_BETWEEN_ASKS 8

/* Marks share the driver's queue of about a thousand entries, and a full queue blocks the host. */
#define MARKS_BEHIND_GATE 16

/* The holder is then blocked in the driver, perhaps until this thread has made its own call. */
#define ORDER_TIMEOUT (100 * MILLISECOND)

/* `last_issued` stands still while the holder's call does, so each such call is awaited once. */
static COLD bool await_order(struct stream *stream)
{
    uint64_t issued = LOAD(stream->last_issued);
    if (LOAD(stream->order_timed_out_at) == issued)
        return false;
    if (lock_by(&stream->order_lock, now() + ORDER_TIMEOUT))
        return true;
    STORE(stream->order_timed_out_at, LOAD(stream->last_issued));
    return false;
}

static HOT bool take_order(struct stream *stream)
{
    return pthread_mutex_trylock(&stream->order_lock) == 0 || await_order(stream);
}

static uint64_t unmarked_ops(const struct stream *stream)
{
    uint64_t confirmed = LOAD(stream->slot->confirmed), returned = LOAD(stream->last_issued);
    uint64_t known = confirmed > stream->last_mark ? confirmed : stream->last_mark;
    return returned > known ? returned - known : 0;
}

/* stream_gating() looks at the index without the lock. */
static void set_gate(struct stream *stream, struct gate gate)
{
    stream->gate.work_before = gate.work_before;
    stream->gate.prompt = gate.prompt;
    STORE(stream->gate.index, gate.index);
}

/* Whether the stream stands at a wait that the host may release only after queueing much more. */
static HOT bool held_at_gate(struct stream *stream)
{
    if (!stream->gate.index)
        return false;
    uint64_t done = queue_refresh(stream);
    if (done >= stream->gate.index) {
        set_gate(stream, done < stream->last_gate.index ? stream->last_gate : (struct gate){0});
        stream->marks_behind_gate = 0;
    }
    return stream->gate.index && (!stream->gate.prompt || done >= stream->gate.work_before);
}

static HOT void mark(struct stream *stream)
{
    CUdeviceptr row = LOAD(stream->context->marks);
    uint64_t value = LOAD(stream->last_issued);
    if (!row || !stream->handle || value == stream->last_mark)
        return;
    if (held_at_gate(stream) && stream->marks_behind_gate++ >= MARKS_BEHIND_GATE)
        return;
    STORE(stream->slot->marked, value);
    CUresult result = DRIVER(cuStreamWriteValue32_v2, stream->handle,
                             row + stream_slot(stream) * sizeof(uint32_t), (uint32_t)value,
                             CU_STREAM_WRITE_VALUE_DEFAULT);
    if (result == CUDA_SUCCESS)
        STORE(stream->last_mark, value);
    else if (result == CUDA_ERROR_NOT_SUPPORTED)
        context_lose_marks(stream->context, result);
}

/* The legacy stream and the blocking ones wait for each other without a call that says so. */
static void note_implicit_wait(struct stream *stream)
{
    struct context *context = stream->context;
    if (!stream->blocking)
        return;
    bool legacy = stream->slot->kind == STREAM_LEGACY;
    uint64_t others = legacy ? LOAD(context->blocking_ops) : LOAD(context->legacy_ops);
    if (others != stream->implicit_seen)
        queue_skip_index(stream);
    stream->implicit_seen = others;
    uint64_t *own = legacy ? &context->legacy_ops : &context->blocking_ops;
    STORE(*own, LOAD(*own) + 1); /* a lost increment still changes it */
}

/*
 * A mark between two launches keeps them from overlapping, which could hide a race. JAX asks for
 * overlap on every launch, though, so the wish counts only while there is a kernel to overlap with.
 */
static HOT bool can_overlap(struct stream *stream, const struct page_op *op)
{
    if (!(op->flags & LAUNCH_OVERLAPS) || !stream->ends_with_kernel ||
        preload->settings.mode == MODE_DEEP)
        return false;
    polls_ask(stream);
    return queue_refresh(stream) < LOAD(stream->slot->last_faultable);
}

static uint64_t ops_per_mark(const struct stream *stream, const struct page_op *next, bool overlaps)
{
    if (!op_can_fault(next))
        return WAITS_PER_MARK;
    bool in_chain = stream->overlapping && overlaps;
    if (preload->settings.mode == MODE_LIGHT || in_chain)
        return LAUNCHES_PER_LIGHT_MARK;
    return polls_see_burst(next->time) ? LAUNCHES_PER_BURST_MARK : 1;
}

/* A rare mark finds the driver's code out of the caches. Asking costs less, if the GPU keeps up. */
static bool finished_anyway(struct stream *stream, const struct record *record)
{
    if (preload->settings.mode != MODE_LIGHT || !record->after_pause)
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

    record->ordered = take_order(stream);
    if (record->ordered) {
        bool overlaps = can_overlap(stream, op);
        note_implicit_wait(stream);
        if (!record->already_queued && unmarked_ops(stream) >= ops_per_mark(stream, op, overlaps) &&
            !finished_anyway(stream, record))
            mark(stream);
        STORE(stream->overlapping, overlaps);
        stream->ends_with_kernel = kind == OP_KERNEL;
    }
    queue_append(record);
    /* A copy may block for long, and other threads' launches must not wait for it. */
    if (record->ordered && kind == OP_COPY) {
        pthread_mutex_unlock(&stream->order_lock);
        record->ordered = false;
    }
}

void op_begin(struct record *record, CUstream handle, enum op_kind kind)
{
    op_begin_on(record, stream_acquire(record, handle), kind);
}

void op_gates_stream(struct record *record, bool prompt)
{
    struct stream *stream = record->stream;
    if (!record->ordered)
        return;
    stream->last_gate = (struct gate){record->op.index, LOAD(stream->slot->last_faultable), prompt};
    held_at_gate(stream);
    if (!stream->gate.index)
        set_gate(stream, stream->last_gate);
}

enum gating stream_gating(struct stream *stream)
{
    if (!LOAD(stream->gate.index) || pthread_mutex_trylock(&stream->order_lock) != 0)
        return GATING_NONE;
    enum gating gating = !held_at_gate(stream) ? GATING_NONE
                         : stream->gate.prompt ? GATING_PROMPT
                                               : GATING_WAIT;
    pthread_mutex_unlock(&stream->order_lock);
    return gating;
}

static bool marks_at_once(const struct record *record)
{
    return record->result == CUDA_SUCCESS && op_can_fault(&record->op) &&
           preload->settings.mode != MODE_LIGHT && !LOAD(record->stream->overlapping) &&
           !record->stream->green && !streams_share_connections() &&
           !polls_see_burst(record->began);
}

HOT void op_end(struct record *record)
{
    struct stream *stream = record->stream;
    if (!stream)
        return;
    queue_settle(record);
    if (record->completes && record->result == CUDA_SUCCESS)
        queue_confirm(record->position);
    bool wanted = marks_at_once(record);
    if (wanted && record->op.kind == OP_COPY)
        record->ordered = pthread_mutex_trylock(&stream->order_lock) == 0;
    if (record->ordered) {
        if (wanted && unmarked_ops(stream))
            mark(stream);
        pthread_mutex_unlock(&stream->order_lock);
    }
    stream_release(stream);
}

/* A destroyed stream runs on, and can no longer be asked how far it is. */
void stream_mark_last_time(struct stream *stream)
{
    if (LOAD(stream->slot->last_faultable) <= queue_refresh(stream) || !take_order(stream))
        return;
    if (LOAD(stream->slot->last_faultable) > stream->last_mark)
        mark(stream);
    pthread_mutex_unlock(&stream->order_lock);
}
