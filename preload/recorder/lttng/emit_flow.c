/*
 * Writes to the flow channel. Between a framework's launches LTTng falls out of the caches, and an
 * event then costs four times as much, so launches that come quickly wait in the progress page and
 * are written together.
 */
#define LTTNG_UST_TRACEPOINT_CREATE_PROBES
#define LTTNG_UST_TRACEPOINT_DEFINE
#define LTTNG_UST_TRACEPOINT_PROVIDER cutrace_flow
#define CHANNEL_EVENTS FLOW_EVENTS(TP_FLOW_EVENT)
#include "preload/recorder/lttng/tracepoints.h"

#include <string.h>

#include "format/launch_rows.h"
#include "preload/recorder/gpu/gpu.h"

#define BATCH_AGE (20 * MILLISECOND)
/* A short run keeps an event for each launch, which any CTF reader can show. */
#define PLAIN_LAUNCHES 4096

static struct origin next_origin(struct thread *thread)
{
    return (struct origin){page->header.process, thread->id, ++thread->sequence};
}

static struct page_chunk *batch_of(const struct thread *thread)
{
    return &page->chunks[thread->batch_chunk - 1];
}

COLD void flow_flush(struct thread *thread)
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

void flow_flush_before_wait(struct thread *thread)
{
    if (!thread->batch_count || !thread_begin_event(thread))
        return;
    flow_flush(thread);
    thread_end_event(thread);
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
    return (struct launch_row *)(batch_of(thread)->ops + thread->batch_used);
}

HOT void flow_prepare_launch(const struct record *record)
{
    uint32_t size = record->op.args_size;
    const struct thread *thread = thread_current();
    if (thread->batch_chunk)
        prefetch(next_in_batch(thread), row_size(size < FLOW_ARGS_MAX ? size : FLOW_ARGS_MAX));
}

static enum row_call row_call_of(unsigned entry)
{
#define ROW_CALL_ENTRY(name) [API_##name] = ROW_CALL_COUNT - ROW_##name,
    static const uint8_t from_end[ENTRY_COUNT] = {ROW_CALLS(ROW_CALL_ENTRY)};
    return ROW_CALL_COUNT - from_end[entry];
}

static uint32_t flow_args_size(const struct record *record, const uint8_t *args)
{
    uint32_t size = args ? record->op.args_size : 0;
    return size < FLOW_ARGS_MAX ? size : FLOW_ARGS_MAX;
}

static uint8_t flow_flags(const struct record *record)
{
    return record->op.flags | (record->captured ? LAUNCH_CAPTURED : 0);
}

static COLD void emit_alone(const struct record *record)
{
    const struct page_op *op = &record->op;
    bool graph = record->api->role == ROLE_GRAPH_LAUNCH;
    EMIT(launch, .time = record->began, .call = record->api->name, .result = record->result,
         .launch = record->result == CUDA_SUCCESS ? op->launch : 0,
         .kernel = graph ? 0 : op->subject, .graph = graph ? op->subject : 0,
         .stream = record->stream_number, GEOMETRY_OF(op), .flags = flow_flags(record),
         .stack = record->stack,
         .args = {record->op_args, flow_args_size(record, record->op_args)});
}

static bool fits_row(const struct record *record)
{
    const uint32_t *grid = record->op.kernel.grid, *block = record->op.kernel.block;
    return record->result == CUDA_SUCCESS && block[2] <= UINT8_MAX &&
           (grid[1] | grid[2] | block[0] | block[1]) <= UINT16_MAX;
}

static uint32_t write_row(struct launch_row *row, const struct record *record, const uint8_t *args)
{
    const struct page_op *op = &record->op;
    uint32_t args_size = flow_args_size(record, args), size = row_size(args_size);
    ((uint64_t *)row)[size / sizeof(uint64_t) - 1] = 0; /* the padding */
    *row = (struct launch_row){.time = record->began,
                               .launch = op->launch,
                               .subject = op->subject,
                               .stream = record->stream_number,
                               .stack = record->stack,
                               .shared = op->shared,
                               .grid_x = op->kernel.grid[0],
                               .grid_y = (uint16_t)op->kernel.grid[1],
                               .grid_z = (uint16_t)op->kernel.grid[2],
                               .block_x = (uint16_t)op->kernel.block[0],
                               .block_y = (uint16_t)op->kernel.block[1],
                               .block_z = (uint8_t)op->kernel.block[2],
                               .call = (uint8_t)row_call_of(record->entry),
                               .flags = flow_flags(record),
                               .args_size = (uint8_t)args_size};
    if (args_size)
        memcpy(row + 1, args, args_size);
    return size;
}

static bool may_wait(const struct thread *thread, const struct record *record)
{
    return record->began - thread->batch_began < BATCH_AGE &&
           row_call_of(record->entry) != ROW_CALL_COUNT && fits_row(record) && thread->slot &&
           !LOAD(page->header.exited);
}

HOT bool flow_has_room(const struct record *record)
{
    const struct thread *thread = thread_current();
    return may_wait(thread, record) && thread->batch_chunk &&
           thread->batch_used + row_size(FLOW_ARGS_MAX) <= sizeof page->chunks->ops;
}

HOT void flow_add_row(const struct record *record, const uint8_t *args)
{
    struct thread *thread = thread_current();
    thread->batch_used += write_row(next_in_batch(thread), record, args);
    thread->batch_count++;
    STORE(batch_of(thread)->used, thread->batch_used);
}

void flow_add_launch(const struct record *record)
{
    struct thread *thread = thread_current();
    bool waits = may_wait(thread, record);
    if (waits && !thread->batch_chunk)
        thread->slot->launch_chunk = thread->batch_chunk = page_chunk_take();
    if (!waits || !thread->batch_chunk) {
        thread->batch_began = record->began;
        emit_alone(record);
        return;
    }
    if (!thread_begin_event(thread))
        return;
    if (!flow_has_room(record)) {
        flow_flush(thread);
        thread->batch_began = record->began;
    }
    flow_add_row(record, record->op_args);
    thread_end_event(thread);
}
