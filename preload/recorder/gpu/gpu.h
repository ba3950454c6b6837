/* The recorder's picture of the GPU's work: contexts, streams, and the ops queued on them. */
#ifndef CUTRACE_PRELOAD_RECORDER_GPU_GPU_H
#define CUTRACE_PRELOAD_RECORDER_GPU_GPU_H

#include "preload/recorder/dispatch.h"

/* Never freed, since other threads may still look at one that has ended, but reused much later. */
struct context {
    struct context *next, *older;
    CUcontext handle;
    unsigned long long driver_id;
    uint32_t id;
    int device;
    int retains; /* of a primary context */
    bool primary;
    bool closing, ended;
    bool outlasted_check; /* its work was still running when the program went on to release it */
    bool described;
    struct event_context facts;
    bool abandoned;    /* it ended with work unfinished, whose fault another context may get */
    int failure;       /* its sticky error */
    int row;           /* of the page's marks, or -1 */
    CUdeviceptr marks; /* that row as the GPU sees it; 0 without marks */
    CUdeviceptr graph_marks; /* likewise, the words for marks inside graphs */
    /* Work on either side of the legacy stream's implicit synchronisation. */
    uint64_t legacy_ops, blocking_ops;
};

#define DRIVER_KEY(id) ((uint64_t)(id) << 1 | 1)
#define UNKNOWN_KEY(context) ((uint64_t)(context)->id << 1)

/* Never freed, but given to another stream once its work is confirmed. */
struct stream {
    uint64_t key; /* 0 while it is being given away */
    uint32_t users;
    struct page_stream *slot;
    struct context *context;
    CUstream handle;
    bool blocking, green, destroyed;

    bool queue_locked;      /* guards the slot and this group; not held across driver calls */
    uint32_t issuing;       /* ops whose calls have not returned */
    uint64_t last_issued;   /* the calls of all ops up to here have */
    uint64_t sync_epoch;    /* of the last call to return */
    uint64_t dropped_after; /* `after` of the oldest op that found no room */

    pthread_mutex_t order_lock; /* keeps a launch and its marks together, and guards this group */
    uint64_t last_mark;         /* the newest mark that is surely queued */
    uint64_t implicit_seen;
    bool ends_with_kernel;
    bool overlapping; /* its last launch may overlap the one before */
    struct gate {
        uint64_t index, work_before;
        bool prompt; /* a host function, which holds the stream only if it blocks */
    } gate, last_gate;
    uint32_t marks_behind_gate, marks_until_ask;

    uint64_t order_timed_out_at; /* `last_issued` when a thread last gave up on the order lock */
    uint64_t polled_at;          /* `last_issued` at the last round of polls */
};

#pragma GCC visibility push(hidden)

/* contexts.c */
struct context *contexts_first(void);
struct context *context_by_handle(CUcontext handle);
struct context *context_for(CUcontext handle, struct record *record);
struct context *context_current(void); /* NULL unless it is one that is already known */
void contexts_describe_late(void);     /* those for which that was put off */
void context_lose_marks(struct context *context, CUresult error);
/* The stack that the latest context to be asked gives a thread. A failed one no longer answers. */
uint64_t contexts_stack_limit(void);
void context_ask_stack_limit(void);
void context_limit_set(struct record *record);
void context_created(struct record *record);
void context_releasing(struct record *record);
void context_released(struct record *record);

/* devices.c */
void driver_initialised(struct record *record);
void devices_describe(void);
unsigned gpu_arch_of(int ordinal); /* 90 for sm_90; 0 if unknown. The driver is not asked. */

/* streams.c */
struct stream *stream_acquire(struct record *record, CUstream handle);
struct stream *stream_acquire_unknown(void);
bool stream_hold(struct stream *stream, uint64_t key); /* false if it is no longer that stream */
void stream_release(struct stream *stream);
struct stream *stream_in_slot(uint32_t slot); /* NULL past the last that was ever used */
uint32_t stream_slot(const struct stream *stream);
int streams_connections(void);
int streams_alive(void); /* besides the legacy stream, used or not */
bool streams_share_connections(void);
void stream_created(struct record *record);
void stream_destroying(struct record *record);
void streams_context_ended(const struct context *context);
void streams_thread_ending(const struct thread *thread);
CUstream record_stream_handle(const struct record *record);

/* queue.c */
void queue_await_lock(struct stream *stream);
void queue_append(struct record *record);
void queue_settle(struct record *record);
void queue_skip_index(struct stream *stream);
uint64_t queue_refresh(struct stream *stream); /* returns the newest finished op */
void queue_confirm(struct position position);
void queue_confirm_context(const struct context *context, uint64_t epoch, bool with_green);
uint64_t queue_next_epoch(void);
struct position queue_end(struct stream *stream);
void queue_clear(struct stream *stream);
void queues_discard(const struct context *context);
bool queues_unfinished(const struct context *context);

/* marks.c */
void op_begin(struct record *record, CUstream handle, enum op_kind kind);
void op_begin_on(struct record *record, struct stream *stream, enum op_kind kind);
void op_end(struct record *record);
void op_gates_stream(struct record *record, bool prompt);
enum gating stream_gating(struct stream *stream);
void stream_mark_last_time(struct stream *stream);

/* polls.c */
void polls_run(const struct context *context, const struct stream *except, uint64_t time);
bool polls_see_burst(uint64_t time);
void polls_ask(struct stream *stream);
void polls_suspend(void);
void polls_resume(void);

/* captures.c */
void capture_beginning(struct record *record);
void capture_begun(struct record *record);
void capture_ended(struct record *record);
void capture_describe(const struct record *record, uint32_t error);
bool captures_open(void);
bool captures_possible(void);
bool captures_may_be_hidden(void); /* one may have been begun by a call that is not followed */
void unknown_call_begin(struct record *record);
void unknown_call_end(struct record *record);

/* syncs.c */
void event_recording(struct record *record);
void event_recorded(struct record *record);
void event_forget(struct record *record);
void wait_event_begin(struct record *record);
void wait_host_begin(struct record *record);
void sync_begin(struct record *record);
void sync_end(struct record *record);

/* launches.c, copies.c */
void launch_begin(struct record *record);
void launch_end(struct record *record);
void multi_launch_end(struct record *record);
void copy_begin(struct record *record);
void copy_end(struct record *record);

#pragma GCC visibility pop

/* Taken twice at each launch, and a mutex costs twice as much. */
static inline void queue_lock(struct stream *stream)
{
    if (__atomic_exchange_n(&stream->queue_locked, true, __ATOMIC_ACQUIRE))
        queue_await_lock(stream);
}

static inline void queue_unlock(struct stream *stream)
{
    STORE(stream->queue_locked, false);
}

static inline bool op_can_fault(const struct page_op *op)
{
    return op->kind < OP_WAIT;
}

static inline const uint8_t *op_args(const struct page_op *op)
{
    return (const uint8_t *)(op + 1);
}

/* For the initialiser of an event that has these fields. */
#define GEOMETRY_OF(op)                                                                            \
    .grid_x = (op)->kernel.grid[0], .grid_y = (op)->kernel.grid[1],                                \
    .grid_z = (op)->kernel.grid[2], .block_x = (op)->kernel.block[0],                              \
    .block_y = (op)->kernel.block[1], .block_z = (op)->kernel.block[2], .shared = (op)->shared

#endif
