#include "analyzer/rules/job/last_activity.h"

#include <inttypes.h>

#include "analyzer/rules/failed_call.h"
#include "analyzer/rules/faults/suspects.h"
#include "common/text.h"

enum { OTHER_THREADS_SHOWN = 3 };

static const char *stem_of(const struct finding *finding, const struct thread_call *thread)
{
    return arena_printf(finding->arena, "%.*s", api_stem_length(thread->call), thread->call);
}

static const char *oldest_launch(struct finding *finding, const struct snapshot *work)
{
    const struct event_snapshot_op *oldest = NULL;
    FOR_EACH (const struct event_snapshot_op, op, work ? work->ops : arena_list(finding->arena))
        if (op->launch && (!oldest || op->launch < oldest->launch))
            oldest = op;
    if (!oldest)
        return "";
    const struct culprit *culprit = culprit_create(finding->arena, work, oldest);
    return arena_printf(finding->arena, ", from %.80s (launch %" PRIu64 "%s) on", culprit->name,
                        oldest->launch, finding_place(finding, culprit->stack));
}

/* The call that began last; or with none in progress, the first thread's. */
static const struct thread_call *choose_thread(const GPtrArray *calls)
{
    const struct thread_call *best = NULL;
    FOR_EACH (const struct thread_call, each, calls)
        if (*each->call && (!best || each->since > best->since))
            best = each;
    return best;
}

static const char *holder_of(const struct process *process, uint64_t address)
{
    const char *path = NULL;
    FOR_EACH (const struct event_object, object, process->objects)
        if (address >= object->start && address < object->end)
            path = object->path;
    return path;
}

static const struct event_kernel *kernel_in_progress(const struct process *process,
                                                     const struct thread_call *thread)
{
    if (!process->progress.work)
        return NULL;
    FOR_EACH (const struct event_snapshot_op, op, process->progress.work->ops)
        if (op->state == OP_ISSUING && op->issued_by == thread->thread &&
            op->stream == thread->stream)
            return process_kernel(process, op->kernel);
    return NULL;
}

static void note_image(struct finding *finding, const char *doing, const char *path,
                       uint64_t address, const char *code)
{
    struct arena *arena = finding->arena;
    if (!*path && !address)
        return;
    const char *holder = *path ? path : holder_of(finding->process, address);
    const char *source = *path    ? path
                         : holder ? arena_printf(arena, "an image in %s", holder)
                                  : arena_printf(arena, "an image in memory at %#" PRIx64, address);
    finding_note(finding, "%s %s, %s%s", doing, source,
                 *code ? "which holds " : "whose contents cutrace could not read", code);
    finding_detail(finding, "image", holder ? arena_text(arena, holder) : source);
    finding_detail(finding, "image_code", arena_text(arena, code));
    if (finding_is(finding, FINDING_PROCESS_CRASHED))
        finding_help(
            finding,
            "check that the image is whole%s%s; if it is, try another driver or rebuild it",
            holder ? " with: cutrace inspect " : "",
            holder ? finding_keep(finding, format_word(holder)) : "");
}

static void note_code(struct finding *finding, const struct thread_call *thread)
{
    const struct process *process = finding->process;
    const struct image_load *load = &process->progress.loading;
    struct arena *arena = finding->arena;
    const char *call = thread->call, *doing = "the driver was loading";
    const struct event_kernel *kernel =
        call_launches(call) ? kernel_in_progress(process, thread) : NULL;
    enum api_role role = call_role(call);
    if (kernel) {
        finding->kernel = finding_keep(finding, demangle(kernel->name));
        finding->first_seen.symbol = kernel->name;
        finding->first_seen.subject = arena_printf(arena, "the launch of %s", finding->kernel);
        finding_detail(finding, "kernel", finding->kernel);
        doing = "the kernel is from";
    } else if (load->thread != thread->thread || role < ROLE_LOAD_FILE ||
               role > ROLE_KERNEL_FUNCTION || role == ROLE_UNLOAD) {
        return;
    }
    const struct image *image = process_image(process, kernel ? kernel->image : load->image);
    if (image)
        note_image(finding, doing, image->event->path, image->event->address, image->event->code);
    else if (!kernel)
        note_image(finding, doing, load->path, load->address, load->code);
}

static void note_other_threads(struct finding *finding, const struct thread_call *chosen)
{
    const struct process *process = finding->process;
    unsigned shown = 0;
    FOR_EACH (const struct thread_call, at, process->progress.calls)
        if (at != chosen && at->since && ++shown <= OTHER_THREADS_SHOWN)
            finding_note(finding, "thread %u was in %s%s", at->thread, stem_of(finding, at),
                         finding_place(finding, process_stack(process, at->stack)));
}

const char *finding_note_last_activity(struct finding *finding, bool identify)
{
    const struct process *process = finding->process;
    const struct progress *progress = &process->progress;
    const struct thread_call *thread = progress->calls ? choose_thread(progress->calls) : NULL;
    if (!thread)
        return "";
    const char *call = stem_of(finding, thread);
    const struct stack *stack = process_stack(process, thread->stack);
    finding_detail(finding, "last_call", call);
    if (identify) {
        finding_identify(finding, "%s", call);
        finding_identify_site(finding, stack, NULL);
    }
    if (thread->since) {
        finding->first_seen.call = finding->first_seen.subject = call;
        finding->first_seen.stack = stack;
        finding->first_seen.thread = thread->thread;
        finding_detail(finding, "call_in_progress", call);
        note_code(finding, thread);
        note_other_threads(finding, thread);
    } else {
        finding_note(finding, "no CUDA call was in progress; the last%s was %s%s",
                     progress->threads > 1
                         ? arena_printf(finding->arena, " in thread %u", thread->thread)
                         : "",
                     call, finding_place(finding, stack));
    }
    if (progress->busy_streams && !progress->exited)
        finding_note(finding, "work on %u stream%s had not been seen to finish%s",
                     progress->busy_streams, plural(progress->busy_streams),
                     oldest_launch(finding, progress->work));
    return thread->since ? arena_printf(finding->arena, " during %s", call) : "";
}
