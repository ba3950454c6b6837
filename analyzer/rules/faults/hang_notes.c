/* Says what stuck work holds back, and who waits for it. */
#include <inttypes.h>
#include <signal.h>

#include "analyzer/model/frames.h"
#include "analyzer/model/op_order.h"
#include "analyzer/model/test_spans.h"
#include "analyzer/rules/faults/hang_work.h"
#include "analyzer/rules/faults/suspects.h"
#include "common/text.h"
#include "format/api.h"
#include "format/time_units.h"

enum { STREAMS_SHOWN = 6, THREADS_SHOWN = 6 };

const char *stall_signal_name(const struct stall *stall)
{
    return stall->signal == SIGINT ? "SIGINT" : "SIGTERM";
}

static const char *stream_name(struct arena *arena, const struct hang_work *work, uint32_t number)
{
    const struct event_snapshot_stream *stream = snapshot_stream(work->snapshot, number);
    return stream && stream->kind == STREAM_LEGACY ? "the default stream"
                                                   : arena_printf(arena, "stream %u", number);
}

static const char *describe_op(const struct finding *finding, const struct hang_work *work,
                               const struct event_snapshot_op *op)
{
    const struct culprit *culprit = culprit_create(finding->arena, work->snapshot, op);
    const char *name = finding_keep(finding, shorten(culprit->name));
    if (op->launch)
        name = arena_printf(finding->arena, "%s (launch %" PRIu64 ")", name, op->launch);
    return arena_printf(finding->arena, "%s%s", name, finding_place(finding, culprit->stack));
}

struct backlog {
    uint64_t count;
    const struct event_snapshot_op *first, *wait;
};

static struct backlog backlog_of(const struct hang_work *work,
                                 const struct event_snapshot_stream *stream)
{
    struct backlog backlog = {.count = stream->behind};
    FOR_EACH (const struct event_snapshot_op, op, work->snapshot->ops) {
        if (op->stream != stream->stream)
            continue;
        if (!backlog.wait && op->after <= stream->done && hang_work_waits_for_stream(work, op))
            backlog.wait = op;
        if (op->kind >= OP_WAIT || order_could_have_started(work->order, op))
            continue;
        backlog.count += op->after <= stream->done;
        backlog.first = backlog.first ? backlog.first : op;
    }
    return backlog;
}

static void describe_streams(struct finding *finding, const struct hang_work *work)
{
    struct arena *arena = finding->arena;
    uint64_t total = 0;
    unsigned streams = 0;
    FOR_EACH (const struct event_snapshot_stream, stream, work->streams) {
        struct backlog backlog = backlog_of(work, stream);
        total += backlog.count;
        if ((!backlog.count && !backlog.wait) || ++streams > STREAMS_SHOWN)
            continue;
        GString *text = g_string_new(stream_name(arena, work, stream->stream));
        if (backlog.wait)
            g_string_append_printf(text, " waits for an event on %s%s",
                                   stream_name(arena, work, backlog.wait->wait_stream),
                                   backlog.count ? ", and" : "");
        if (backlog.count)
            g_string_append_printf(text, " has %" PRIu64 " operation%s queued behind",
                                   backlog.count, plural(backlog.count));
        if (backlog.first)
            g_string_append_printf(text, "%s %s", backlog.count > 1 ? ", first" : ":",
                                   describe_op(finding, work, backlog.first));
        finding_note(finding, "%s", arena_string(arena, text));
    }
    if (streams > STREAMS_SHOWN)
        finding_note(finding, "work is held back on %u more stream%s", streams - STREAMS_SHOWN,
                     plural(streams - STREAMS_SHOWN));
    finding_detail(finding, "queued_behind", arena_printf(arena, "%" PRIu64, total));
}

static void describe_moving_streams(struct finding *finding, const struct hang_work *work)
{
    unsigned shown = 0;
    FOR_EACH (const struct event_snapshot_stream, stream, work->snapshot->streams) {
        if (!stall_stream_moved(work->stall, stream) || !stream->marked ||
            g_ptr_array_find(work->streams, stream, NULL))
            continue;
        FOR_EACH (const struct event_snapshot_op, op, work->snapshot->ops) {
            if (op->stream != stream->stream)
                continue;
            if (++shown <= STREAMS_SHOWN)
                finding_note(finding, "%s was making progress, and running %s",
                             stream_name(finding->arena, work, stream->stream),
                             describe_op(finding, work, op));
            break;
        }
    }
}

static const char *driver_call(struct arena *arena, const struct thread_call *thread)
{
    return arena_printf(arena, "%.*s", api_stem_length(thread->call), thread->call);
}

static void describe_thread(struct finding *finding, const struct hang_work *work,
                            const struct thread_call *thread)
{
    const struct stack *stack = process_stack(finding->process, thread->stack);
    const char *call = finding_keep(finding, stack_runtime_call(stack));
    const struct api *api = api_find(thread->call);
    const char *doing = api && (api->flags & API_POLLS)                 ? "polling with"
                        : g_ptr_array_find(work->waiters, thread, NULL) ? "waiting in"
                                                                        : "in";
    uint64_t waited = stall_call_length(work->stall, thread);
    const char *length = waited < MILLISECOND
                             ? ""
                             : arena_printf(finding->arena, " for %s",
                                            finding_keep(finding, format_duration(waited)));
    finding_note(finding, "thread %u%s was %s %s%s%s", thread->thread,
                 thread->thread == finding->process->pid ? " (main)" : "", doing,
                 call ? call : driver_call(finding->arena, thread), finding_place(finding, stack),
                 length);
}

/* Any long call may be held up too, by a lock that an earlier call holds or inside the driver. */
static void describe_threads(struct finding *finding, const struct hang_work *work)
{
    unsigned count = 0;
    FOR_EACH (const struct thread_call, thread, work->stall->calls)
        if (stall_call_length(work->stall, thread) >= MIN(work->stall->stalled / 10, SECOND) &&
            ++count <= THREADS_SHOWN)
            describe_thread(finding, work, thread);
    if (count > THREADS_SHOWN)
        finding_note(finding, "%u more thread%s in calls to the driver", count - THREADS_SHOWN,
                     count - THREADS_SHOWN == 1 ? " was" : "s were");
    finding_detail(finding, "waiting_threads",
                   arena_printf(finding->arena, "%u", work->waiters->len));
}

void hang_work_describe(struct finding *finding, const struct hang_work *work)
{
    describe_streams(finding, work);
    describe_moving_streams(finding, work);
    describe_threads(finding, work);
    const struct process *process = finding->process;
    if (finding->culprits->len) {
        const struct culprit *first = finding->culprits->pdata[0];
        finding->test = process_test_at(process, first->op->time, first->op->issued_by);
    }
    if (!work->waiters->len)
        return;
    const struct thread_call *waiter = work->waiters->pdata[0];
    finding->first_seen.call = driver_call(finding->arena, waiter);
    finding->first_seen.stack = process_stack(process, waiter->stack);
    finding->first_seen.thread = waiter->thread;
    finding->first_seen.test = process_test_at(process, work->stall->time, waiter->thread);
}
