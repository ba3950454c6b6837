/* Events, waits and syncs: what holds a stream back, and what shows that work has finished. */
#include <stdlib.h>

#include "preload/recorder/gpu/gpu.h"
#include "preload/recorder/map.h"

struct event {
    struct position follows;
    bool in_graph; /* which records it again unseen, so it confirms nothing */
};

static PER_PROCESS struct {
    pthread_mutex_t lock;
    struct map by_handle;
} events;

static uint64_t event_handle(const struct record *record)
{
    return record->args[record->api->event];
}

static struct event find_event(const struct record *record)
{
    pthread_mutex_lock(&events.lock);
    const struct event *known = map_get(&events.by_handle, event_handle(record));
    struct event event = known ? *known : (struct event){0};
    pthread_mutex_unlock(&events.lock);
    return event;
}

void event_forget(struct record *record)
{
    pthread_mutex_lock(&events.lock);
    free(map_remove(&events.by_handle, event_handle(record)));
    pthread_mutex_unlock(&events.lock);
}

void event_recording(struct record *record)
{
    struct stream *stream = stream_acquire(record, record_stream_handle(record));
    if (!stream)
        return;
    record->position = queue_end(stream);
    stream_release(stream);
}

static bool is_for_graph(const struct record *record)
{
    return record->api->role == ROLE_EVENT_IN_GRAPH || record->api->role == ROLE_EXEC_SET_NODE ||
           (record->captured && record->api->param_count > 2 &&
            (record->args[2] & CU_EVENT_RECORD_EXTERNAL));
}

void event_recorded(struct record *record)
{
    if (record->result != CUDA_SUCCESS)
        return;
    pthread_mutex_lock(&events.lock);
    struct event *event = map_get(&events.by_handle, event_handle(record));
    if (!event && (event = calloc(1, sizeof *event)) &&
        !map_put(&events.by_handle, event_handle(record), event)) {
        free(event);
        event = NULL;
    }
    if (event) {
        event->in_graph |= is_for_graph(record);
        event->follows = event->in_graph ? (struct position){0} : record->position;
    }
    pthread_mutex_unlock(&events.lock);
}

void wait_event_begin(struct record *record)
{
    struct event event = find_event(record);
    record->op.wait.stream = event.follows.number;
    record->op.wait.slot = event.follows.slot;
    record->op.wait.index = event.follows.index;
    op_begin(record, record_stream_handle(record), OP_WAIT);
}

void wait_host_begin(struct record *record)
{
    bool function = record->api->role == ROLE_HOST_FUNCTION;
    op_begin(record, record_stream_handle(record), function ? OP_HOST_FUNCTION : OP_WAIT);
}

static void sync_context_begin(struct record *record)
{
    CUcontext handle = record->api->param_count ? (CUcontext)record->args[0] : NULL;
    if (!handle)
        DRIVER(cuCtxGetCurrent, &handle);
    /* Not a green context, whose sync covers only a part of the streams. */
    record->context = context_by_handle(handle);
    record->position.index = queue_next_epoch();
}

void sync_begin(struct record *record)
{
    if (record->api->role == ROLE_SYNC_CONTEXT) {
        sync_context_begin(record);
    } else if (record->api->role == ROLE_SYNC_EVENT) {
        record->position = find_event(record).follows;
    } else {
        struct stream *stream = stream_acquire(record, record_stream_handle(record));
        if (stream) {
            record->position = queue_end(stream);
            record->context = stream->context;
            stream_release(stream);
        }
    }
    /* The last chance to look before a fault ends the wait. */
    if (record->context && !(record->api->flags & API_POLLS))
        polls_run(record->context, NULL, record->began);
}

void sync_end(struct record *record)
{
    if (record->result != CUDA_SUCCESS)
        return;
    if (record->api->role != ROLE_SYNC_CONTEXT)
        queue_confirm(record->position);
    else if (record->context)
        queue_confirm_context(record->context, record->position.index, false);
}
