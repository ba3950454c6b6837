/*
 * Between the preloaded object, which needs only libc, and the recorder, which it loads when the
 * process first does something with CUDA.
 */
#ifndef CUTRACE_PRELOAD_RECORDER_INTERFACE_H
#define CUTRACE_PRELOAD_RECORDER_INTERFACE_H

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>

#include "format/api.h"

#define EXPORTED __attribute__((visibility("default")))

/* Entry points are those of the API table, followed by any that the driver has beyond it. */
#define UNKNOWN_ENTRIES 256
#define ENTRY_COUNT (API_COUNT + UNKNOWN_ENTRIES)
#define UNKNOWN_ARGS 16
#define DESTROYED_BUCKET_BITS 15

enum mode { MODE_LIGHT, MODE_STANDARD, MODE_DEEP };
enum cupti_setting { CUPTI_SETTING_OFF, CUPTI_SETTING_AUTO, CUPTI_SETTING_ON };

/* Read at start-up, since a program may clear its environment. */
struct settings {
    enum mode mode;
    bool marks, counters;
    enum cupti_setting cupti;
    bool all_calls, kernel_times;
    char pages[PATH_MAX]; /* empty outside a run */
};

/* What the wrappers keep for each thread. */
struct thread_link {
    uint64_t *counts; /* of successful getters, by entry point */
    struct thread *thread;
    /* The recorded call that has not returned. It may have been left by a jump: only compare it. */
    const struct call *call;
    const void *caller;
    uintptr_t stack_start, stack_end; /* of the thread's own stack, or 0 */
    uint32_t *new_node;               /* wants the id of the next stack; see libraries/autograd.c */
    uint32_t forward_stack;           /* that of the autograd node which is running, or 0 */
    int cancel_state;                 /* the program's, while busy */
    bool busy;      /* in the recorder or in `call`: nested calls are only forwarded */
    bool in_driver; /* `call` has been forwarded */
    bool stack_measured;
};

/* A call in progress. The recorder may change `args` before it is forwarded. */
struct call {
    struct thread_link *link; /* NULL if the call is not being recorded */
    uint64_t *args;
    void *caller;
    unsigned entry;
    bool repeats; /* a launch that began the shorter way */
};

struct fault_record;

struct preload {
    bool missed_calls; /* a gap has been reported */
    bool stopped;      /* calls are only forwarded, for good */
    bool hears_faults; /* the driver talks to the kernel in a way that we can overhear */
    struct settings settings;
    void *real[ENTRY_COUNT]; /* the driver's own functions, or NULL */
    struct api unknown[UNKNOWN_ENTRIES];
    uint64_t early_counts[ENTRY_COUNT]; /* from threads that the recorder has no record of */
    char driver_path[PATH_MAX];
    uint8_t *destroyed_handles; /* how many are in each destroyed_bucket(); kept by the recorder */
    struct thread_link *(*link)(void);
    bool (*unhooked)(void); /* whether some code can reach a driver unseen */
    void (*report_gap)(const char *what, const char *detail);
    void (*stop)(void);
    void (*take_fault_record)(struct fault_record *record);
    /* Runs the function on a spare stack if little of the thread's own is left. */
    void (*with_stack)(void (*function)(void *data), void *data);
    void (*watch_exit)(void); /* on the main thread, has `exit_begins` called */
};

struct recorder {
    void (*begin)(struct call *call);
    void (*end)(struct call *call, int result);
    /*
     * A shorter way for most launches, on the program's stack. If the first gives false, it has
     * done nothing. If the second does, or the launch has failed, `end` must follow.
     */
    bool (*repeated_launch_begin)(struct call *call, struct thread *thread);
    bool (*repeated_launch_end)(struct thread *thread);
    /* For a call on a busy thread. Puts things right if the thread has left its earlier call. */
    void (*check_nesting)(struct call *call);
    void (*exit_begins)(void);
    void (*before_immediate_exit)(void);
    void (*before_exec)(void);
    void (*before_driver_aborts)(void);
    /* Inside the driver. Unless `certain`, all we know is that it asked the kernel for faults. */
    void (*fault_heard)(bool certain);
};

/* The recorder's one export. Any thread may call it, more than once. NULL if it cannot record. */
#define RECORDER_OPEN "cutrace_recorder_open"
EXPORTED const struct recorder *cutrace_recorder_open(const struct preload *preload);

static inline unsigned destroyed_bucket(uint64_t handle)
{
    return (unsigned)(handle * 0x9e3779b97f4a7c15ULL >> (64 - DESTROYED_BUCKET_BITS));
}

/* False for nearly every live stream, event or context, and it takes no lock. */
static inline bool may_be_destroyed(const struct preload *preload, uint64_t handle)
{
    return __atomic_load_n(&preload->destroyed_handles[destroyed_bucket(handle)], __ATOMIC_RELAXED);
}

static inline const struct api *entry_api(const struct preload *preload, unsigned entry)
{
    return entry < API_COUNT ? &api_table[entry] : &preload->unknown[entry - API_COUNT];
}

#endif
