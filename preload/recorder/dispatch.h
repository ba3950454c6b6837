/* What every part of the recorder shares. The recorder writes down facts and decides nothing. */
#ifndef CUTRACE_PRELOAD_RECORDER_DISPATCH_H
#define CUTRACE_PRELOAD_RECORDER_DISPATCH_H

#include <pthread.h>
#include <time.h>

#include "format/cuda_api.h"
#include "format/events.h"
#include "format/page.h"
#include "format/time_units.h"
#include "preload/recorder_interface.h"

/* State that a forked child starts afresh. All zeros must be a valid value, as it is for a mutex.
 */
#define PER_PROCESS __attribute__((section("per_process")))

#define HOT __attribute__((hot))
/* Takes in all that it calls, but for what is COLD, so that its code lies together. */
#define FLAT __attribute__((hot, flatten))
#define COLD __attribute__((cold, noinline))

#define LOAD(variable) __atomic_load_n(&(variable), __ATOMIC_ACQUIRE)
#define STORE(variable, value) __atomic_store_n(&(variable), (value), __ATOMIC_RELEASE)
#define ADD(variable, amount) __atomic_add_fetch(&(variable), (amount), __ATOMIC_SEQ_CST)
#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

/* Calls the driver itself, unrecorded. */
#define DRIVER(name, ...)                                                                          \
    (preload->real[API_##name] ? ((__typeof__(&name))preload->real[API_##name])(__VA_ARGS__)       \
                               : CUDA_ERROR_NOT_SUPPORTED)

#define LOG_SIZE 2048
#define RECENT_PATH_SETS 128
#define RECENT_PATH_WAYS 4
#define RECENT_STACKS 512
#define RECENT_KERNELS 256
#define LAUNCH_SITES 1024

/* A place in a stream's queue. It goes stale when the slot is given to another stream. */
struct position {
    uint32_t slot, number;
    uint64_t index;
};

/* The call that a thread is in. Handlers keep here what they need after the driver returns. */
struct record {
    const struct api *api;
    uint64_t *args;
    void *caller;
    unsigned entry;
    int result;
    uint64_t began;
    uint64_t value; /* the handle or address that it gave back */
    uint32_t stack; /* use record_stack() */
    bool has_stack;
    const struct path *path; /* the places of its native frames, if they were known */
    CUstream captured;       /* its stream, if that is being captured */
    bool already_queued;     /* too late for a mark ahead of it */
    bool completes;          /* its op has finished when the call returns */
    bool borrows_stream;     /* which only its order lock keeps from being given away */
    bool repeated;           /* it gave the same answer as before, and is only counted */
    bool ordered;            /* holds the stream's order lock */
    bool destroys_handle;
    uint32_t stale_use;    /* the id of its event, or 0 */
    uint64_t stale_handle; /* a destroyed one among its arguments, or 0 */
    uint32_t stream_number;
    uint32_t image;
    const char *name;
    struct launch {
        uint64_t function;
        void **params, **extra;
    } launch;
    struct kernel *kernel;
    struct exec *exec; /* the executable graph that it launches */
    struct context *context;
    struct stream *stream;
    struct page_op *queued; /* where `op` went, or NULL */
    struct position position;
    struct page_op op;
    const uint8_t *op_args; /* op.args_size bytes, once the call has returned */
};

struct thread {
    struct thread *next;
    uint32_t id; /* 0 in a child that was forked without the fork handlers */
    uint32_t sequence;
    struct error *open_errors;   /* those since it last gave the GPU work */
    uint64_t exception_at_error; /* the one that Python was handling at the first of them */
    bool watches_output;         /* see math_watch.h */
    bool writing;                /* an event */
    struct page_thread *slot;    /* or NULL */
    const struct api *shown_api; /* whose name the slot holds */
    struct stream *recent_stream;
    uint64_t missed_site; /* the key under which the launch in progress had no site, or 0 */
    struct launch_site *last_site;
    uint32_t sites_made, kernels_generation;
    struct runtime_call {
        const char *call;    /* the runtime function in progress, or NULL */
        uint32_t last_error; /* of the driver's, since that began */
        uint32_t stale_use;  /* the event that it began with, or 0 */
    } runtime;
    bool logging; /* the driver's log lines belong to the program's call */
    uint32_t log_size;
    struct position own_stream; /* its per-thread default stream */
    uint32_t batch_chunk, batch_used, batch_count;
    uint64_t batch_began;
    struct record record;
    _Alignas(8) uint8_t args[OP_ARGS_MAX];
    struct event_error_capture ended_capture;
    char log[LOG_SIZE];
    uint64_t counts[ENTRY_COUNT];
    /* What spares a launch the tables' locks. */
    struct recent_path {
        uint64_t key;
        const struct path *path;
    } recent_paths[RECENT_PATH_SETS][RECENT_PATH_WAYS];
    struct recent_stack {
        uint64_t stack_key;
        uint32_t id;
    } recent_stacks[RECENT_STACKS];
    struct recent_kernel {
        uint64_t handle, generation;
        struct kernel *kernel;
    } recent_kernels[RECENT_KERNELS];
    struct recent_function {
        uint64_t kernel, function, generation;
    } recent_functions[RECENT_KERNELS];
    struct launch_site {
        uint64_t key;
        const struct path *path; /* NULL in light mode */
        struct kernel *kernel;
        struct stream *stream;
        uint32_t stack, generation;
        struct launch_site *next; /* the one that last followed it, or NULL */
    } sites[LAUNCH_SITES];
};

#pragma GCC visibility push(hidden)

extern const struct preload *preload;
extern struct page *page;
extern intptr_t link_offset; /* of every thread's link from its thread pointer */

/* lttng/emit_state.c, lttng/emit_flow.c */
#define DECLARE_EMIT(name) void emit_##name(const struct event_##name *event);
STATE_EVENTS(DECLARE_EMIT)
FLOW_EVENTS(DECLARE_EMIT)
#define EMIT(name, ...) emit_##name(&(struct event_##name){__VA_ARGS__})
bool emit_enabled(void);
void flow_prepare_launch(const struct record *record);
void flow_add_launch(const struct record *record);
bool flow_has_room(const struct record *record); /* for a row, with no event to be written */
void flow_add_row(const struct record *record, const uint8_t *args); /* within an event */
void flow_flush(struct thread *thread); /* which is this one, or has been silenced */
/* While the GPU still works, that delays nothing. After the wait it would. */
void flow_flush_before_wait(struct thread *thread);

/* process.c */
bool process_attach(void);
bool process_is_this_one(void);
void process_report_raw_fork(void);
void process_watch_forks(void);
/* Around a use of the loader's or the unwinder's locks, which a forked child would inherit. */
void forks_hold_off(void);
void forks_allow(void);
/* Makes the verdict unknown at best. `what` is a constant that completes "it had more ...". */
void report_full_table(const char *what);

/* threads.c */
struct thread *thread_attach(struct thread_link *link);
bool threads_exiting(void);
void threads_set_exiting(void);
void threads_emit_counts(void);
/* Around an event. False once another thread is ending the process. */
bool thread_begin_event(struct thread *thread);
void thread_begin_state_event(struct thread *thread); /* rare, and never refused */
bool thread_may_write(
    const struct thread *thread); /* once `writing` is set, and a barrier passed */
void thread_end_event(struct thread *thread);
void threads_silence_others(void);
/* A thread of our own, which takes none of the program's signals. */
bool thread_start(pthread_t *thread, void *(*run)(void *data), void *data);

/* abandoned_calls.c */
bool call_is_in_progress(const struct thread_link *link, const void *own_caller);
void call_abandon(struct thread_link *link);

/* dispatch.c */
struct record *record_start(struct thread *thread, const struct call *call);
/* In the thread's slot of the page: before anything that could block, and once more is known. */
void show_call(struct thread *thread, const struct record *record);
void show_call_details(const struct thread *thread, const struct record *record);

/* page.c */
bool page_create(uint64_t process);
void page_drop(void);
uint32_t page_chunk_take(void); /* 0 if there is none */
void page_chunk_give(uint32_t number);

/* stacks/stacks.c */
uint32_t record_stack(struct record *record);
void stack_repeat(uint32_t id);
bool stack_is_shortened(uint32_t id); /* for lack of room, so it may stand for several */

/* safe_read.c: reads memory that may not be there, and returns how much was. */
size_t safe_read(uint64_t address, void *to, size_t size);

/* stacks/loaded_objects.c */
void objects_describe(void);
/* One whose file name starts so, and which holds the address unless that is NULL. */
bool objects_include(const char *name, const void *address);

#pragma GCC visibility pop

/* Or NULL. */
static inline struct thread *thread_current(void)
{
    return ((const struct thread_link *)((char *)__builtin_thread_pointer() + link_offset))->thread;
}

static inline uint64_t read_clock(clockid_t clock)
{
    struct timespec time;
    clock_gettime(clock, &time);
    return (uint64_t)time.tv_sec * SECOND + (uint64_t)time.tv_nsec;
}

static inline uint64_t now(void)
{
    return read_clock(CLOCK_MONOTONIC);
}

/* For memory that is written after the driver returns, which leaves time to fetch it. */
static inline void prefetch(const void *start, size_t size)
{
    for (size_t at = 0; start && at < size; at += 64)
        __builtin_prefetch((const char *)start + at, 1);
}

static inline struct timespec to_timespec(uint64_t time)
{
    return (struct timespec){(time_t)(time / SECOND), (long)(time % SECOND)};
}

static inline void pause_for(uint64_t duration)
{
    struct timespec time = to_timespec(duration);
    nanosleep(&time, NULL);
}

/* For the older timed calls. A program's ThreadSanitizer does not see those that take a clock. */
static inline struct timespec to_time_of_day(uint64_t deadline)
{
    uint64_t day = read_clock(CLOCK_REALTIME);
    return to_timespec(day + deadline - now());
}

static inline bool lock_by(pthread_mutex_t *lock, uint64_t deadline)
{
    struct timespec time = to_time_of_day(deadline);
    return pthread_mutex_timedlock(lock, &time) == 0;
}

/* What a successful call stored through its argument `position`. */
static inline uint64_t record_output(const struct record *record, int position)
{
    const uint64_t *output = (const uint64_t *)record->args[position];
    return record->result == CUDA_SUCCESS && output ? *output : 0;
}

#endif
