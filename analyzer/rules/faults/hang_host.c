#include "analyzer/rules/faults/hang_host.h"

#include "analyzer/rules/failed_call.h"
#include "analyzer/rules/faults/suspects.h"
#include "common/text.h"

/* A launch on a stream that holds this much may be waiting for room. */
enum { CROWDED_STREAM = 200 };

static const struct thread_call *longest_call(const struct stall *stall)
{
    const struct thread_call *first = stall->calls->len ? stall->calls->pdata[0] : NULL;
    return first && stall_call_length(stall, first) >= stall->stalled / 2 ? first : NULL;
}

static const char *length_of(const struct finding *finding, const struct stall *stall,
                             const struct thread_call *call)
{
    return finding_keep(finding, format_duration(stall_call_length(stall, call)));
}

const struct thread_call *hang_on_host(const struct hang_work *work)
{
    const struct stall *stall = work->stall;
    bool counts = stall->stuck && (!work->resumed || stall->trigger == TRIGGER_TIMEOUT);
    return counts && !work->streams->len && !work->snapshot->process->progress.failed
               ? longest_call(stall)
               : NULL;
}

void hang_describe_on_host(struct finding *finding, const struct hang_work *work)
{
    const struct thread_call *call = hang_on_host(work);
    const char *name =
        arena_printf(finding->arena, "%.*s", api_stem_length(call->call), call->call);
    finding->certainty = CERTAINTY_LIKELY;
    finding->first_seen.call = finding->first_seen.subject = name;
    finding->first_seen.stack = process_stack(finding->process, call->stack);
    finding->first_seen.thread = call->thread;
    finding_identify(finding, "%s", name);
    finding_identify_site(finding, finding->first_seen.stack, NULL);
    finding_title(finding, "%s did not return for %s, with no GPU work to wait for", name,
                  length_of(finding, work->stall, call));
    if (call_may_compile(call->call))
        finding_help(finding,
                     "the driver may only be compiling PTX; build for this GPU to avoid it");
    else
        finding_help(finding, "look for another process that holds the GPU (nvidia-smi), and for "
                              "the driver's errors in the kernel's log (dmesg)");
}

static const struct event_snapshot_op *op_in_call(const struct hang_work *work,
                                                  const struct thread_call *call)
{
    FOR_EACH (const struct event_snapshot_op, op, work->snapshot->ops)
        if (op->state == OP_ISSUING && op->issued_by == call->thread && op->kind == OP_KERNEL)
            return op;
    return NULL;
}

static const struct thread_call *find_loading(const struct hang_work *work)
{
    if (launches_block(work->snapshot->process))
        return NULL;
    FOR_EACH (const struct thread_call, call, work->stall->calls) {
        const struct event_snapshot_stream *stream = snapshot_stream(work->snapshot, call->stream);
        if (call_may_compile(call->call) &&
            stall_call_length(work->stall, call) >= work->stall->stalled / 2 &&
            (!stream || stream->queued - stream->done < CROWDED_STREAM))
            return call;
    }
    return NULL;
}

static bool is_behind_culprit(const struct finding *finding, uint32_t stream)
{
    FOR_EACH (const struct culprit, culprit, finding->culprits)
        if (culprit->op->stream == stream)
            return true;
    return false;
}

bool hang_describe_lazy_load(struct finding *finding, const struct hang_work *work)
{
    const struct thread_call *call = find_loading(work);
    const struct culprit *running = finding->culprits->len ? finding->culprits->pdata[0] : NULL;
    /* On the stuck kernel's own stream, the launch could not have released it. */
    if (!call || !running || running->op->kind > OP_GRAPH ||
        is_behind_culprit(finding, call->stream))
        return false;
    const struct event_snapshot_op *op = op_in_call(work, call);
    const struct culprit *blocked = op ? culprit_create(finding->arena, work->snapshot, op) : NULL;
    const char *name =
        blocked && blocked->symbol ? finding_keep(finding, shorten(blocked->name)) : "a kernel";
    const char *resident = finding_keep(finding, shorten(running->name));
    finding->certainty = MAX(finding->certainty, CERTAINTY_LIKELY);
    finding->first_seen.call =
        arena_printf(finding->arena, "%.*s", api_stem_length(call->call), call->call);
    finding->first_seen.subject = arena_printf(finding->arena, "the blocked launch of %s", name);
    finding->first_seen.symbol = blocked ? blocked->symbol : NULL;
    finding->first_seen.stack = process_stack(finding->process, call->stack);
    finding->first_seen.thread = call->thread;
    finding_title(finding, "the launch of %s waited %s for %s to end, probably for lazy loading",
                  name, length_of(finding, work->stall, call), resident);
    finding_detail(finding, "cause", "lazy-loading");
    finding_note(finding, "a kernel is loaded at its first launch; that waits for running kernels, "
                          "and holds up the CUDA calls of other threads");
    finding_help(finding,
                 "if %s waits for that launch or a later call, set "
                 "CUDA_MODULE_LOADING=EAGER, or launch %s once beforehand",
                 resident, name);
    return true;
}
