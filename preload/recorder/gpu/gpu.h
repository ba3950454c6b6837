/* The recorder's picture of the GPU's work: contexts, streams, and the ops queued on them. */
#ifndef CUTRACE_PRELOAD_RECORDER_GPU_GPU_H
#define CUTRACE_PRELOAD_RECORDER_GPU_GPU_H

#include "format/counters.h"
#include "preload/recorder/dispatch.h"

#define MARKS_MAX 56 /* that have yet to land, on one connection to the GPU */
#define COUNTER_SLOTS 8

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

/* What counter_layout.c has found of a stream in the driver's memory. */
struct stream_counters {
    const uint64_t *place; /* of the address of its newest work */
    uint64_t newest;
    uint32_t uses;
    uint8_t last, filled, searches;
    struct counter_slot {
        uint64_t slot, address;
    } slots[COUNTER_SLOTS];
};

/* Never freed, but given to another stream once its work is confirmed. */
struct stream {
    uint64_t key; /* 0 while it is being given away */
    uint32_t users;
    struct page_stream *slot;
    struct context *context;
    CUstream handle;
    bool blocking, green, destroyed;
    uint64_t handle_good_for; /* how many streams had been created when it last meant this one */

    bool queue_locked;      /* guards the slot and this group; not held across driver calls */
    uint32_t issuing;       /* ops whose calls have not returned */
    uint64_t last_issued;   /* the calls of all ops up to here have */
    uint64_t sync_epoch;    /* of the last call to return */
    uint64_t dropped_after; /* `after` of the oldest op that found no room */
    uint32_t last_chunk;
    bool wants_refresh;    /* it has taken a chunk since the last */
    bool reopened;         /* op `counted_to`, by counters that were believed until the fault */
    uint64_t retired;      /* the newest op that was taken out */
    uint64_t last_counted; /* the newest op that has a counter */
    uint64_t counted_to;   /* the newest that a counter confirmed */
    uint64_t certain;      /* the newest that a sync or a query did */

    /* Keeps a launch with its mark and counter, and guards this group. Set with the queue locked.
     */
    bool order_locked;
    uint64_t last_mark; /* the newest mark that is surely queued */
    uint64_t implicit_seen;
    bool ends_with_kernel;
    bool overlapping; /* its last launch may overlap the one before */
    bool counting;    /* its last launch had a counter */
    uint32_t marks_until_ask;
    struct stream_counters counters;
    struct outstanding_marks {
        uint64_t landed, queued, values[MARKS_MAX];
    } outstanding;

    CUevent last_event;          /* follows the last work of a stream that is destroyed */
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
bool devices_use_mps(void);
unsigned gpu_arch_of(int ordinal); /* 90 for sm_90; 0 if unknown. The driver is not asked. */

/* streams.c */
struct stream *stream_acquire(struct record *record, CUstream handle);
struct stream *stream_acquire_unknown(void);
bool stream_hold(struct stream *stream, uint64_t key); /* false if it is no longer that stream */
void stream_release(struct stream *stream);
/* The key of what the handle means, which is likely to be that stream. 0 if the driver refuses. */
uint64_t stream_key_now(struct stream *likely, CUstream handle);
struct stream *stream_in_slot(uint32_t slot); /* NULL past the last that was ever used */
uint32_t stream_slot(const struct stream *stream);
int streams_connections(void);
int streams_alive(void);                              /* used or not; see is_librarys_own() */
unsigned streams_per_connection(void);                /* at worst */
bool stream_has_implicit_wait(struct stream *stream); /* ahead of the op that is being queued */
void stream_created(struct record *record);
void stream_destroying(struct record *record);
void streams_context_ended(const struct context *context);
void streams_thread_ending(const struct thread *thread);
CUstream record_stream_handle(const struct record *record);
CUstream stream_named(const struct record *record, CUstream handle); /* gives 0 its meaning */

/* queue.c */
void back_off(unsigned tries); /* between looks at a lock */
void queue_await_lock(struct stream *stream);
/* These three need the queue locked. */
void queue_append(struct record *record);
void queue_settle(struct record *record, struct page_counter counter);
void queue_tidy(struct stream *stream, uint64_t just_launched); /* a counter's address, or 0 */
void queue_skip_index(struct stream *stream);
uint64_t queue_done(uint32_t slot); /* the newest op known to have finished; needs no lock */
uint64_t queue_refresh(struct stream *stream); /* returns the newest finished op */
/* These two need the queue locked. */
bool queue_show_counters(struct stream *stream); /* in the page; true if a launch is running */
void queue_accept_end(struct stream *stream);    /* counts as good a launch that shows as ended */
void queues_show_counters(void);
void queues_check_counters_at_fault(void);
void queue_confirm(struct position position);
void queue_confirm_context(const struct context *context, uint64_t epoch, bool with_green);
uint64_t queue_next_epoch(void);
struct position queue_end(struct stream *stream);
void queue_clear(struct stream *stream);
void queues_discard(const struct context *context);
bool queues_unfinished(const struct context *context);
bool queues_may_hide_fault(const struct context *context); /* that, or such a launch */

/* marks.c */
void op_begin(struct record *record, CUstream handle, enum op_kind kind);
void op_begin_on(struct record *record, struct stream *stream, enum op_kind kind);
void op_end(struct record *record);

/* counter_layout.c: for the launch that has just returned, with the order lock held. */
struct page_counter counter_of_launch(struct stream *stream);
/* The same if it takes the slot that is next in turn. Otherwise false, and nothing is changed. */
bool counter_as_expected(struct stream_counters *counters, struct page_counter *counter);

/* counters.c. The last two need the queue locked. */
bool counters_wanted(const struct stream *stream);
/* All zeros unless they are to be believed. `just_launched` is a counter's address, or 0. */
struct counter_reading counters_look(struct stream *stream, uint64_t just_launched, bool thorough);
bool counters_misled(const struct stream *stream);

/* polls.c */
void polls_run(const struct context *context, const struct stream *except, uint64_t time);
bool polls_due(const struct stream *except, uint64_t time);
bool polls_see_burst(uint64_t time);
void polls_ask(struct stream *stream);
void polls_follow_destroyed(struct stream *stream); /* while its handle is still good */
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
CUstream launch_read(struct record *record); /* of a plain or an extended launch */
void launch_set_kernel(struct record *record, struct kernel *kernel);
bool kernel_is_located(const struct kernel *kernel, const struct context *context);
void launch_begin(struct record *record);
void launch_end(struct record *record);
void multi_launch_end(struct record *record);
void copy_begin(struct record *record);
void copy_end(struct record *record);

/* repeated_launches.c */
bool repeated_launch_begin(struct call *call, struct thread *thread);
bool repeated_launch_end(struct thread *thread);
void launch_site_remember(const struct record *record, CUstream handle);

#pragma GCC visibility pop

static inline bool queue_try_lock(struct stream *stream)
{
    return !__atomic_exchange_n(&stream->queue_locked, true, __ATOMIC_ACQUIRE);
}

/* Taken twice at each launch, and a mutex costs twice as much. */
static inline void queue_lock(struct stream *stream)
{
    if (!queue_try_lock(stream))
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
