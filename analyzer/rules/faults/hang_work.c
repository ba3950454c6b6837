#include "analyzer/rules/faults/hang_work.h"

#include "analyzer/model/op_order.h"
#include "analyzer/rules/faults/suspects.h"
#include "format/api.h"

/* The driver blocks a launch behind about a thousand entries, of which half may be marks. */
enum { FULL_STREAM = 400 };

static const struct sighted_stream *find_stream(const struct sighting *sighting, uint32_t number)
{
    FOR_EACH (const struct sighted_stream, stream, sighting->streams)
        if (stream->stream == number)
            return stream;
    return NULL;
}

/* Whether the recorder's snapshot has some of the streams just where the sighting has them. */
static bool shows_same_work(const struct snapshot *snapshot, const GPtrArray *streams)
{
    FOR_EACH (const struct sighted_stream, stream, streams) {
        const struct event_snapshot_stream *recorded = snapshot_stream(snapshot, stream->stream);
        if (recorded && recorded->done == stream->done)
            return true;
    }
    return false;
}

/* Graphs' contents and buffers are not in the page, but the process may have written them since. */
static const struct snapshot *make_snapshot(struct arena *arena, const struct process *process,
                                            const struct sighting *sighting)
{
    GPtrArray *none = arena_list(arena);
    struct snapshot snapshot = {.event = ARENA_NEW(arena, struct event_snapshot),
                                .process = process,
                                .time = sighting->time,
                                .streams = arena_list(arena),
                                .ops = sighting->ops,
                                .histories = none,
                                .buffers = none,
                                .graphs = none,
                                .nodes = none};
    FOR_EACH (const struct sighted_stream, stream, sighting->streams) {
        struct event_snapshot_stream event = {.stream = stream->stream,
                                              .kind = stream->kind,
                                              .context = stream->context,
                                              .done = stream->done,
                                              .queued = stream->queued,
                                              .unlisted = stream->unlisted};
        g_ptr_array_add(snapshot.streams, arena_copy(arena, &event, sizeof event));
    }
    struct event_snapshot_end end = {.streams = snapshot.streams->len, .ops = snapshot.ops->len};
    snapshot.end = arena_copy(arena, &end, sizeof end);
    FOR_EACH (const struct snapshot, recorded, process->snapshots) {
        if (shows_same_work(recorded, sighting->streams)) {
            snapshot.buffers = recorded->buffers;
            snapshot.graphs = recorded->graphs;
            snapshot.nodes = recorded->nodes;
        }
    }
    return arena_copy(arena, &snapshot, sizeof snapshot);
}

/* A launch can also be slow because the driver compiles its kernel first. */
static bool is_waiting(const struct stuck *stuck, const struct sighted_thread *thread)
{
    enum waiting waiting = call_waiting(thread->call);
    if (waiting == WAITING_NOT || thread->waited < stuck->sighting->stalled / 2)
        return false;
    const struct sighted_stream *stream = find_stream(stuck->sighting, thread->stream);
    return waiting == WAITING_FOR_WORK ||
           (stream && (stream->marked || stream->queued - stream->done >= FULL_STREAM)) ||
           g_strcmp0(process_variable(stuck->snapshot->process, "CUDA_LAUNCH_BLOCKING"), "1") == 0;
}

/* Stream 0 stands for them all. */
static void suspect_streams(struct stuck *stuck, uint32_t number)
{
    for (int marked = 1; marked >= 0; marked--)
        FOR_EACH (struct sighted_stream, stream, stuck->sighting->streams)
            if ((!number || stream->stream == number) && !!stream->marked == marked &&
                !(stream->moving && stuck->sighting->stuck) &&
                !g_ptr_array_find(stuck->streams, stream, NULL))
                g_ptr_array_add(stuck->streams, stream);
}

bool stuck_waits_for_stream(const struct stuck *stuck, const struct event_snapshot_op *op)
{
    const struct sighted_stream *awaited = find_stream(stuck->sighting, op->wait_stream);
    return op->kind == OP_WAIT && awaited && awaited->done < op->wait_index;
}

/* A gap in the indexes is a wait between the legacy stream and the others. */
static void follow_waits(struct stuck *stuck, const struct sighted_stream *stream)
{
    uint64_t next = stream->done + 1;
    FOR_EACH (const struct event_snapshot_op, op, stuck->sighting->ops) {
        if (op->stream != stream->stream)
            continue;
        if (op->index != next++)
            suspect_streams(stuck, 0);
        if (op->after > stream->done)
            break;
        if (stuck_waits_for_stream(stuck, op))
            suspect_streams(stuck, op->wait_stream);
    }
}

/* Those that threads wait for come first. */
static void find_streams(struct stuck *stuck)
{
    guint followed = 0;
    FOR_EACH (const struct sighted_thread, waiter, stuck->waiters)
        suspect_streams(stuck, waiter->stream);
    for (; followed < stuck->streams->len; followed++)
        follow_waits(stuck, stuck->streams->pdata[followed]);
    FOR_EACH (const struct sighted_stream, stream, stuck->sighting->streams)
        if (stream->marked)
            suspect_streams(stuck, stream->stream);
    for (; followed < stuck->streams->len; followed++)
        follow_waits(stuck, stuck->streams->pdata[followed]);
}

/* A wait for a recorded event only passes on another stream's trouble. */
static bool may_be_running(const struct stuck *stuck, const struct event_snapshot_op *op)
{
    return op->state != OP_FAILED && !op->wait_stream &&
           order_could_have_started(stuck->order, op) && !order_has_finished(stuck->order, op);
}

/* Work behind a wait for other unconfirmed work has probably not started, and comes last. */
static void find_culprits(struct arena *arena, struct stuck *stuck)
{
    GPtrArray *culprits = arena_list(arena), *unlikely = arena_list(arena);
    FOR_EACH (const struct sighted_stream, stream, stuck->streams) {
        GPtrArray *list = culprits;
        FOR_EACH (const struct event_snapshot_op, op, stuck->sighting->ops) {
            if (op->stream != stream->stream)
                continue;
            if (stuck_waits_for_stream(stuck, op))
                list = unlikely;
            else if (may_be_running(stuck, op))
                g_ptr_array_add(list, culprit_create(arena, stuck->snapshot, op));
        }
    }
    g_ptr_array_extend(culprits, unlikely, NULL, NULL);
    stuck->culprits = suspects_expand_graphs(arena, stuck->snapshot, culprits);
}

/* The recorder gives up the work of a context that ends, which can look like its finish. */
static void find_ending(struct stuck *stuck)
{
    stuck->resumed = stuck->sighting->resumed;
    FOR_EACH (const struct snapshot, recorded, stuck->snapshot->process->snapshots) {
        if (recorded->event->reason == SNAPSHOT_FLAG || !shows_same_work(recorded, stuck->streams))
            continue;
        stuck->resumed = false;
        if (api_error_is_sticky(recorded->event->code) && !stuck->fault)
            stuck->fault = recorded;
    }
}

const struct stuck *stuck_create(struct arena *arena, const struct process *process,
                                 const struct sighting *sighting)
{
    struct stuck *stuck = ARENA_NEW(arena, struct stuck);
    *stuck = (struct stuck){.sighting = sighting,
                            .snapshot = make_snapshot(arena, process, sighting),
                            .streams = arena_list(arena),
                            .waiters = arena_list(arena)};
    stuck->order = order_create(arena, stuck->snapshot);
    FOR_EACH (struct sighted_thread, thread, sighting->threads)
        if (is_waiting(stuck, thread))
            g_ptr_array_add(stuck->waiters, thread);
    find_streams(stuck);
    find_culprits(arena, stuck);
    find_ending(stuck);
    return stuck;
}

bool stuck_is_hang(const struct stuck *stuck)
{
    const struct sighting *sighting = stuck->sighting;
    if (!sighting->stuck || !stuck->streams->len)
        return false;
    /* A fault stops the marks too. Only a thread that waited in vain shows that it came later. */
    if (stuck->fault && (!stuck->waiters->len || stuck->fault->time < sighting->time))
        return false;
    if (sighting->trigger == TRIGGER_TIMEOUT)
        return true;
    if (stuck->resumed)
        return false;
    /* An idle program may keep a stream at a wait until it has something for it. */
    FOR_EACH (const struct culprit, culprit, stuck->culprits)
        if (culprit->op->kind < OP_WAIT)
            return true;
    return stuck->waiters->len;
}

bool process_is_stuck(struct arena *arena, const struct process *process)
{
    const GPtrArray *sightings = sightings_read(arena, process, NULL);
    for (guint i = sightings->len; i-- > 0;) {
        const struct sighting *sighting = sightings->pdata[i];
        if (sighting->trigger == TRIGGER_LIVE)
            continue;
        const struct stuck *stuck = stuck_create(arena, process, sighting);
        return stuck_is_hang(stuck) && !stuck->resumed;
    }
    return false;
}
