/*
 * In a consumer of LTTng 2.13 or 2.14, which has no watchdog: finds the buffers that a killed
 * process has blocked, and has them repaired.
 */
#include "cli/lttng/shim/ring_repair.h"
#include "cli/lttng/shim/shim.h"
#include "cli/lttng/shim/stall.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <signal.h>
#include <stddef.h>

static struct ring_watch {
    struct ring *ring;
    uint64_t position;
    int file;
    bool stalled;
    struct stall stall;
} watches[RINGS_MAX];
static unsigned watch_count;
static bool repairs_rings;

static bool is_loaded(const char *library)
{
    return dlopen(library, RTLD_LAZY | RTLD_NOLOAD);
}

/* ring_repair.c writes to buffers as the releases with these sonames and no watchdog lay them out.
 */
void blocked_ring_check_version(void)
{
    repairs_rings = !watchdog_exists() &&
                    (is_loaded("liblttng-ust-ctl.so.5") || is_loaded("liblttng-ust-ctl.so.6"));
    SESSION_SET(session_state->other_lttng, !repairs_rings && !watchdog_exists());
}

void blocked_ring_watch(int file)
{
    unsigned count = SESSION_GET(watch_count);
    if (!repairs_rings || file < 0 || count == RINGS_MAX)
        return;
    watches[count].file = fcntl(file, F_DUPFD_CLOEXEC, 0);
    SESSION_SET(watch_count, count + 1);
}

/* Returns whether the ring is stalled, or has only just been repaired. */
static bool look_at(struct ring_watch *watch)
{
    uint64_t position, still;
    if (!watch->ring)
        watch->ring = ring_map(watch->file);
    if (!watch->ring || !ring_is_stalled(watch->ring, &position))
        return watch->stalled = false;
    /* The packet is already full, so no later event can be in it. */
    if (!watch->stalled || watch->position != position) {
        watch->position = position;
        stall_begin(&watch->stall);
    } else if (stall_is_final(&watch->stall) && ring_is_stalled(watch->ring, &still) &&
               still == position) {
        ring_repair(watch->ring, stall_is_overdue(&watch->stall));
    }
    return watch->stalled = true;
}

static void look(void)
{
    bool stalled = false;
    if (stall_is_possible())
        for (unsigned i = 0, count = SESSION_GET(watch_count); i < count; i++)
            stalled |= look_at(&watches[i]);
    stall_end_round(stalled);
}

/*
 * The thread that serves the rings' timers waits here every few milliseconds. It also closes
 * packets, so on any other thread its unfinished work could be taken for a dead writer's.
 */
EXPORT int sigwaitinfo(const sigset_t *set, siginfo_t *info)
{
    if (repairs_rings && sigismember(set, SIGRTMIN) == 1)
        look();
    return sigtimedwait(set, info, NULL);
}
