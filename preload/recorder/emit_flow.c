/*
 * Writes to the flow channel. Between a framework's launches LTTng falls out of the caches, and an
 * event then costs four times as much, so launches that come quickly wait in the progress page and
 * are written together.
 */
#define LTTNG_UST_TRACEPOINT_CREATE_PROBES
#define LTTNG_UST_TRACEPOINT_DEFINE
#define LTTNG_UST_TRACEPOINT_PROVIDER cutrace_flow
#define CHANNEL_EVENTS FLOW_EVENTS(TP_FLOW_EVENT)
#include "preload/recorder/tracepoints.h"

#include <string.h>

#include "format/rows.h"
#include "preload/recorder/recorder.h"

#define BATCH_AGE (4 * MILLISECOND)
/* A short run keeps an event for each launch, which any CTF reader can show. */
#define PLAIN_LAUNCHES 4096

static struct origin next_origin(struct thread *thread)
{
    return (struct origin){page->header.process, thread->id, ++thread->sequence};
}

static struct page_chunk *batch_of(const struct thread *thread)
{
    return thread->batch_chunk ? &page->chunks[thread->batch_chunk - 1] : NULL;
}

void flow_flush(struct thread *thread)
{
    uint32_t count = thread->batch_count;
    if (!count)
        return;
    struct page_chunk *batch = batch_of(thread);
    struct words rows = {(const uint64_t *)batch->ops, thread->batch_used / sizeof(uint64_t)};
    bool plain =
        ADD(page->header.flow_events, count) <= PLAIN_LAUNCHES || preload->settings.all_calls;
    STORE(batch->used, thread->batch_used = thread->batch_count = 0);
    if (plain) {
        struct event_launch event;
        for (size_t at = 0; rows_next(rows, &at, &event);) {
            struct origin origin = next_origin(thread);
            lttng_ust_tracepoint(cutrace_flow, launch, &origin, &event);
        }
        return;
    }
    struct origin origin = next_origin(thread);
    thread->sequence += count - 1;
    lttng_ust_tracepoint(cutrace_flow, launch_rows, &origin, &(struct event_launch_rows){rows});
}

#define DEFINE_EMIT(name)                                                                          \
    void emit_##name(const struct event_##name *event)                                             \
    {                                                                                              \
        struct thread *thread = thread_current();                                                  \
        if (!thread_begin_event(thread))                                                           \
            return;                                                                                \
        flow_flush(thread);                                                                        \
        ADD(page->header.flow_events, 1);                                                          \
        struct origin origin = next_origin(thread);                                                \
        lttng_ust_tracepoint(cutrace_flow, name, &origin, event);                                  \
        thread_end_event(thread);                                                                  \
    }
FLOW_EVENTS(DEFINE_EMIT)

static struct launch_row *next_in_batch(const struct thread *thread)
{
    struct page_chunk *batch = batch_of(thread);
    return batch ? (struct launch_row *)(batch->ops + thread->batch_used) : NULL;
}

void flow_prepare_launch(const struct record *record)
{
    uint32_t size = record->op.args_size;
    prefetch(next_in_batch(thread_current()),
             row_size(size < FLOW_ARGS_MAX ? size : FLOW_ARGS_MAX));
}

static enum row_call row_call_of(unsigned entry)
{
#define ROW_CALL_CASE(name)                                                                        \
    case API_##name:                                                                               \
        return ROW_##name;
    switch (entry) {
        ROW_CALLS(ROW_CALL_CASE)
    default:
        return ROW_CALL_COUNT;
    }
}

static bool fits_row(const struct event_launch *event)
{
    return event->result == CUDA_SUCCESS && event->block_z <= UINT8_MAX &&
           (event->grid_y | event->grid_z | event->block_x | event->block_y) <= UINT16_MAX;
}

void flow_add_launch(const struct event_launch *event, unsigned entry)
{
    struct thread *thread = thread_current();
    enum row_call call = row_call_of(entry);
    bool waits = event->time - thread->batch_began < BATCH_AGE && call != ROW_CALL_COUNT &&
                 fits_row(event) && thread->slot && !LOAD(page->header.exited);
    if (waits && !thread->batch_chunk) {
        STORE(page->header.has_rows, 1);
        thread->slot->launch_chunk = thread->batch_chunk = page_chunk_take();
    }
    if (!waits || !thread->batch_chunk) {
        thread->batch_began = event->time;
        emit_launch(event);
        return;
    }
    if (!thread_begin_event(thread))
        return;
    struct launch_row *row = next_in_batch(thread);
    uint32_t size = row_size(event->args.count);
    ((uint64_t *)row)[size / sizeof(uint64_t) - 1] = 0; /* the padding */
    *row = (struct launch_row){.time = event->time,
                               .launch = event->launch,
                               .subject = event->kernel | event->graph,
                               .stream = event->stream,
                               .stack = event->stack,
                               .shared = event->shared,
                               .grid_x = event->grid_x,
                               .grid_y = (uint16_t)event->grid_y,
                               .grid_z = (uint16_t)event->grid_z,
                               .block_x = (uint16_t)event->block_x,
                               .block_y = (uint16_t)event->block_y,
                               .block_z = (uint8_t)event->block_z,
                               .call = (uint8_t)call,
                               .flags = (uint8_t)event->flags,
                               .args_size = (uint8_t)event->args.count};
    if (event->args.count)
        memcpy(row + 1, event->args.data, event->args.count);
    thread->batch_count++;
    STORE(batch_of(thread)->used, thread->batch_used += size);
    if (thread->batch_used + row_size(FLOW_ARGS_MAX) > sizeof page->chunks->ops) {
        flow_flush(thread);
        thread->batch_began = event->time;
    }
    thread_end_event(thread);
}
