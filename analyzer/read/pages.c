/* Reads the progress pages and gap files. The traced program could write anything into them. */
#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "analyzer/read/load.h"
#include "common/input_limits.h"
#include "common/text.h"
#include "format/launch_rows.h"
#include "format/page.h"
#include "format/trace_layout.h"

enum { BLOCK = 4096 };
_Static_assert(sizeof(struct page) % BLOCK == 0, "a page is whole blocks");

static ssize_t read_start(struct trace *trace, const char *path, void *to, size_t size)
{
    int file = open_regular(path);
    ssize_t count = file < 0 ? -1 : read(file, to, size);
    if (count < 0)
        trace_add_gap(trace, GAP_STATE, "cannot read %s: %s", path, g_strerror(errno));
    if (file >= 0)
        close(file);
    return count;
}

static bool is_busy(const struct page *page, size_t slot)
{
    const struct page_stream *stream = &page->streams[slot];
    if (!stream->number)
        return false;
    if (stream->row >= PAGE_CONTEXTS)
        return stream->last_faultable > stream->confirmed;
    return stream->last_faultable > page_stream_done(stream, page->marks[stream->row][slot]);
}

static void unmap_page(void *page)
{
    munmap(page, sizeof(struct page));
}

/* Most of a page is zeros, which take no memory in a mapping until they are written. */
static const struct page *keep_page(struct arena *arena, const struct page *page)
{
    static const char zeros[BLOCK];
    char *copy =
        mmap(NULL, sizeof *page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (copy == MAP_FAILED)
        return arena_copy(arena, page, sizeof *page);
    madvise(copy, sizeof *page, MADV_NOHUGEPAGE);
    for (size_t at = 0; at < sizeof *page; at += BLOCK)
        if (memcmp((const char *)page + at, zeros, BLOCK) != 0)
            memcpy(copy + at, (const char *)page + at, BLOCK);
    return arena_adopt(arena, copy, unmap_page);
}

static void apply_page(struct process *process, const struct page *page, const char *path)
{
    process->progress = (struct progress){.page = keep_page(process->trace->arena, page),
                                          .path = path,
                                          .present = true,
                                          .exited = page->header.exited,
                                          .failed = page->header.failed,
                                          .state_events = page->header.state_events,
                                          .flow_events = page->header.flow_events};
    if (!process->event)
        process->pid = page->header.pid;
    process->launches = MAX(process->launches, page->header.launches);
    for (size_t i = 0; i < PAGE_THREADS; i++)
        process->progress.threads += page->threads[i].thread != 0;
    for (size_t i = 0; i < PAGE_STREAMS; i++)
        process->progress.busy_streams += is_busy(page, i);
    FOR_EACH (struct error, error, process->errors)
        if (error->event->id && error->event->id < PAGE_ERRORS)
            error->count = MAX(error->count, page->error_counts[error->event->id]);
}

static void read_page(struct trace *trace, const char *path)
{
    struct page *page = g_malloc(sizeof *page);
    ssize_t count = read_start(trace, path, page, sizeof *page);
    if (count == sizeof *page && page->header.magic == PAGE_MAGIC)
        apply_page(trace_process(trace, page->header.process), page, path);
    else if (count >= 0)
        trace_add_gap(trace, GAP_STATE, "the progress page %s is damaged", file_name(path));
    g_free(page);
}

static void read_gap(struct trace *trace, const char *path)
{
    char text[GAP_FILE_MAX + 1] = "";
    read_start(trace, path, text, GAP_FILE_MAX);
    g_auto(GStrv) lines = g_strsplit(g_strstrip(text), "\n", -1);
    if (!*lines)
        trace_add_gap(trace, GAP_HOOKING, "a process went unrecorded (%s)", file_name(path));
    for (char **line = lines; *line; line++)
        if (**line)
            trace_add_gap(trace, GAP_HOOKING, "%s", *line);
}

static const char *pages_folder(const struct trace *trace)
{
    return arena_printf(trace->arena, "%s/" TRACE_PAGES, trace->path);
}

static void read_batch(int file, const struct page *page, const struct page_thread *thread,
                       event_handler *handle, void *data)
{
    struct page_chunk chunk;
    off_t at = (off_t)(sizeof *page + (thread->launch_chunk - 1) * sizeof chunk);
    if (pread(file, &chunk, sizeof chunk, at) != sizeof chunk)
        return;
    size_t used = MIN(chunk.used, sizeof chunk.ops);
    struct event event = {
        .type = EVENT_launch, .process = page->header.process, .thread = thread->thread};
    if (page->header.has_rows) {
        uint64_t words[sizeof chunk.ops / sizeof(uint64_t)];
        memcpy(words, chunk.ops, sizeof words);
        struct words rows = {words, (uint32_t)(used / sizeof *words)};
        for (size_t next = 0; rows_next(rows, &next, &event.as.launch); handle(&event, data))
            event.time = event.as.launch.time;
        return;
    }
    struct page_launch launch;
    for (size_t i = 0; i < used / sizeof launch; i++) {
        memcpy(&launch, chunk.ops + i * sizeof launch, sizeof launch);
        launch.call[sizeof launch.call - 1] = 0;
        launch.event.call = launch.call;
        launch.event.args =
            (struct bytes){launch.args, MIN(launch.event.args.count, FLOW_ARGS_MAX)};
        event.time = launch.event.time;
        event.as.launch = launch.event;
        handle(&event, data);
    }
}

void trace_read_batches(struct trace *trace, event_handler *handle, void *data)
{
    struct page *page = ARENA_NEW(trace->arena, struct page);
    GPtrArray *paths = list_folder(trace->arena, pages_folder(trace));
    FOR_EACH (const char, path, paths) {
        int file = g_str_has_suffix(path, PAGE_SUFFIX) ? open_regular(path) : -1;
        if (file < 0)
            continue;
        if (read(file, page, sizeof *page) == sizeof *page && page->header.magic == PAGE_MAGIC)
            for (size_t i = 0; i < PAGE_THREADS; i++)
                if (page->threads[i].thread && page->threads[i].launch_chunk)
                    read_batch(file, page, &page->threads[i], handle, data);
        close(file);
    }
}

void trace_read_pages(struct trace *trace)
{
    const char *folder = pages_folder(trace);
    if (access(folder, R_OK | X_OK) != 0 && errno != ENOENT)
        trace_add_gap(trace, GAP_STATE, "cannot read %s: %s", folder, g_strerror(errno));
    GPtrArray *paths = list_folder(trace->arena, folder);
    FOR_EACH (const char, path, paths) {
        if (g_str_has_suffix(path, PAGE_SUFFIX))
            read_page(trace, path);
        else if (g_str_has_suffix(path, GAP_SUFFIX))
            read_gap(trace, path);
    }
}
