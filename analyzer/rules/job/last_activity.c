#include "analyzer/rules/job/last_activity.h"

#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "analyzer/read/load.h"
#include "analyzer/rules/failed_call.h"
#include "common/text.h"
#include "format/page.h"

enum { OTHER_THREADS_SHOWN = 3 };

static const char *page_text(struct arena *arena, const char *text, size_t size)
{
    return arena_printf(arena, "%.*s", (int)strnlen(text, size), text);
}

static const char *call_of(const struct finding *finding, const struct page_thread *thread)
{
    return page_text(finding->arena, thread->call, sizeof thread->call);
}

static const char *stem_of(const struct finding *finding, const struct page_thread *thread)
{
    const char *call = call_of(finding, thread);
    return arena_printf(finding->arena, "%.*s", api_stem_length(call), call);
}

static const struct stack *stack_of(const struct process *process, const struct page_thread *thread)
{
    const struct page *page = process->progress.page;
    return process_stack(process, page->thread_stacks[thread - page->threads]);
}

/* The call that began last; or with none in progress, the first thread's. */
static const struct page_thread *choose_thread(const struct page *page)
{
    const struct page_thread *best = NULL;
    for (const struct page_thread *at = page->threads; at < page->threads + PAGE_THREADS; at++)
        if (at->thread && at->call[0] && (!best || at->since > best->since))
            best = at;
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

/* A launch is the newest op of its stream until the call returns. */
static const struct event_kernel *kernel_in_progress(const struct process *process,
                                                     const struct page_thread *thread)
{
    const struct page *page = process->progress.page;
    uint32_t number = 0;
    for (size_t i = 0; i < PAGE_STREAMS; i++)
        if (thread->stream && page->streams[i].number == thread->stream)
            number = page->streams[i].last_chunk;
    int file = number && number <= PAGE_CHUNKS ? open_regular(process->progress.path) : -1;
    if (file < 0)
        return NULL;
    struct page_chunk chunk;
    bool whole = pread(file, &chunk, sizeof chunk,
                       (off_t)(sizeof *page + (number - 1) * sizeof chunk)) == sizeof chunk;
    close(file);
    struct page_op op = {0};
    for (size_t at = 0; whole && at + sizeof op <= MIN(chunk.used, sizeof chunk.ops);
         at += page_op_size(op.args_size))
        memcpy(&op, chunk.ops + at, sizeof op);
    return op.kind == OP_KERNEL && op.state == OP_ISSUING && op.thread == thread->thread
               ? process_kernel(process, op.subject)
               : NULL;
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

static void note_code(struct finding *finding, const struct page_thread *thread)
{
    const struct process *process = finding->process;
    const struct page *page = process->progress.page;
    struct arena *arena = finding->arena;
    const char *call = call_of(finding, thread), *doing = "the driver was loading";
    const struct event_kernel *kernel =
        call_launches(call) ? kernel_in_progress(process, thread) : NULL;
    enum api_role role = call_role(call);
    if (kernel) {
        finding->kernel = finding_keep(finding, demangle(kernel->name));
        finding->first_seen.symbol = kernel->name;
        finding->first_seen.subject = arena_printf(arena, "the launch of %s", finding->kernel);
        finding_detail(finding, "kernel", finding->kernel);
        doing = "the kernel is from";
    } else if (page->header.loading_thread != thread->thread || role < ROLE_LOAD_FILE ||
               role > ROLE_KERNEL_FUNCTION || role == ROLE_UNLOAD) {
        return;
    }
    const struct image *image =
        process_image(process, kernel ? kernel->image : page->header.loading_image);
    const struct page_load *load = &page->load;
    if (image)
        note_image(finding, doing, image->event->path, image->event->address, image->event->code);
    else if (!kernel)
        note_image(finding, doing, page_text(arena, load->path, sizeof load->path), load->address,
                   page_text(arena, load->code, sizeof load->code));
}

static void note_other_threads(struct finding *finding, const struct page_thread *chosen)
{
    const struct process *process = finding->process;
    const struct page_thread *threads = process->progress.page->threads;
    unsigned shown = 0;
    for (const struct page_thread *at = threads; at < threads + PAGE_THREADS; at++)
        if (at != chosen && at->thread && at->since && ++shown <= OTHER_THREADS_SHOWN)
            finding_note(finding, "thread %u was in %s%s", at->thread, stem_of(finding, at),
                         finding_place(finding, stack_of(process, at)));
}

const char *finding_note_last_activity(struct finding *finding, bool identify)
{
    const struct process *process = finding->process;
    const struct progress *progress = &process->progress;
    const struct page_thread *thread = progress->page ? choose_thread(progress->page) : NULL;
    if (!thread)
        return "";
    const char *call = stem_of(finding, thread);
    const struct stack *stack = stack_of(process, thread);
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
        finding_note(finding, "work on %u stream%s had not been seen to finish",
                     progress->busy_streams, plural(progress->busy_streams));
    return thread->since ? arena_printf(finding->arena, " during %s", call) : "";
}
