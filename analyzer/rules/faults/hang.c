/* hang: queued GPU work made no progress while the launcher watched. */
#include <string.h>

#include "analyzer/findings/device_place.h"
#include "analyzer/rules/faults/dump_match.h"
#include "analyzer/rules/faults/hang_host.h"
#include "analyzer/rules/faults/suspects.h"
#include "analyzer/rules/rules.h"
#include "common/text.h"
#include "format/time_units.h"

static void add_seconds(struct finding *finding, const char *name, uint64_t nanoseconds)
{
    finding_detail(finding, name,
                   arena_printf(finding->arena, "%.1f", (double)nanoseconds / SECOND));
}

/* A dump shows one launch to be running. That rules out others only on the same stream. */
static void narrow_by_dump(struct finding *finding)
{
    const GPtrArray *all = finding->culprits;
    fault_dump_narrow(finding);
    GPtrArray *kept = arena_list(finding->arena);
    FOR_EACH (struct culprit, culprit, all)
        if (culprit->in_dump)
            g_ptr_array_add(kept, culprit);
    guint shown = kept->len;
    FOR_EACH (struct culprit, culprit, all) {
        bool ruled_out = false;
        for (guint i = 0; i < shown; i++)
            ruled_out |= ((struct culprit *)kept->pdata[i])->op->stream == culprit->op->stream;
        FOR_EACH (const struct dump, other, finding->dump->elsewhere)
            ruled_out &= g_strcmp0(other->kernel, culprit->symbol) != 0;
        if (!culprit->in_dump && !ruled_out)
            g_ptr_array_add(kept, culprit);
    }
    finding->culprits = kept;
}

static void read_dump(struct finding *finding)
{
    const char *problem = finding->process->dump_problem;
    finding->dump = finding->process->dump;
    if (finding->dump) {
        narrow_by_dump(finding);
        hang_dump_describe(finding);
    } else {
        finding_note(finding, "%s", problem ? problem : "the driver wrote no core dump");
    }
}

static void give_title(struct finding *finding, const struct hang_work *work)
{
    const GPtrArray *culprits = finding->culprits;
    const struct culprit *first = culprits->len ? culprits->pdata[0] : NULL;
    const char *subject = finding->kernel;
    if (!first)
        subject = "work on the GPU";
    else if (finding->certainty == CERTAINTY_CANDIDATES)
        subject = arena_printf(finding->arena, "one of %u operations in flight", culprits->len);
    else if (first->op->kind == OP_WAIT)
        subject = arena_printf(finding->arena, "a stream held by %s", first->name);
    else if (first->op->kind == OP_HOST_FUNCTION)
        subject = "a host function on a stream";
    uint64_t length = MAX(work->stall->stalled, work->stall->resumed);
    finding_title(finding, "%s made no progress for %s", subject,
                  finding_keep(finding, format_duration(length)));
}

static void describe_ending(struct finding *finding, const struct hang_work *work)
{
    const struct stall *stall = work->stall;
    finding_detail(finding, "trigger", stall_trigger_name(stall));
    add_seconds(finding, "stalled_seconds", stall->stalled);
    if (work->resumed) {
        finding_note(finding, "the work finished in the end, so it was slow rather than endless");
        add_seconds(finding, "finished_after_seconds", stall->resumed);
    } else if (work->fault) {
        finding_note(finding, "the work ended later in a fault (%d)", work->fault->event->code);
    } else if (stall->killed) {
        finding_note(finding, "cutrace ended the command for it (--hang-kill)");
    } else if (stall->signal) {
        finding_note(finding, "the run was interrupted by %s", stall_signal_name(stall));
    } else if (finding->process->trace->finished && work->streams->len) {
        finding_note(finding, "the work was never seen to finish");
    }
}

static bool has_marks(const struct hang_work *work)
{
    FOR_EACH (const struct event_snapshot_stream, stream, work->streams) {
        const struct context *context = process_context(work->snapshot->process, stream->context);
        if (context && context->event->marks != MARKS_ON && !stream->counted)
            return false;
    }
    return true;
}

static bool shares_a_mark(const struct finding *finding)
{
    const struct culprit *previous = NULL;
    FOR_EACH (const struct culprit, culprit, finding->culprits) {
        if (previous && previous->stream == culprit->stream && previous->op != culprit->op &&
            culprit->stream && !culprit->stream->counted)
            return true;
        previous = culprit;
    }
    return false;
}

static bool marks_fill_queue(const struct hang_work *work)
{
    FOR_EACH (const struct thread_call, waiter, work->waiters) {
        const struct event_snapshot_stream *stream =
            snapshot_stream(work->snapshot, waiter->stream);
        if (call_waiting(waiter->call) != WAITING_FOR_WORK && stream && stream->has_marks &&
            stream->queued - stream->done >= FULL_STREAM)
            return true;
    }
    return false;
}

/* Each of a graph's marks takes an entry, so even a few replays can fill the driver's queue. */
static bool marked_graph_is_blocked(const struct hang_work *work)
{
    FOR_EACH (const struct event_snapshot_op, op, work->snapshot->ops)
        if (op->state == OP_ISSUING && (op->flags & LAUNCH_MARKED))
            return true;
    return false;
}

static void advise(struct finding *finding, const struct hang_work *work)
{
    const char *mode = finding->process->trace->mode;
    bool several = finding->culprits->len > 1, runs_code = false;
    FOR_EACH (const struct culprit, culprit, finding->culprits)
        runs_code |= culprit->op->kind == OP_KERNEL || culprit->op->kind == OP_GRAPH;
    if (several && !has_marks(work))
        finding_note(finding, "there were no marks, so some of these may have finished meanwhile");
    else if (several && shares_a_mark(finding))
        finding_note(finding, "no mark lay between some of these, so they may have finished "
                              "meanwhile");
    if (marks_fill_queue(work) || marked_graph_is_blocked(work)) {
        finding_note(finding, "a launch waits for room in the driver's queue, which also holds "
                              "cutrace's marks: they may be the cause of this hang");
        finding_help(finding, "to rule that out, run again with --marks off");
    }
    if (finding->kernel && strstr(finding->kernel, "nccl") && !finding->process->collectives)
        finding_note(finding, "NCCL's calls were not recorded, as when it is linked statically, so "
                              "the ranks cannot be compared");
    if (work->resumed)
        finding_help(finding, "if it is meant to take that long, raise --hang-timeout");
    else if (runs_code && !(work->stall->killed && g_str_equal(mode, "deep")))
        finding_help(finding, "for the line that it spins at, run again with --mode deep "
                              "--hang-timeout 10 --hang-kill");
}

static struct finding *add_hang(struct report *report, const struct hang_work *work)
{
    const struct stall *stall = work->stall;
    const struct process *process = work->snapshot->process;
    struct finding *finding =
        report_add(report, FINDING_HANG, process, stall->time - MIN(stall->stalled, stall->time));
    finding->culprits = work->culprits;
    if (stall->killed && process->dump_requested && g_str_equal(process->trace->mode, "deep"))
        read_dump(finding);
    hang_work_describe(finding, work);
    bool doubt = finding_note_blind_spots(finding, work->snapshot);
    if (!work->waiters->len && !finding->dump && !work->resumed) {
        finding_note(finding, "no thread was waiting for it, so it may also be meant to run on, or "
                              "have had a fault that no call has returned yet");
        doubt = true;
        finding->may_hide_error = hang_work_may_be_fault(work);
    }
    finding_weigh_culprits(finding, doubt);
    give_title(finding, work);
    hang_describe_lazy_load(finding, work);
    describe_ending(finding, work);
    advise(finding, work);
    return finding;
}

static struct finding *add_host_hang(struct report *report, const struct hang_work *work)
{
    struct finding *finding =
        report_add(report, FINDING_HANG, work->snapshot->process, hang_on_host(work)->since);
    hang_work_describe(finding, work);
    hang_describe_on_host(finding, work);
    describe_ending(finding, work);
    return finding;
}

/* The latest of a kind stands for the others, since it may be the one that never finished. */
static void drop_earlier(struct report *report, GPtrArray *earlier, struct finding *latest)
{
    FOR_EACH (struct finding, finding, earlier)
        if (g_str_equal(finding->fingerprint, latest->fingerprint) &&
            g_ptr_array_remove(report->findings, finding))
            latest->count += finding->count;
    g_ptr_array_add(earlier, latest);
}

void rule_hang(struct report *report, const struct process *process)
{
    g_autoptr(GPtrArray) found = g_ptr_array_new();
    FOR_EACH (const struct stall, stall, process->stalls) {
        const struct hang_work *work = hang_work_create(report->arena, stall);
        if (hang_work_is_hang(work))
            drop_earlier(report, found, add_hang(report, work));
        else if (hang_on_host(work))
            drop_earlier(report, found, add_host_hang(report, work));
    }
}
