/*
 * From LTTng 2.15 on, the consumer's watchdog finishes the packet of a process that has died. It
 * takes a closed socket for a death, and our processes close theirs at the start: it would cut in
 * on one that lives, and miss one that dies. So it is told here which packets to finish.
 */
#include "cli/lttng/shim/shim.h"
#include "cli/lttng/shim/stall.h"

#include <dlfcn.h>
#include <stddef.h>

/* As in <lttng/ust-ctl.h> and <lttng/ust-abi.h>, which may be older ones in this build. */
struct stream;
struct iterator;
enum { DELIVERED_CONSUMED = 1, UNCONSUMED = 2 };
enum { NO_OWNER = 0, CONSUMER = 1 };
#define OPTIONAL __attribute__((weak, visibility("default")))
OPTIONAL int lttng_ust_ctl_get_max_subbuf_size(struct stream *stream, unsigned long *size);
OPTIONAL int lttng_ust_ctl_subbuf_iter_create(struct stream *stream, int kind, struct iterator **);
OPTIONAL int lttng_ust_ctl_subbuf_iter_next(struct iterator *iterator);
OPTIONAL int lttng_ust_ctl_subbuf_iter_pos(struct iterator *iterator, unsigned long *position);
OPTIONAL int lttng_ust_ctl_subbuf_iter_cc_hot(struct iterator *iterator, unsigned long *count);
OPTIONAL int lttng_ust_ctl_subbuf_iter_destroy(struct iterator *iterator);
EXPORT int lttng_ust_ctl_subbuf_iter_owner(struct iterator *iterator, uint32_t *owner);
EXPORT int lttng_ust_ctl_fixup_stalled_stream(struct stream *stream, unsigned long consumed,
                                              unsigned long produced, uint32_t *owners,
                                              uint32_t count);

#define REAL(function) ((__typeof__(function) *)dlsym(RTLD_NEXT, #function))

enum {
    HELD_MAX = 64,
    FORGET_MS = 1000, /* the consumer has given the stream up */
};

/* The packets that somebody seems to be at work on, oldest first. */
struct held {
    unsigned count;
    struct packet {
        unsigned long position, committed;
        uint32_t owner;
    } packets[HELD_MAX];
};

/* The consumer holds one lock for all its calls of the watchdog. */
static struct stream_watch {
    struct stream *stream;
    uint64_t seen;
    uint32_t round;
    bool stalled;
    struct held held;
    struct stall stall;
} watches[RINGS_MAX];
static unsigned watch_count;

bool watchdog_exists(void)
{
    return lttng_ust_ctl_subbuf_iter_create;
}

static void add_held(struct held *held, struct stream *stream, int kind, unsigned long blocking)
{
    __typeof__(lttng_ust_ctl_subbuf_iter_owner) *get_owner = REAL(lttng_ust_ctl_subbuf_iter_owner);
    struct iterator *iterator;
    if (lttng_ust_ctl_subbuf_iter_create(stream, kind, &iterator) != 0)
        return;
    while (held->count < HELD_MAX && lttng_ust_ctl_subbuf_iter_next(iterator) > 0) {
        struct packet packet;
        if (lttng_ust_ctl_subbuf_iter_pos(iterator, &packet.position) == 0 &&
            lttng_ust_ctl_subbuf_iter_cc_hot(iterator, &packet.committed) == 0 &&
            get_owner(iterator, &packet.owner) == 0 &&
            (packet.owner != NO_OWNER || packet.position == blocking))
            held->packets[held->count++] = packet;
    }
    lttng_ust_ctl_subbuf_iter_destroy(iterator);
}

/* A writer can also die just before it takes a packet, or just after it has handed one over. */
static void find_held(struct held *held, struct stream *stream, unsigned long consumed,
                      unsigned long produced)
{
    enum { NOWHERE = 1 };
    unsigned long size;
    bool is_closed =
        lttng_ust_ctl_get_max_subbuf_size(stream, &size) == 0 && produced - consumed >= size;
    held->count = 0;
    add_held(held, stream, DELIVERED_CONSUMED, NOWHERE);
    add_held(held, stream, UNCONSUMED, is_closed ? consumed : NOWHERE);
}

static void keep_unchanged(struct held *before, const struct held *now)
{
    unsigned kept = 0;
    for (unsigned i = 0; i < before->count; i++)
        for (unsigned j = 0; j < now->count; j++) {
            struct packet old = before->packets[i], new = now->packets[j];
            if (old.position == new.position &&
                old.committed == new.committed &&old.owner == new.owner) {
                before->packets[kept++] = old;
                break;
            }
        }
    before->count = kept;
}

/*
 * One by one, since a forked child has its parent's number as an owner. The newest goes first,
 * because a packet ends at the time when the next begins.
 */
static void finish_held(struct stream_watch *watch)
{
    while (watch->held.count) {
        struct packet packet = watch->held.packets[--watch->held.count];
        REAL(lttng_ust_ctl_fixup_stalled_stream)
        (watch->stream, packet.position, packet.position + 1, &packet.owner,
         packet.owner > CONSUMER);
    }
}

/* Its threads are not among the writers that a stall waits for. */
static bool consumer_is_among(const struct held *held)
{
    for (unsigned i = 0; i < held->count; i++)
        if (held->packets[i].owner <= CONSUMER)
            return true;
    return false;
}

/* Returns whether the stream is stalled, or has only just been freed. */
static bool look_at(struct stream_watch *watch, unsigned long consumed, unsigned long produced)
{
    bool is_final = watch->held.count && stall_is_final(&watch->stall);
    struct held now;
    find_held(&now, watch->stream, consumed, produced);
    keep_unchanged(&watch->held, &now);
    if (!watch->held.count) {
        watch->held = now;
        if (now.count)
            stall_begin(&watch->stall);
    } else if (is_final && (!consumer_is_among(&watch->held) || stall_is_overdue(&watch->stall))) {
        finish_held(watch);
    }
    return now.count;
}

static void end_round_if_whole(void)
{
    bool stalled = false;
    uint64_t time = now_ms();
    for (unsigned i = 0; i < watch_count; i++) {
        if (time - watches[i].seen >= FORGET_MS)
            continue;
        if (watches[i].round != session_state->rounds)
            return;
        stalled |= watches[i].stalled;
    }
    stall_end_round(stalled);
}

int lttng_ust_ctl_fixup_stalled_stream(struct stream *stream, unsigned long consumed,
                                       unsigned long produced, uint32_t *owners, uint32_t count)
{
    (void)owners, (void)count;
    struct stream_watch *watch = watches;
    while (watch < watches + watch_count && watch->stream != stream)
        watch++;
    if (!session_state || watch == watches + RINGS_MAX)
        return 0;
    if (watch == watches + watch_count)
        watches[watch_count++].stream = stream;
    watch->stalled = stall_is_possible() && look_at(watch, consumed, produced);
    watch->seen = now_ms();
    watch->round = session_state->rounds;
    end_round_if_whole();
    return 0;
}

/* The consumer would log a warning at each look, for as long as a debugger holds a writer. */
int lttng_ust_ctl_subbuf_iter_owner(struct iterator *iterator, uint32_t *owner)
{
    (void)iterator;
    *owner = NO_OWNER;
    return 0;
}
