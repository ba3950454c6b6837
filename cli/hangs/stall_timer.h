/*
 * Measures, from looks at a progress page, for how long a process's GPU work has stood still.
 *
 * Unconfirmed work proves nothing: it may have finished long ago with no mark behind it. Only a
 * counter, a mark that has not landed, or a thread that still waits, shows that work is unfinished.
 */
#ifndef CUTRACE_CLI_HANGS_STALL_TIMER_H
#define CUTRACE_CLI_HANGS_STALL_TIMER_H

#include <glib.h>

#include "format/page_reader.h"
#include "format/time_units.h"

/* The page's threads, the one that polls, and those in NCCL's calls together. */
enum { WAITER_POLLING = PAGE_THREADS, WAITER_NCCL, WAITERS };

struct stream_watch {
    uint32_t number, mark, span;
    bool counted;
    uint64_t done, queued;
    uint64_t moved;    /* when work was last seen to finish, or 0 */
    uint64_t unlanded; /* since when work is known to be unfinished, with no progress, or 0 */
    /* Unfinished ops were queued after `floor`, and those past `fence` after `fence_time`. */
    uint64_t floor, fence, fence_time;
};

struct waiter_watch {
    uint32_t thread, stream;
    uint64_t call;   /* tells one wait from the next; 0 without a wait */
    uint64_t began;  /* when the wait did */
    uint64_t since;  /* when work that it may wait for last finished, or `began` */
    uint64_t length; /* from `since` to the last sign of the wait */
    bool on_host;    /* the call is not one that waits for the GPU */
    bool compiles;   /* or may do so */
};

struct stall_timer {
    uint64_t length;   /* 0 if no work is known to be unfinished */
    bool on_host;      /* `length` is instead that of a call, during which nothing got done */
    bool compiles;     /* that call may be compiling */
    bool awaited;      /* a thread has waited all that time */
    bool pending;      /* some work is unconfirmed */
    uint64_t unmarked; /* the most ops that could have finished unseen meanwhile */
    uint64_t usual;    /* the longest earlier stall that ended */
    uint64_t active;   /* when the process was last seen to get anything done */
    uint64_t looked;
    GArray *streams; /* struct stream_watch, by slot */
    struct waiter_watch waiters[WAITERS];
};

struct stall_timer *stall_timer_create(void);
void stall_timer_destroy(struct stall_timer *timer);

void stall_timer_look(struct stall_timer *timer, const struct page *page, uint64_t now);
/* The time since the last look does not count, as when the process was stopped. */
void stall_timer_skip_to(struct stall_timer *timer, uint64_t time);

/* How long the stall must be for a hang when the user has set no limit. */
uint64_t stall_timer_patience(const struct stall_timer *timer, bool others_progress);

/* The user's limit, with an allowance for ops whose progress no mark would show. */
uint64_t stall_timer_limit(const struct stall_timer *timer, uint64_t timeout);

#endif
