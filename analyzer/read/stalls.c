#include "analyzer/read/stalls.h"

#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include "analyzer/read/collective_log.h"
#include "analyzer/read/page_model.h"
#include "common/read_file.h"
#include "common/text.h"
#include "format/trace_layout.h"

/* For g_free(). NULL if the file ends first. */
static void *read_part(gzFile file, size_t size)
{
    void *part = g_malloc(size + 1);
    if (gzfread(part, 1, size, file) != size)
        g_clear_pointer(&part, g_free);
    return part;
}

static void add_calls(struct stall *stall, const struct stall_header *header,
                      const struct page *page, struct entry_names names)
{
    struct arena *arena = stall->work->process->trace->arena;
    const struct page_poll *poll = &page->header.poll;
    const GPtrArray *calls = page_list_calls(arena, page);
    FOR_EACH (struct thread_call, call, calls)
        if (call->since && !(header->polling_since && call->thread == poll->thread))
            g_ptr_array_add(stall->calls, call);
    if (!header->polling_since)
        return;
    struct thread_call polling = {poll->thread, entry_name(arena, names, poll->entry), poll->stream,
                                  poll->stack, header->polling_since};
    g_ptr_array_add(stall->calls, arena_copy(arena, &polling, sizeof polling));
}

static struct stall *decode(struct process *process, gzFile file)
{
    g_autofree struct stall_header *header = read_part(file, sizeof *header);
    if (!header || header->magic != STALL_MAGIC || header->name_count > ENTRY_NAMES_MAX ||
        header->chunk_count > PAGE_CHUNKS)
        return NULL;
    g_autofree void *texts = read_part(file, (size_t)header->name_count * ENTRY_NAME_SIZE);
    g_autofree struct page *page =
        read_part(file, sizeof *page + (size_t)header->chunk_count * CHUNK_SIZE);
    /* Reading past the end makes zlib check its sum. */
    if (!texts || !page || page->header.process != process->key || gzgetc(file) != -1)
        return NULL;

    struct stall *stall = stall_create(process, header->time);
#define COPY_TIMING(type, name) stall->name = header->name;
    STALL_TIMINGS(COPY_TIMING)
    struct entry_names names = {texts, header->name_count};
    page_list_work((struct whole_page){page, header->chunk_count}, names, stall->work);
    add_calls(stall, header, page, names);
    stall->in_nccl = page->header.nccl.in_calls;
    /* Another host cannot see the page of a run that is still going. */
    if (!process->progress.present)
        process->collectives =
            page_collectives(process->trace->arena, (struct whole_page){page, header->chunk_count});
    for (size_t slot = 0; slot < PAGE_STREAMS; slot++)
        if (header->moving[slot])
            g_hash_table_add(stall->moving,
                             GUINT_TO_POINTER(page_stream_progress(page, slot).number));
    return stall;
}

static struct stall *read_stall(struct process *process, const char *path)
{
    int descriptor = open_regular(path);
    gzFile file = descriptor < 0 ? NULL : gzdopen(descriptor, "r");
    if (!file) {
        if (descriptor >= 0)
            close(descriptor);
        return NULL;
    }
    struct stall *stall = decode(process, file);
    int problem;
    gzerror(file, &problem);
    gzclose(file);
    return problem == Z_OK ? stall : NULL;
}

/* A live stall goes when its work moves on, and a relay can only empty its copy of the file. */
static bool was_withdrawn(const char *path)
{
    struct stat status;
    return stat(path, &status) != 0 || !status.st_size;
}

static int compare_times(const void *left, const void *right)
{
    const struct stall *a = *(void *const *)left, *b = *(void *const *)right;
    return (a->time > b->time) - (a->time < b->time);
}

static void read_folder(struct trace *trace, const char *suffix, stall_reader *read, bool live)
{
    g_autofree char *folder = g_build_filename(trace->path, live ? TRACE_LIVE : TRACE_PAGES, NULL);
    g_autoptr(GPtrArray) stalls = g_ptr_array_new();
    const GPtrArray *paths = list_folder(trace->arena, folder);
    FOR_EACH (const char, path, paths) {
        if (!g_str_has_suffix(path, suffix) || (live && was_withdrawn(path)))
            continue;
        struct process *process = trace_process(trace, g_ascii_strtoull(file_name(path), NULL, 16));
        struct stall *stall = read(process, path);
        if (stall && stall->time && stall->trigger <= TRIGGER_LIVE)
            g_ptr_array_add(stalls, stall);
        else if (!live || !was_withdrawn(path))
            trace_add_gap(trace, GAP_STATE, "a record of stalled work in process %u is damaged",
                          process->pid);
    }
    g_ptr_array_sort(stalls, compare_times);
    FOR_EACH (struct stall, stall, stalls)
        process_add_stall(trace_process(trace, stall->work->process->key), stall);
}

void trace_read_stalls_with(struct trace *trace, const char *suffix, stall_reader *read)
{
    read_folder(trace, suffix, read, false);
    if (!trace->finished)
        read_folder(trace, suffix, read, true);
}

void trace_read_stalls(struct trace *trace)
{
    trace_read_stalls_with(trace, STALL_SUFFIX, read_stall);
}
