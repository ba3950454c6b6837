/*
 * Carries process events to the launcher. Each program maps a ring as it starts, and from then on
 * an event takes no system call, descriptor or path: it gets through after a change of user or
 * root, and under a seccomp filter.
 *
 * A writer reserves room, fills it, and last stamps it with its own position. It holds no lock, so
 * one that is killed halfway leaves only a hole, and the reader finds the next stamp.
 */
#ifndef CUTRACE_FORMAT_EVENT_RING_H
#define CUTRACE_FORMAT_EVENT_RING_H

#include "format/process_event.h"

/* In the pages folder. The launcher holds an flock on it while it reads. */
#define EVENT_RING_FILE "events.ring"
/* The id of a second ring, in System V shared memory, for programs that cannot open that file. */
#define ENV_FALLBACK_RING "CUTRACE_GAPS"

enum { EVENT_RING_WORDS = 64 * 1024, EVENT_RING_PATH_MAX = 256 };

struct event_ring {
    char pages[EVENT_RING_PATH_MAX]; /* the run's folder: an id is reused once its run has ended */
    uint32_t user;                   /* the launcher's */
    uint32_t unread;                 /* a writer has waited for room in vain, so others need not */
    uint64_t lost;                   /* events */
    uint64_t head, tail;             /* positions, in words; they only grow */
    uint64_t words[EVENT_RING_WORDS];
};

/* False if there is no room. Safe in a signal handler. */
bool event_ring_write(struct event_ring *ring, struct process_event *event);

/* The texts last only as long as the call. */
typedef void process_event_handler(const struct process_event *event, void *data);

/* Hands over each event that is whole and new, and frees its room. For one reader at a time. */
void event_ring_read(struct event_ring *ring, process_event_handler *handle, void *data);

#endif
