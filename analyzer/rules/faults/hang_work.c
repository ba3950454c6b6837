#include "analyzer/rules/faults/hang_work.h"

#include "analyzer/model/collectives.h"
#include "analyzer/model/op_order.h"
#include "analyzer/rules/faults/suspects.h"
#include "format/api.h"

/* Whether the recorder's snapshot has some of the streams just where the stall has them. */
static bool shows_same_work(const struct snapshot *snapshot, const GPtrArray *streams)
{
    FOR_EACH (const struct event_snapshot_stream, stream, streams) {
        const struct event_snapshot_stream *recorded = snapshot_stream(snapshot, stream->stream);
        if (recorded && recorded->done == stream->done)
            return true;
    }
    return false;
}

/* Graphs' contents and buffers are not in the page, but the process may have written them since. */
static const struct snapshot *with_recorded_details(struct arena *arena,
                                                    const struct snapshot *work)
{
    struct snapshot *snapshot = arena_copy(arena, work, sizeof *work);
    FOR_EACH (const struct snapshot, recorded, work->process->snapshots) {
        if (shows_same_work(recorded, work->streams)) {
            snapshot->buffers = recorded->buffers;
            snapshot->graphs = recorded->graphs;
            snapshot->nodes = recorded->nodes;
        }
    }
    return snapshot;
}

bool launches_block(const struct process *process)
{
    return g_strcmp0(process_variable(process, "CUDA_LAUNCH_BLOCKING"), "1") == 0;
}

/* A launch can also be slow because the driver compiles its kernel first. */
static bool is_waiting(const struct hang_work *work, const struct thread_call *thread)
{
    enum waiting waiting = call_waiting(thread->call);
    if (waiting == WAITING_NOT || stall_call_length(work->stall, thread) < work->stall->stalled / 2)
        return false;
    const struct event_snapshot_stream *stream = snapshot_stream(work->snapshot, thread->stream);
    return waiting == WAITING_FOR_WORK ||
           (stream && (stream->marked || stream->queued - stream->done >= FULL_STREAM)) ||
           launches_block(work->snapshot->process);
}

/* Stream 0 stands for them all. */
static void suspect_streams(struct hang_work *work, uint32_t number)
{
    for (int marked = 1; marked >= 0; marked--)
        FOR_EACH (struct event_snapshot_stream, stream, work->snapshot->streams)
            if ((!number || stream->stream == number) && !!stream->marked == marked &&
                !(stall_stream_moved(work->stall, stream) && work->stall->stuck) &&
                !g_ptr_array_find(work->streams, stream, NULL))
                g_ptr_array_add(work->streams, stream);
}

bool hang_work_waits_for_stream(const struct hang_work *work, const struct event_snapshot_op *op)
{
    const struct event_snapshot_stream *awaited = snapshot_stream(work->snapshot, op->wait_stream);
    return op->kind == OP_WAIT && awaited && awaited->done < op->wait_index;
}

/* A gap in the indexes is a wait between the legacy stream and the others. */
static void follow_waits(struct hang_work *work, const struct event_snapshot_stream *stream)
{
    uint64_t next = stream->done + 1;
    FOR_EACH (const struct event_snapshot_op, op, work->snapshot->ops) {
        if (op->stream != stream->stream)
            continue;
        if (op->index != next++)
            suspect_streams(work, 0);
        if (op->after > stream->done)
            break;
        if (hang_work_waits_for_stream(work, op))
            suspect_streams(work, op->wait_stream);
    }
}

/* Those that threads wait for come first. */
static void find_streams(struct hang_work *work)
{
    guint followed = 0;
    FOR_EACH (const struct thread_call, waiter, work->waiters)
        suspect_streams(work, waiter->stream);
    for (; followed < work->streams->len; followed++)
        follow_waits(work, work->streams->pdata[followed]);
    FOR_EACH (const struct event_snapshot_stream, stream, work->snapshot->streams)
        if (stream->marked)
            suspect_streams(work, stream->stream);
    for (; followed < work->streams->len; followed++)
        follow_waits(work, work->streams->pdata[followed]);
}

/* A wait for a recorded event only passes on another stream's trouble. */
static bool may_be_running(const struct hang_work *work, const struct event_snapshot_op *op)
{
    return op->state != OP_FAILED && !op->wait_stream &&
           order_could_have_started(work->order, op) && !order_has_finished(work->order, op);
}

/* A call that has not returned is held up by the other work, unless it runs its own. */
static GPtrArray *without_blocked_calls(struct arena *arena, GPtrArray *culprits,
                                        const struct process *process)
{
    GPtrArray *queued = arena_list(arena);
    bool any_runs = false;
    FOR_EACH (struct culprit, culprit, culprits) {
        if (culprit->op->state != OP_ISSUING)
            g_ptr_array_add(queued, culprit);
        any_runs |= culprit->op->state != OP_ISSUING && culprit->op->kind < OP_WAIT;
    }
    return any_runs && !launches_block(process) ? queued : culprits;
}

/* Work behind a wait for other unconfirmed work has probably not started, and comes last. */
static void find_culprits(struct arena *arena, struct hang_work *work)
{
    GPtrArray *culprits = arena_list(arena), *unlikely = arena_list(arena);
    FOR_EACH (const struct event_snapshot_stream, stream, work->streams) {
        GPtrArray *list = culprits;
        FOR_EACH (const struct event_snapshot_op, op, work->snapshot->ops) {
            if (op->stream != stream->stream)
                continue;
            if (hang_work_waits_for_stream(work, op))
                list = unlikely;
            else if (may_be_running(work, op))
                g_ptr_array_add(list, culprit_create(arena, work->snapshot, op));
        }
    }
    g_ptr_array_extend(culprits, unlikely, NULL, NULL);
    culprits = without_blocked_calls(arena, culprits, work->snapshot->process);
    work->culprits = suspects_expand_graphs(arena, work->snapshot, culprits);
}

/* The recorder gives up the work of a context that ends, which can look like its finish. */
static void find_ending(struct hang_work *work)
{
    work->resumed = work->stall->resumed;
    /* NCCL's kernels return when their communicator is aborted. */
    FOR_EACH (const struct event_snapshot_stream, stream, work->snapshot->streams)
        work->resumed &= !process_gave_up_on(work->snapshot->process, stream->stream, stream->done,
                                             work->stall->time + work->stall->resumed + SECOND);
    FOR_EACH (const struct snapshot, recorded, work->snapshot->process->snapshots) {
        if (recorded->event->reason == SNAPSHOT_FLAG || !shows_same_work(recorded, work->streams))
            continue;
        work->resumed = false;
        if (api_error_is_sticky(recorded->event->code) && !work->fault)
            work->fault = recorded;
    }
}

const struct hang_work *hang_work_create(struct arena *arena, const struct stall *stall)
{
    struct hang_work *work = ARENA_NEW(arena, struct hang_work);
    *work = (struct hang_work){.stall = stall,
                               .snapshot = with_recorded_details(arena, stall->work),
                               .streams = arena_list(arena),
                               .waiters = arena_list(arena)};
    work->order = order_create(arena, work->snapshot);
    FOR_EACH (struct thread_call, thread, stall->calls)
        if (is_waiting(work, thread))
            g_ptr_array_add(work->waiters, thread);
    find_streams(work);
    find_culprits(arena, work);
    find_ending(work);
    return work;
}

/* When the driver ended the process, in the middle of this work, for a fault of its own; or 0. */
static uint64_t dumped_at(const struct hang_work *work)
{
    const struct process *process = work->snapshot->process;
    if (process->dump_requested || !(process->dump || process->dump_problem))
        return 0;
    FOR_EACH (const struct snapshot, recorded, process->snapshots)
        if (recorded->event->reason == SNAPSHOT_ABORT && shows_same_work(recorded, work->streams))
            return recorded->time;
    const struct snapshot *last = process->progress.work;
    return last && shows_same_work(last, work->streams) ? work->stall->time : 0;
}

/* Whether a fault that no call returned explains the stall. No call does during a core dump. */
static bool stopped_by_fault(const struct hang_work *work)
{
    const struct stall *stall = work->stall;
    uint64_t began = stall->time - MIN(stall->stalled, stall->time), dumped = dumped_at(work);
    uint64_t faulted = work->snapshot->process->progress.faulted;
    if (dumped)
        return dumped < began + DUMP_TIME_MAX;
    /* A stall is first seen a look or two after it began. */
    return faulted && faulted < stall->time && faulted + SECOND > began &&
           (stall->stalled < DUMP_TIME_MAX || !work->waiters->len);
}

bool hang_work_may_be_fault(const struct hang_work *work)
{
    const struct process *process = work->snapshot->process;
    FOR_EACH (const struct snapshot, recorded, process->snapshots)
        if (recorded->time > work->stall->time && shows_same_work(recorded, work->streams))
            return false;
    FOR_EACH (const struct culprit, culprit, work->culprits)
        if (culprit->op->kind < OP_WAIT)
            return process_events(process, EVENT_faults_unheard)->len;
    return false;
}

bool hang_work_is_due(const struct hang_work *work)
{
    FOR_EACH (const struct culprit, culprit, work->culprits)
        if (culprit->op->kind < OP_WAIT)
            return true;
    return work->waiters->len;
}

bool hang_work_is_hang(const struct hang_work *work)
{
    const struct stall *stall = work->stall;
    if (!stall->stuck || !work->streams->len || stopped_by_fault(work))
        return false;
    /* A fault stops the marks too. Only a thread that waited in vain shows that it came later. */
    if (work->fault && (!work->waiters->len || work->fault->time < stall->time))
        return false;
    if (stall->trigger == TRIGGER_TIMEOUT)
        return true;
    if (work->resumed)
        return false;
    return hang_work_is_due(work);
}
