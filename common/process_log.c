#include "common/process_log.h"

#include <errno.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "common/input_limits.h"
#include "common/read_file.h"
#include "format/event_ring.h"
#include "format/trace_layout.h"

struct process_event *process_event_copy(const struct process_event *event)
{
    struct process_event sealed = *event;
    struct iovec parts[PROCESS_EVENT_PARTS];
    process_event_pack(&sealed, parts);
    struct process_event *copy = g_malloc(sizeof *copy + sealed.size);
    char *packed = (char *)(copy + 1), *end = packed;
    for (size_t i = 0; i < PROCESS_EVENT_PARTS; i++)
        end = mempcpy(end, parts[i].iov_base, parts[i].iov_len);
    process_event_unpack(packed, sealed.size, copy);
    return copy;
}

struct destination {
    struct arena *arena;
    GPtrArray *events;
};

static void add_copy(const struct process_event *event, void *data)
{
    const struct destination *to = data;
    g_ptr_array_add(to->events, arena_adopt(to->arena, process_event_copy(event), g_free));
}

bool process_log_parse(struct arena *arena, const char *bytes, size_t size, GPtrArray *events)
{
    /* Each try at a damaged place may sum a whole event's worth of bytes. */
    enum { STEP = sizeof(uint64_t), TRIES_MAX = 4096 };
    size_t tries = 0;
    for (size_t at = 0; at < size && tries < TRIES_MAX;) {
        struct process_event event;
        bool whole = process_event_unpack(bytes + at, MIN(size - at, PROCESS_EVENT_MAX), &event);
        if (whole)
            add_copy(&event, &(struct destination){arena, events});
        tries += !whole;
        at += whole ? event.size : STEP;
    }
    return !tries;
}

/* While the launcher holds the ring, it moves the events to the log itself. */
static void read_abandoned_ring(const char *path, struct destination *to)
{
    int file = open_regular(path);
    if (file < 0)
        return;
    struct event_ring *ring = g_malloc0(sizeof *ring);
    if (flock(file, LOCK_SH | LOCK_NB) == 0 || errno != EWOULDBLOCK) {
        ring->lost += read(file, ring, sizeof *ring) != sizeof *ring;
        event_ring_read(ring, add_copy, to);
    }
    if (ring->lost)
        add_copy(&(struct process_event){.kind = PROC_LOST, .lost.events = ring->lost}, to);
    g_free(ring);
    close(file);
}

bool process_log_read(struct arena *arena, const char *trace, GPtrArray *events)
{
    g_autofree char *log = g_build_filename(trace, TRACE_PAGES, PROCESS_LOG_FILE, NULL);
    g_autofree char *ring = g_build_filename(trace, TRACE_PAGES, EVENT_RING_FILE, NULL);
    size_t size;
    g_autofree char *bytes = read_bounded(log, PROCESS_LOG_MAX, &size);
    bool whole = bytes ? process_log_parse(arena, bytes, size, events) : errno == ENOENT;
    read_abandoned_ring(ring, &(struct destination){arena, events});
    return whole;
}
