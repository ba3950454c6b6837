/* In the consumer: finds the buffers that a killed process has blocked, and has them repaired. */
#include "cli/lttng/shim/ring_repair.h"
#include "cli/lttng/shim/shim.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <signal.h>
#include <stddef.h>
#include <time.h>

/* ring_repair.c writes to buffers as LTTng-UST 2.13 lays them out. Only 2.13 has this soname. */
#define KNOWN_LIBRARY "liblttng-ust-ctl.so.5"

enum {
    RINGS_MAX = 128,
    SETTLE_MS = 5,
    /* At the end another thread closes packets too, and a stopped writer is not waited for. */
    FINAL_SETTLE_MS = 50,
    PATIENCE_MS = 500,
};

static struct ring_watch {
    struct ring *ring;
    uint64_t position, since;
    int file;
    bool stalled;
    /* The writers that were in an event when the stall was seen, and which one. */
    bool was_writing[SESSION_WRITERS];
    uint32_t written[SESSION_WRITERS];
} watches[RINGS_MAX];
static unsigned watch_count;

void blocked_ring_check_version(void)
{
    SESSION_SET(session_state->other_lttng, !dlopen(KNOWN_LIBRARY, RTLD_LAZY | RTLD_NOLOAD));
}

void blocked_ring_watch(int file)
{
    unsigned count = SESSION_GET(watch_count);
    if (!session_state || session_state->other_lttng || file < 0 || count == RINGS_MAX)
        return;
    watches[count].file = fcntl(file, F_DUPFD_CLOEXEC, 0);
    SESSION_SET(watch_count, count + 1);
}

static uint64_t now_ms(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (uint64_t)time.tv_sec * 1000 + (uint64_t)time.tv_nsec / 1000000;
}

static void note_writers(struct ring_watch *watch)
{
    for (uint32_t i = 0, count = session_state_writer_count(session_state); i < count; i++) {
        watch->written[i] = SESSION_GET(session_state->writers[i].written);
        watch->was_writing[i] = SESSION_GET(session_state->writers[i].writing);
    }
}

/* The packet was already full, so no later event can be in it. */
static bool writers_have_left(const struct ring_watch *watch)
{
    for (uint32_t i = 0, count = session_state_writer_count(session_state); i < count; i++) {
        const struct session_state_writer *writer = &session_state->writers[i];
        if (watch->was_writing[i] && SESSION_GET(writer->written) == watch->written[i] &&
            session_state_writer_lives(writer))
            return false;
    }
    return !SESSION_GET(session_state->unlisted_writing);
}

/* Returns whether the ring is stalled, or has only just been repaired. */
static bool look_at(struct ring_watch *watch, bool stopping)
{
    uint64_t position;
    if (!watch->ring)
        watch->ring = ring_map(watch->file);
    if (!watch->ring || !ring_is_stalled(watch->ring, &position))
        return watch->stalled = false;
    if (!watch->stalled || watch->position != position) {
        watch->position = position;
        watch->since = now_ms();
        note_writers(watch);
        return watch->stalled = true;
    }
    uint64_t age = now_ms() - watch->since;
    bool overdue = age >= PATIENCE_MS;
    if ((age >= (stopping ? FINAL_SETTLE_MS : SETTLE_MS) && writers_have_left(watch)) ||
        (stopping && overdue)) {
        uint64_t still;
        if (ring_is_stalled(watch->ring, &still) && still == position)
            ring_repair(watch->ring, overdue);
    }
    return true;
}

static void look(void)
{
    bool stopping = SESSION_GET(session_state->stopping), stalled = false;
    if (stopping || session_state_shows_torn_event(session_state))
        for (unsigned i = 0, count = SESSION_GET(watch_count); i < count; i++)
            stalled |= look_at(&watches[i], stopping);
    SESSION_SET(session_state->stalled, stalled);
    SESSION_SET(session_state->rounds, session_state->rounds + 1);
}

/*
 * The thread that serves the rings' timers waits here every few milliseconds. It also closes
 * packets, so on any other thread its unfinished work could be taken for a dead writer's.
 */
EXPORT int sigwaitinfo(const sigset_t *set, siginfo_t *info)
{
    if (session_state && sigismember(set, SIGRTMIN) == 1)
        look();
    return sigtimedwait(set, info, NULL);
}
