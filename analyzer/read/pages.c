/* Reads the progress pages. The traced program could write anything into them. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "analyzer/read/collective_log.h"
#include "analyzer/read/load.h"
#include "analyzer/read/page_model.h"
#include "analyzer/read/upgrade/upgrade.h"
#include "common/input_limits.h"
#include "common/text.h"
#include "format/launch_rows.h"
#include "format/trace_layout.h"

static const struct snapshot *read_work(const struct process *process, int file,
                                        const struct page *page)
{
    struct whole_page whole;
    if (!page_has_unfinished_work(page) || !page_read_whole(file, page, &whole))
        return NULL;
    struct snapshot *work = snapshot_create(
        process, ARENA_NEW(process->trace->arena, struct event_snapshot), process->last_time);
    page_list_work(whole, (struct entry_names){0}, work);
    free(whole.page);
    return work;
}

static void read_collectives(struct trace *trace, int file, const struct page *page)
{
    struct process *process = trace_process(trace, page->header.process);
    struct whole_page whole;
    if (!page->header.nccl.directory || !page_read_whole(file, page, &whole))
        return;
    process->collectives = page_collectives(process->trace->arena, whole);
    free(whole.page);
    if (!process->collectives || !process->collectives->is_whole)
        trace_add_gap(trace, GAP_STATE, "the NCCL calls of process %u cannot be compared",
                      page->header.pid);
}

static void apply_page(struct process *process, int file, const struct page *page)
{
    process->progress = page_progress(process->trace->arena, page);
    process->progress.work = read_work(process, file, page);
    if (!process->event)
        process->pid = page->header.pid;
    process->launches = MAX(process->launches, page->header.launches);
    FOR_EACH (struct error, error, process->errors)
        if (error->event->id && error->event->id < PAGE_ERRORS)
            error->count = MAX(error->count, page->error_counts[error->event->id]);
}

static void read_page(struct trace *trace, const char *path)
{
    int file = open_regular(path);
    if (file < 0) {
        trace_add_gap(trace, GAP_STATE, "cannot read %s: %s", path, g_strerror(errno));
        return;
    }
    g_autofree struct page *page = g_new(struct page, 1);
    if (page_read(file, page)) {
        apply_page(trace_process(trace, page->header.process), file, page);
        read_collectives(trace, file, page);
    } else {
        trace_add_gap(trace, GAP_STATE, "the progress page %s is damaged", file_name(path));
    }
    close(file);
}

static const char *pages_folder(const struct trace *trace)
{
    return arena_printf(trace->arena, "%s/" TRACE_PAGES, trace->path);
}

static void read_batch(int file, const struct page *page, size_t slot, event_handler *handle,
                       void *data)
{
    struct page_chunk batch;
    if (!page_read_batch(file, page, slot, &batch))
        return;
    struct event event = {.type = EVENT_launch,
                          .process = page->header.process,
                          .thread = page_thread_call(page, slot).thread};
    if (upgrade_batch(page, &batch, event, handle, data))
        return;
    uint64_t words[sizeof batch.ops / sizeof(uint64_t)];
    memcpy(words, batch.ops, sizeof words);
    struct words rows = {words, (uint32_t)(batch.used / sizeof *words)};
    for (size_t next = 0; rows_next(rows, &next, &event.as.launch); handle(&event, data))
        event.time = event.as.launch.time;
}

void trace_read_batches(struct trace *trace, event_handler *handle, void *data)
{
    struct page *page = ARENA_NEW(trace->arena, struct page);
    GPtrArray *paths = list_folder(trace->arena, pages_folder(trace));
    FOR_EACH (const char, path, paths) {
        int file = g_str_has_suffix(path, PAGE_SUFFIX) ? open_regular(path) : -1;
        if (file < 0)
            continue;
        if (page_read(file, page))
            for (size_t slot = 0; slot < PAGE_THREADS; slot++)
                read_batch(file, page, slot, handle, data);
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
    }
}
