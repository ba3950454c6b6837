#include "cli/processes/event_log.h"

#include "common/process_log.h"
#include "common/procfs.h"

#include <fcntl.h>
#include <stdio.h>

/* Of each part of a shelf; and of dropped events in the file, before it is written anew. */
enum { PART_BYTES_MAX = 512 * 1024, STALE_BYTES_MIN = 256 * 1024 };
#define RETRY_DELAY (250 * MILLISECOND)

/* In bundles. */
static const struct {
    unsigned first, latest;
} capacities[SHELF_COUNT] = {
    [SHELF_CLEAN_EXITS] = {256, 256},  [SHELF_FAILED_EXITS] = {256, 256},
    [SHELF_SIGNALLED] = {256, 256},    [SHELF_CUDA_DEATHS] = {256, 256},
    [SHELF_OTHER_DEATHS] = {256, 256}, [SHELF_SIGNALS] = {0, 2048},
    [SHELF_INTERRUPTS] = {0, 256},     [SHELF_OOM_KILLS] = {0, 256},
    [SHELF_GAPS] = {128, 128},         [SHELF_NOT_STARTED] = {128, 128},
    [SHELF_UNRECORDED] = {8, 0},       [SHELF_UNRECORDED_CUDA] = {8, 0},
    [SHELF_LATEST_START] = {0, 1},     [SHELF_LOSSES] = {0, 1},
    [SHELF_COMMAND_END] = {0, 1},
};

struct held_event {
    struct process_event event; /* first, so that a bundle is a list of these too */
    struct process_event *copy; /* which owns the texts */
    struct event_log *log;
    GList link;
    unsigned holders;
};

struct part {
    GQueue bundles;
    size_t bytes;
};

struct event_log {
    char *path, *draft;
    GQueue held; /* in the order of arrival */
    size_t held_bytes, file_bytes;
    GByteArray *unwritten;
    uint64_t failed; /* when a write last did, which leaves the file in doubt; or 0 */
    struct {
        struct part first, latest;
        uint64_t dropped;
    } shelves[SHELF_COUNT];
};

struct event_log *event_log_create(const char *pages)
{
    struct event_log *log = g_new0(struct event_log, 1);
    log->path = g_build_filename(pages, PROCESS_LOG_FILE, NULL);
    log->draft = g_build_filename(pages, "." PROCESS_LOG_FILE, NULL);
    log->unwritten = g_byte_array_new();
    return log;
}

void event_log_destroy(struct event_log *log)
{
    for (int i = 0; i < SHELF_COUNT; i++) {
        g_queue_clear_full(&log->shelves[i].first.bundles, (GDestroyNotify)g_ptr_array_unref);
        g_queue_clear_full(&log->shelves[i].latest.bundles, (GDestroyNotify)g_ptr_array_unref);
    }
    g_byte_array_unref(log->unwritten);
    g_free(log->path);
    g_free(log->draft);
    g_free(log);
}

static void release(void *data)
{
    struct held_event *held = data;
    if (--held->holders)
        return;
    g_queue_unlink(&held->log->held, &held->link);
    held->log->held_bytes -= held->event.size;
    g_free(held->copy);
    g_free(held);
}

GPtrArray *bundle_create(void)
{
    return g_ptr_array_new_with_free_func(release);
}

void bundle_add(struct event_log *log, GPtrArray *bundle, const struct process_event *event)
{
    struct process_event *copy = process_event_copy(event);
    struct held_event *held = g_new(struct held_event, 1);
    *held = (struct held_event){*copy, copy, log, {.data = held}, 1};
    g_queue_push_tail_link(&log->held, &held->link);
    log->held_bytes += copy->size;
    g_byte_array_append(log->unwritten, PROCESS_EVENT_PACKED(copy), copy->size);
    g_ptr_array_add(bundle, held);
}

void bundle_share(GPtrArray *bundle, const struct process_event *held)
{
    if (g_ptr_array_find(bundle, held, NULL))
        return;
    ((struct held_event *)held)->holders++;
    g_ptr_array_add(bundle, (void *)held);
}

static size_t bundle_bytes(const GPtrArray *bundle)
{
    size_t bytes = 0;
    FOR_EACH (const struct process_event, event, bundle)
        bytes += event->size;
    return bytes;
}

void event_log_shelve(struct event_log *log, enum shelf shelf, GPtrArray *bundle)
{
    struct part *first = &log->shelves[shelf].first, *latest = &log->shelves[shelf].latest;
    bool early = first->bundles.length < capacities[shelf].first && first->bytes < PART_BYTES_MAX;
    struct part *part = early ? first : latest;
    g_queue_push_tail(&part->bundles, bundle);
    part->bytes += bundle_bytes(bundle);
    while (latest->bundles.length > capacities[shelf].latest ||
           (latest->bundles.length > 1 && latest->bytes > PART_BYTES_MAX)) {
        g_autoptr(GPtrArray) oldest = g_queue_pop_head(&latest->bundles);
        latest->bytes -= bundle_bytes(oldest);
        log->shelves[shelf].dropped++;
    }
}

const struct process_event *event_log_add(struct event_log *log, enum shelf shelf,
                                          const struct process_event *event)
{
    GPtrArray *bundle = bundle_create();
    bundle_add(log, bundle, event);
    const struct process_event *held = bundle->pdata[0];
    event_log_shelve(log, shelf, bundle);
    return capacities[shelf].latest ? held : NULL;
}

const GQueue *event_log_latest(const struct event_log *log, enum shelf shelf)
{
    return &log->shelves[shelf].latest.bundles;
}

uint64_t event_log_dropped(const struct event_log *log, enum shelf shelf)
{
    return log->shelves[shelf].dropped;
}

static bool write_bytes(const char *path, int flags, const GByteArray *bytes)
{
    int file = open(path, O_WRONLY | O_NOFOLLOW | O_CLOEXEC | flags, 0600);
    if (file < 0)
        return false;
    bool written = fchmod(file, 0600) == 0;
    for (ssize_t at = 0, count = 0; written && at < (ssize_t)bytes->len; at += count)
        written = (count = write(file, bytes->data + at, bytes->len - (size_t)at)) > 0;
    return close(file) == 0 && written;
}

bool event_log_write(const struct event_log *log, const char *path)
{
    g_autoptr(GByteArray) bytes = g_byte_array_sized_new((guint)log->held_bytes);
    for (const GList *at = log->held.head; at; at = at->next) {
        const struct held_event *held = at->data;
        g_byte_array_append(bytes, PROCESS_EVENT_PACKED(held->copy), held->event.size);
    }
    return write_bytes(path, O_CREAT | O_TRUNC, bytes);
}

void event_log_flush(struct event_log *log)
{
    if (log->failed ? clock_now() > log->failed + RETRY_DELAY : log->unwritten->len > 0) {
        bool appends =
            log->file_bytes && !log->failed &&
            log->file_bytes < log->held_bytes + MAX(log->held_bytes / 2, STALE_BYTES_MIN);
        bool written = appends
                           ? write_bytes(log->path, O_APPEND, log->unwritten)
                           : event_log_write(log, log->draft) && rename(log->draft, log->path) == 0;
        if (!written)
            unlink(log->draft);
        log->file_bytes = appends ? log->file_bytes + log->unwritten->len : log->held_bytes;
        log->failed = written ? 0 : clock_now();
    }
    g_byte_array_set_size(log->unwritten, 0);
}
