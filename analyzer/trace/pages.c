/* Reads the progress pages and gap files. The traced program could write anything into them. */
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "analyzer/names.h"
#include "analyzer/trace/load.h"
#include "format/page.h"
#include "format/run.h"

enum { GAP_FILE_MAX = 4096 };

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
        return stream->risky > stream->confirmed;
    return stream->risky > page_stream_done(stream, page->marks[stream->row][slot]);
}

static void apply_page(struct process *process, const struct page *page, const char *path)
{
    process->progress = (struct progress){.page = page,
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
    struct page *page = arena_adopt(trace->arena, g_malloc0(sizeof *page), g_free);
    ssize_t count = read_start(trace, path, page, sizeof *page);
    if (count == sizeof *page && page->header.magic == PAGE_MAGIC)
        apply_page(trace_process(trace, page->header.process), page, path);
    else if (count >= 0)
        trace_add_gap(trace, GAP_STATE, "the progress page %s is damaged", file_name(path));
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
    struct page_launch launch;
    for (size_t i = 0; i < MIN(chunk.used, sizeof chunk.ops) / sizeof launch; i++) {
        memcpy(&launch, chunk.ops + i * sizeof launch, sizeof launch);
        launch.call[sizeof launch.call - 1] = 0;
        launch.event.call = launch.call;
        launch.event.args =
            (struct bytes){launch.args, MIN(launch.event.args.count, FLOW_ARGS_MAX)};
        handle(&(struct event){.type = EVENT_launch,
                               .time = launch.event.time,
                               .process = page->header.process,
                               .thread = thread->thread,
                               .as.launch = launch.event},
               data);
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
