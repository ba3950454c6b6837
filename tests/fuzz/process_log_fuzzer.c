/* The process log, the ring, and what the analyzer works out from their events. */
#include <string.h>

#include "analyzer/libraries/resolve.h"
#include "analyzer/model/process_exits.h"
#include "common/process_log.h"
#include "format/event_ring.h"
#include "tests/fuzz/fuzz.h"

static void add_event(const struct process_event *event, void *data)
{
    struct trace *trace = data;
    g_ptr_array_add(trace->process_events,
                    arena_adopt(trace->arena, process_event_copy(event), g_free));
}

/* No mutation would get past a checksum, so the input's events are also taken without theirs. */
static void write_events(struct event_ring *ring, const uint8_t *data, size_t size)
{
    struct process_event event;
    for (size_t at = 0; at + PROCESS_EVENT_FIXED <= size; at += event.size) {
        memcpy(&event, data + at, PROCESS_EVENT_FIXED);
        size_t left = size - at - PROCESS_EVENT_FIXED;
        g_autofree char *texts = g_malloc0(left + PROCESS_EVENT_TEXTS);
        const char *next = memcpy(texts, data + at + PROCESS_EVENT_FIXED, left);
        const char **fields[] = {&event.name,    &event.path,       &event.requester,
                                 &event.message, &event.cwd,        &event.library_path,
                                 &event.preload, &event.search_path};
        for (size_t i = 0; i < G_N_ELEMENTS(fields); next += strlen(next) + 1)
            *fields[i++] = next;
        event_ring_write(ring, &event);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct trace *trace = trace_create("trace");
    process_log_parse(trace->arena, (const char *)data, size, arena_list(trace->arena));
    g_autofree struct event_ring *ring = g_new0(struct event_ring, 1);
    write_events(ring, data, size);
    if (size % 2) /* as by a wild write of the program's */
        memcpy(&ring->words[data[0]], data, MIN(size, data[size - 1]));
    event_ring_read(ring, add_event, trace);
    process_exits_derive(trace);
    json_decref(resolver_offline(trace->process_events));
    trace_destroy(trace);
    return 0;
}
