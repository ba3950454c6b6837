#include "cli/hangs/process_watch.h"

#include "cli/hangs/counter_watch.h"
#include "cli/processes/process_tree.h"
#include "format/trace_layout.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

/* Past this many, a stall takes the place of an earlier one. */
enum { STALLS_MAX = 16 };

#define LIVE_INTERVAL (2 * SECOND)
/* Other ranks may be waiting for one that has made no call of NCCL's for this long. */
#define NCCL_QUIET (2 * SECOND)
#define QUIET_INTERVAL (10 * SECOND)
/* A stall is first seen a look or two after it began. */
#define SIGNAL_SLACK (SECOND / 2)
/* A program that works on for this long was not ended by the signal. */
#define SIGNAL_MEMORY (30 * SECOND)

/* The page is copied, not mapped: the program could cut the file short under us. */
static struct page page;

static int open_page(const char *path)
{
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file < 0 || page_read(file, &page))
        return file;
    close(file);
    return -1;
}

/* A process holds a lock on its page until it ends or replaces itself. */
static bool is_held(int file)
{
    return flock(file, LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK;
}

bool process_watch_is_alive(const struct process_watch *watched)
{
    int file = open(watched->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file < 0)
        return false;
    bool held = is_held(file);
    close(file);
    return held;
}

struct process_watch *process_watch_create(const struct workspace *workspace, const char *path)
{
    int file = open_page(path);
    if (file < 0)
        return NULL;
    close(file);
    struct process_watch *watched = g_new(struct process_watch, 1);
    *watched =
        (struct process_watch){.workspace = workspace,
                               .path = g_strdup(path),
                               .key = page.header.process,
                               .pid = (pid_t)page.header.pid,
                               .alive = true,
                               .counters = counter_watch_create((pid_t)page.header.pid, path),
                               .timer = stall_timer_create()};
    return watched;
}

static void close_stall(struct process_watch *watched)
{
    g_clear_pointer(&watched->open, stall_capture_destroy);
    g_clear_pointer(&watched->open_streams, g_array_unref);
    watched->unreported = false;
}

static char *live_path(const struct process_watch *watched)
{
    return g_strdup_printf("%s/" TRACE_LIVE "/%016" PRIx64 STALL_SUFFIX, watched->workspace->trace,
                           watched->key);
}

static void remove_live(struct process_watch *watched)
{
    if (!watched->live_time)
        return;
    g_autofree char *path = live_path(watched), *folder = g_path_get_dirname(path);
    unlink(path);
    rmdir(folder);
    watched->live_time = 0;
}

void process_watch_destroy(struct process_watch *watched)
{
    remove_live(watched);
    close_stall(watched);
    stall_timer_destroy(watched->timer);
    counter_watch_destroy(watched->counters);
    g_free(watched->path);
    g_free(watched);
}

/* A timeout stays an error even if the work finishes, so only another one may replace it. */
static unsigned file_number(const struct process_watch *watched)
{
    if (watched->stored < STALLS_MAX)
        return watched->stored;
    return STALLS_MAX + (watched->open->header.trigger == TRIGGER_TIMEOUT);
}

/* An empty file takes no room, and reads as a gap. */
static void store(struct process_watch *watched)
{
    g_autofree char *path =
        g_strdup_printf("%s/%016" PRIx64 "-%u" STALL_SUFFIX, watched->workspace->pages,
                        watched->key, file_number(watched));
    watched->store_failed = !stall_capture_write(watched->open, path);
    if (!watched->store_failed)
        return;
    if (watched->open->header.trigger == TRIGGER_TIMEOUT && !watched->open->header.killed &&
        !watched->open->header.resumed)
        fprintf(stderr, "cutrace: GPU work in process %d is stuck, and cannot be described: %s\n",
                watched->pid, g_strerror(errno));
    int file = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (file >= 0)
        close(file);
}

/* One stall has one file, which a later look at it replaces. */
static void capture_stall(struct process_watch *watched, int file, enum trigger trigger, bool stuck)
{
    bool killed = watched->open && watched->open->header.killed;
    if (!watched->open)
        watched->stored = MIN(watched->stored + 1, STALLS_MAX);
    bool unreported = watched->unreported;
    close_stall(watched);
    watched->unreported = unreported;
    watched->open = stall_capture_create(watched->timer, &page, file);
    watched->open->header.trigger = trigger;
    watched->open->header.signal = (uint32_t)watched->signal;
    watched->open->header.stuck = stuck;
    watched->open->header.killed = killed;
    watched->open_streams = g_array_copy(watched->timer->streams);
    watched->open_length = watched->timer->length;
    watched->open_on_host = watched->timer->on_host;
    store(watched);
}

static bool has_hang(const struct process_watch *watched)
{
    return watched->open && watched->open->header.stuck;
}

static bool stall_goes_on(const struct process_watch *watched)
{
    return watched->open && watched->timer->length &&
           watched->timer->length >= watched->open_length;
}

enum outcome { STILL_THERE, FINISHED, DISCARDED };

/* Streams with a mark on its way are the ones known to have been stuck, so they decide. */
static enum outcome outcome_of(const struct process_watch *watched)
{
    enum outcome marked = STILL_THERE, unmarked = STILL_THERE;
    bool any_marked = false;
    for (guint i = 0; i < watched->open_streams->len; i++) {
        const struct stream_watch *then =
            &g_array_index(watched->open_streams, struct stream_watch, i);
        const struct stream_watch *now =
            &g_array_index(watched->timer->streams, struct stream_watch, i);
        any_marked |= then->unlanded != 0;
        if (then->done >= then->queued || now->done == then->done)
            continue;
        /* The end of a context confirms its work, too, but no mark lands. */
        if (!then->unlanded)
            unmarked = FINISHED;
        else if (marked != FINISHED)
            marked = now->mark != then->mark || then->counted ? FINISHED : DISCARDED;
    }
    return any_marked ? marked : unmarked;
}

static void follow_stall(struct process_watch *watched)
{
    if (stall_goes_on(watched)) {
        watched->open_length = watched->timer->length;
        return;
    }
    enum outcome outcome = watched->open_on_host ? FINISHED : outcome_of(watched);
    if (outcome == STILL_THERE)
        return;
    watched->open->header.resumed = outcome == FINISHED ? MAX(watched->open_length, 1) : 0;
    store(watched);
    close_stall(watched);
}

static uint64_t timeout_of(const struct process_watch *watched)
{
    double seconds = MIN(watched->workspace->options->hang_timeout, UINT32_MAX);
    if (seconds <= 0)
        return UINT64_MAX;
    return stall_timer_limit(watched->timer, MAX((uint64_t)(seconds * (double)SECOND), 1));
}

bool process_watch_timed_out(const struct process_watch *watched)
{
    return watched->alive && stall_goes_on(watched) &&
           watched->open->header.trigger == TRIGGER_TIMEOUT;
}

static bool is_stuck(const struct process_watch *watched, uint64_t others_active)
{
    const struct stall_timer *timer = watched->timer;
    bool others_progress = others_active + SECOND / 2 > timer->looked;
    return timer->length >= MIN(stall_timer_patience(timer, others_progress), timeout_of(watched));
}

static void show_live(struct process_watch *watched, int file, bool stuck)
{
    uint64_t now = watched->timer->looked;
    uint64_t interval = stuck || watched->timer->length ? LIVE_INTERVAL : QUIET_INTERVAL;
    if ((watched->workspace->temporary && !watched->workspace->options->relay) ||
        (watched->live_time && now < watched->live_time + interval && stuck == watched->live_stuck))
        return;
    g_autofree char *path = live_path(watched), *folder = g_path_get_dirname(path);
    if (mkdir(folder, 0700) == 0)
        chmod(folder, 0700);
    struct stall_capture *capture = stall_capture_create(watched->timer, &page, file);
    capture->header.trigger = TRIGGER_LIVE;
    capture->header.stuck = watched->live_stuck = stuck;
    stall_capture_write(capture, path);
    stall_capture_destroy(capture);
    watched->live_time = now;
}

/* After a fault the marks stop, and in deep mode calls block until the driver has written a dump.
 */
static bool is_handling_fault(const struct process_watch *watched)
{
    const struct stall_timer *timer = watched->timer;
    if (!timer->length || timer->length >= DUMP_TIME_MAX)
        return false;
    if (page.header.faulted && page.header.faulted + SECOND + timer->length > timer->looked)
        return true;
    if (!watched->workspace->dumps)
        return false;
    g_autofree char *dump =
        g_strdup_printf("%s/%d" DUMP_SUFFIX, watched->workspace->dumps, watched->pid);
    return access(dump, F_OK) == 0;
}

static void judge(struct process_watch *watched, int file, uint64_t others_active)
{
    const struct stall_timer *timer = watched->timer;
    bool stuck = is_stuck(watched, others_active);
    if (!watched->open && timer->looked > watched->signal_time + SIGNAL_MEMORY + timer->length)
        watched->signal = 0;
    bool since_signal =
        watched->signal && timer->looked < watched->signal_time + SIGNAL_SLACK + timer->length;
    if (timer->length >= timeout_of(watched) &&
        !(watched->open && watched->open->header.trigger == TRIGGER_TIMEOUT)) {
        capture_stall(watched, file, TRIGGER_TIMEOUT, true);
        watched->unreported = true;
    } else if (stuck && since_signal && !has_hang(watched)) {
        capture_stall(watched, file, TRIGGER_SIGNAL, true);
        watched->unreported = true;
    }
    if (stuck ||
        (page.header.nccl.directory && page.header.nccl.changed + NCCL_QUIET < timer->looked))
        show_live(watched, file, stuck);
    else
        remove_live(watched);
}

static void take_look(struct process_watch *watched, int file, uint64_t now)
{
    if (is_held(file))
        counter_watch_read(watched->counters, file, &page);
    else
        counter_watch_store(watched->counters, &page);
    counter_watch_apply(watched->counters, &page);
    watched->state_events = page.header.state_events;
    stall_timer_look(watched->timer, &page, now);
    if (watched->open)
        follow_stall(watched);
}

void process_watch_look(struct process_watch *watched, uint64_t now, uint64_t others_active)
{
    errno = 0;
    int file = open_page(watched->path);
    /* Our own want of descriptors or memory says nothing about the process. */
    if (file < 0 && (errno == EMFILE || errno == ENFILE || errno == ENOMEM))
        return;
    watched->alive = file >= 0 && is_held(file);
    /* It may have exited since the page was read. */
    if (file >= 0 && (watched->alive || page_read(file, &page)))
        watched->header = page.header;
    if (watched->alive && watched->timer->length && process_is_stopped(watched->pid)) {
        stall_timer_skip_to(watched->timer, now);
    } else if (watched->alive) {
        take_look(watched, file, now);
        if (!is_handling_fault(watched))
            judge(watched, file, others_active);
    }
    if (file >= 0)
        close(file);
}

void process_watch_glance(struct process_watch *watched)
{
    struct page_header header;
    int file = open(watched->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file < 0)
        return;
    if (pread(file, &header, sizeof header, 0) == sizeof header && header.process == watched->key)
        watched->header = header;
    close(file);
}

/* A signal to the group may have ended the process already. Its page still says how it was. */
void process_watch_interrupt(struct process_watch *watched, int signal, uint64_t now,
                             uint64_t others_active)
{
    int file = open_page(watched->path);
    if (file < 0)
        return;
    watched->signal = signal;
    watched->signal_time = now;
    take_look(watched, file, now);
    if (has_hang(watched) && stall_goes_on(watched))
        capture_stall(watched, file, watched->open->header.trigger, true);
    else if (!has_hang(watched) && (watched->timer->pending || watched->timer->on_host))
        capture_stall(watched, file, TRIGGER_SIGNAL, is_stuck(watched, others_active));
    watched->unreported = has_hang(watched);
    close(file);
}

/* A process can be ended for many reasons, so it takes a waiter and more time to blame a hang. */
static bool ended_stuck(const struct stall_timer *timer, bool asked)
{
    return timer->awaited && timer->length >= stall_timer_patience(timer, !asked);
}

void process_watch_finish(struct process_watch *watched, bool asked)
{
    int file = open_page(watched->path);
    if (file < 0)
        return;
    /* The process ended at some time after the last look, so no more time is counted. */
    take_look(watched, file, watched->timer->looked + 1);
    if (has_hang(watched) && stall_goes_on(watched))
        capture_stall(watched, file, watched->open->header.trigger, true);
    else if (!has_hang(watched) && ended_stuck(watched->timer, asked))
        capture_stall(watched, file, watched->signal ? TRIGGER_SIGNAL : TRIGGER_END, true);
    else if (!has_hang(watched) && watched->signal &&
             (watched->timer->pending || watched->timer->on_host))
        capture_stall(watched, file, TRIGGER_SIGNAL, false);
    else if (!has_hang(watched) && (!page.header.exited || page.header.nccl.directory) &&
             watched->timer->length >= SECOND)
        capture_stall(watched, file, TRIGGER_END, false);
    close(file);
}

void process_watch_note_kill(struct process_watch *watched)
{
    watched->open->header.killed = true;
    store(watched);
}
