#include "cli/hangs/counter_watch.h"

#include "format/counters.h"

#include <fcntl.h>
#include <glib.h>
#include <stdlib.h>
#include <sys/uio.h>
#include <unistd.h>

/* A process gives up its memory before its page, and the driver takes its time over the rest. */
enum { LOOKS_TO_END = 20 };

struct stream_reading {
    uint32_t slot, number;
    struct counter_reading reading;
    bool steady; /* the one before was the same */
};

struct counter_watch {
    pid_t pid;
    char *path;
    unsigned missed_looks; /* for how many more the last reading stands */
    GArray *readings;      /* struct stream_reading */
};

struct counter_watch *counter_watch_create(pid_t pid, const char *path)
{
    struct counter_watch watch = {pid, g_strdup(path), 0,
                                  g_array_new(FALSE, FALSE, sizeof(struct stream_reading))};
    return g_memdup2(&watch, sizeof watch);
}

void counter_watch_destroy(struct counter_watch *watch)
{
    g_array_unref(watch->readings);
    g_free(watch->path);
    g_free(watch);
}

static void write_back(const struct counter_watch *watch, const struct page *page, const void *part,
                       size_t size)
{
    int file = open(watch->path, O_WRONLY | O_CLOEXEC | O_NONBLOCK);
    if (file < 0)
        return;
    if (pwrite(file, part, size, (const char *)part - (const char *)page) < 0)
        g_debug("cannot write to %s", watch->path);
    close(file);
}

static bool read_line(const void *pid, uint64_t address, uint32_t *words)
{
    struct iovec local = {words, COUNTER_LINE}, remote = {(void *)address, COUNTER_LINE};
    return process_vm_readv(*(const pid_t *)pid, &local, 1, &remote, 1, 0) == COUNTER_LINE;
}

/* In another namespace the process has another id, and the one in its page is a stranger's. */
static bool maps_page(pid_t pid, const struct page *page)
{
    uint64_t words[COUNTER_LINE / sizeof(uint64_t)];
    return page->header.address && read_line(&pid, page->header.address, (uint32_t *)words) &&
           words[offsetof(struct page_header, process) / sizeof *words] == page->header.process;
}

/* A word with just the value for a running launch is proof enough of where the counters are. */
static struct counter_reading read_stream(struct whole_page whole, uint32_t slot,
                                          const struct counter_source *source)
{
    struct counter_reading reading = counters_read(whole, slot, source);
    bool believed = counters_trusted(whole.page) || reading.running ||
                    whole.page->header.counters_agreed + reading.agreed >= COUNTERS_TO_AGREE;
    return believed && !reading.contradicted ? reading : counters_read(whole, slot, NULL);
}

static bool repeats(const GArray *earlier, const struct stream_reading *new)
{
    for (guint i = 0; i < earlier->len; i++) {
        const struct stream_reading *old = &g_array_index(earlier, struct stream_reading, i);
        if (old->number == new->number)
            return old->reading.done == new->reading.done && old->reading.held == new->reading.held;
    }
    return false;
}

static GArray *read_streams(const struct counter_watch *watch, int file, const struct page *page,
                            const struct counter_source *source)
{
    GArray *readings = g_array_new(FALSE, FALSE, sizeof(struct stream_reading));
    struct whole_page whole;
    if (!page_has_unfinished_work(page) || !page_read_whole(file, page, &whole))
        return readings;
    for (uint32_t slot = 0; slot < PAGE_STREAMS; slot++) {
        struct stream_progress progress = page_stream_progress(page, slot);
        if (progress.done >= progress.queued)
            continue;
        struct stream_reading new = {slot, progress.number, read_stream(whole, slot, source),
                                     false};
        new.steady = repeats(watch->readings, &new);
        g_array_append_val(readings, new);
    }
    free(whole.page);
    return readings;
}

void counter_watch_read(struct counter_watch *watch, int file, struct page *page)
{
    struct page_header *header = &page->header;
    bool wanted = !header->counters_lied && !header->counters_hidden;
    bool can_read = wanted && maps_page(watch->pid, page);
    GArray *readings =
        read_streams(watch, file, page,
                     can_read ? &(struct counter_source){read_line, &watch->pid, false} : NULL);
    /* Either it has just begun to end, or cutrace may not look, and then it takes marks. */
    if (wanted && !(can_read && maps_page(watch->pid, page))) {
        header->counters_hidden = 1;
        write_back(watch, page, &header->counters_hidden, sizeof header->counters_hidden);
        watch->missed_looks = LOOKS_TO_END;
    }
    if (watch->missed_looks) {
        watch->missed_looks--;
        g_array_unref(readings);
        return;
    }
    g_array_unref(watch->readings);
    watch->readings = readings;
}

static void apply(const struct stream_reading *last, struct page *page, bool is_current)
{
    struct page_stream *stream = &page->streams[last->slot];
    struct stream_progress progress = page_stream_progress(page, last->slot);
    /* If it is counted, the recorder has made a reading of its own at a fault. */
    if (stream->number != last->number || progress.done > last->reading.done || progress.counted)
        return;
    stream->confirmed = last->reading.done;
    if (is_current)
        page_stream_hold(stream, last->reading.held, last->reading.unfinished);
}

void counter_watch_apply(const struct counter_watch *watch, struct page *page)
{
    for (guint i = 0; i < watch->readings->len; i++)
        apply(&g_array_index(watch->readings, struct stream_reading, i), page, true);
}

void counter_watch_store(const struct counter_watch *watch, struct page *page)
{
    for (guint i = 0; i < watch->readings->len; i++) {
        const struct stream_reading *last =
            &g_array_index(watch->readings, struct stream_reading, i);
        apply(last, page, last->steady);
        write_back(watch, page, &page->streams[last->slot], sizeof *page->streams);
    }
}
