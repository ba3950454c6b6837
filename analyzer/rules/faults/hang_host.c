#include "analyzer/rules/faults/hang_host.h"

#include <string.h>

#include "analyzer/rules/faults/suspects.h"
#include "analyzer/symbols/symbols.h"
#include "common/text.h"
#include "format/api.h"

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

static const struct culprit *oldest_kernel(const struct finding *finding)
{
    const struct culprit *oldest = NULL;
    FOR_EACH (const struct culprit, culprit, finding->culprits)
        if (culprit->op->kind <= OP_GRAPH && (!oldest || culprit->op->time < oldest->op->time))
            oldest = culprit;
    return oldest;
}

/* For a module that is already loaded, the launch returns, and the GPU waits instead. */
static const struct event_snapshot_op *find_first_launch(const struct hang_work *work,
                                                         const struct culprit *resident)
{
    const char *loading = process_variable(work->snapshot->process, "CUDA_MODULE_LOADING");
    if (g_strcmp0(loading, "EAGER") == 0 || !resident->stream || !resident->stream->counted)
        return NULL;
    FOR_EACH (const struct event_snapshot_op, op, work->snapshot->ops) {
        const struct event_snapshot_stream *stream = snapshot_stream(work->snapshot, op->stream);
        if (op->kind == OP_KERNEL && op->occurrence == 1 && op->time > resident->op->time &&
            stream && op->index == stream->done + 1 &&
            !(stream->counted && op->after <= stream->done))
            return op;
    }
    return NULL;
}

/* The runtime loads a kernel before it launches it, and then only nvcc's stub has its name. */
static const char *symbol_in_stub(struct arena *arena, const struct stack *stack)
{
    static const char stub[] = "__device_stub_";
    for (size_t i = 0; stack && i < stack->count; i++) {
        const GPtrArray *frames = symbols_resolve(stack->symbols, &stack->addresses[i]);
        FOR_EACH (const struct frame, frame, frames)
            if (g_str_has_prefix(frame->function, stub))
                return arena_text(arena, frame->function + strlen(stub));
    }
    return NULL;
}

struct blocked_launch {
    const char *call, *symbol;
    const struct stack *stack;
    uint32_t thread, stream;
    uint64_t time;
};

static struct blocked_launch find_blocked(struct arena *arena, const struct hang_work *work,
                                          const struct culprit *resident)
{
    const struct process *process = work->snapshot->process;
    const struct thread_call *call = find_loading(work);
    const struct event_snapshot_op *op =
        call ? op_in_call(work, call) : find_first_launch(work, resident);
    const struct event_kernel *kernel = op ? process_kernel(process, op->kernel) : NULL;
    if (op)
        return (struct blocked_launch){op->call,
                                       kernel ? kernel->name : NULL,
                                       process_stack(process, op->stack),
                                       op->issued_by,
                                       op->stream,
                                       op->time};
    if (!call)
        return (struct blocked_launch){0};
    const struct stack *stack = process_stack(process, call->stack);
    return (struct blocked_launch){
        call->call, symbol_in_stub(arena, stack), stack, call->thread, call->stream, call->since};
}

void hang_describe_lazy_load(struct finding *finding, const struct hang_work *work)
{
    struct arena *arena = finding->arena;
    const struct culprit *resident = oldest_kernel(finding);
    struct blocked_launch launch =
        resident ? find_blocked(arena, work, resident) : (struct blocked_launch){0};
    /* On the stuck kernel's own stream, the launch could not have released it. */
    if (!launch.call || launch.stream == resident->op->stream || launch.time < resident->op->time)
        return;
    for (guint i = finding->culprits->len; i-- > 0;)
        if (((struct culprit *)finding->culprits->pdata[i])->op->time >= launch.time &&
            finding->culprits->len > 1)
            g_ptr_array_remove_index(finding->culprits, i);
    finding_weigh_culprits(finding, true);
    g_autofree char *whole = launch.symbol ? demangle_without_parameters(launch.symbol) : NULL;
    const char *name = whole ? finding_keep(finding, shorten(whole)) : "a kernel";
    const char *other = finding_keep(finding, shorten(resident->name));
    uint64_t waited =
        MIN(work->stall->stalled, work->stall->time - MIN(launch.time, work->stall->time));
    finding->first_seen.call =
        arena_printf(arena, "%.*s", api_stem_length(launch.call), launch.call);
    finding->first_seen.subject = arena_printf(arena, "the blocked launch of %s", name);
    finding->first_seen.symbol = launch.symbol;
    finding->first_seen.stack = launch.stack;
    finding->first_seen.thread = launch.thread;
    finding_title(finding,
                  "the first launch of %s waited %s for %s to end, probably for lazy loading", name,
                  finding_keep(finding, format_duration(waited)), other);
    finding_detail(finding, "cause", "lazy-loading");
    finding_note(finding, "a kernel is loaded at its first launch; that waits for running kernels, "
                          "and holds up what comes after it on any stream or thread");
    finding_help(finding,
                 "if the running kernel waits for that launch or for later work, set "
                 "CUDA_MODULE_LOADING=EAGER, or launch %s once beforehand",
                 name);
}
