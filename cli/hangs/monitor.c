#include "cli/hangs/monitor.h"

#include "analyzer/model/process_exits.h"
#include "cli/hangs/hang_kill.h"
#include "cli/hangs/live_report.h"
#include "cli/hangs/process_watch.h"
#include "cli/live/fatal_watch.h"
#include "common/arena.h"
#include "common/procfs.h"
#include "format/trace_layout.h"

#include <signal.h>
#include <sys/stat.h>
#include <sys/wait.h>

#define LONGEST_PERIOD (SECOND / 4)
#define SHORTEST_PERIOD (SECOND / 50)
/* How soon a fault is noticed. */
#define GLANCE_PERIOD (SECOND / 16)
/* A command that the signal ends gets only the final report. */
#define SIGNAL_GRACE (SECOND / 2)
/* A folder's time is coarse, and a page gets its header after its name. */
#define FOLDER_SETTLING_SECONDS 2

struct hang_monitor {
    const struct workspace *workspace;
    pid_t command;
    uint64_t period, looked, report_after;
    time_t listed, changed; /* when the folder of pages last was */
    GHashTable *known;      /* the names of pages */
    GPtrArray *processes;   /* struct process_watch: the living, and any that ended stalled */
    struct live_report live_report;
    uint64_t symbol_events; /* the stuck processes' state events when symbols were last stored */
    struct hang_kill *kill;
    struct fatal_watch *fatal;
};

static void release_watched(void *watched)
{
    process_watch_destroy(watched);
}

struct hang_monitor *hang_monitor_create(const struct workspace *workspace, pid_t command)
{
    double timeout = workspace->options->hang_timeout;
    struct hang_monitor *watch = g_new(struct hang_monitor, 1);
    *watch = (struct hang_monitor){
        .workspace = workspace,
        .command = command,
        .fatal = fatal_watch_create(workspace),
        .period = timeout > 0 && timeout < 1
                      ? MAX((uint64_t)(timeout * (double)LONGEST_PERIOD), SHORTEST_PERIOD)
                      : LONGEST_PERIOD,
        .looked = clock_now(),
        .known = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
        .processes = g_ptr_array_new_with_free_func(release_watched)};
    return watch;
}

void hang_monitor_destroy(struct hang_monitor *watch)
{
    fatal_watch_destroy(watch->fatal);
    g_hash_table_unref(watch->known);
    g_ptr_array_unref(watch->processes);
    g_free(watch);
}

static void find_new_pages(struct hang_monitor *watch)
{
    const char *pages = watch->workspace->pages;
    struct stat status;
    if (stat(pages, &status) != 0 || (status.st_mtime == watch->changed &&
                                      watch->changed + FOLDER_SETTLING_SECONDS < watch->listed))
        return;
    watch->changed = status.st_mtime;
    watch->listed = time(NULL);
    g_autoptr(GDir) folder = g_dir_open(pages, 0, NULL);
    for (const char *name; folder && (name = g_dir_read_name(folder));) {
        if (!g_str_has_suffix(name, PAGE_SUFFIX) || g_hash_table_contains(watch->known, name))
            continue;
        g_autofree char *path = g_build_filename(pages, name, NULL);
        struct process_watch *watched = process_watch_create(watch->workspace, path);
        if (watched) {
            g_hash_table_add(watch->known, g_strdup(name));
            g_ptr_array_add(watch->processes, watched);
        }
    }
}

/* Returns when any process last got something done. */
static uint64_t begin_round(struct hang_monitor *watch, uint64_t now)
{
    uint64_t active = 0;
    FOR_EACH (struct process_watch, watched, watch->processes) {
        /* If we missed a look, we were stopped or frozen, and so was the command. */
        if (watched->alive && now > watch->looked + 2 * watch->period)
            stall_timer_skip_to(watched->timer, now - watch->period);
        active = MAX(active, watched->timer->active);
    }
    watch->looked = now;
    find_new_pages(watch);
    return active;
}

static void look(struct hang_monitor *watch, uint64_t now)
{
    uint64_t active = begin_round(watch, now);
    for (guint i = watch->processes->len; i-- > 0;) {
        struct process_watch *watched = watch->processes->pdata[i];
        if (!watched->alive)
            continue;
        process_watch_look(watched, now, active);
        fatal_watch_note(watch->fatal, &watched->header, watched->alive, now);
        if (watched->alive)
            continue;
        process_watch_finish(watched, false);
        /* How the command ends may yet tell why this process did. */
        const struct stall_header *last = watched->open ? &watched->open->header : NULL;
        if ((last && (last->stuck || last->trigger != TRIGGER_END)) ||
            watched->timer->length < SECOND)
            g_ptr_array_remove_index(watch->processes, i);
    }
}

/* Returns whether there is any process to look at. */
static bool glance(struct hang_monitor *watch, uint64_t now)
{
    bool any = false;
    FOR_EACH (struct process_watch, watched, watch->processes) {
        if (!watched->alive)
            continue;
        process_watch_glance(watched);
        fatal_watch_note(watch->fatal, &watched->header, true, now);
        any = true;
    }
    return any;
}

static bool any_timed_out(const struct hang_monitor *watch)
{
    FOR_EACH (const struct process_watch, watched, watch->processes)
        if (process_watch_timed_out(watched))
            return true;
    return false;
}

static bool any_timed_out_unstored(const struct hang_monitor *watch)
{
    FOR_EACH (const struct process_watch, watched, watch->processes)
        if (watched->store_failed && process_watch_timed_out(watched))
            return true;
    return false;
}

static bool any_unreported(const struct hang_monitor *watch)
{
    FOR_EACH (const struct process_watch, watched, watch->processes)
        if (watched->unreported && watched->alive)
            return true;
    return false;
}

static void start_live_report(struct hang_monitor *watch)
{
    g_autoptr(GArray) keys = g_array_new(FALSE, FALSE, sizeof(uint64_t));
    uint64_t symbol_events = 0;
    FOR_EACH (struct process_watch, watched, watch->processes) {
        if (watched->unreported && watched->alive)
            g_array_append_val(keys, watched->key);
        watched->unreported = false;
        symbol_events += watched->live_time && watched->live_stuck ? watched->state_events : 0;
    }
    bool timed_out = keys->len && any_timed_out(watch);
    bool kills = timed_out && watch->workspace->options->hang_kill;
    bool symbols = !kills && symbol_events && symbol_events != watch->symbol_events;
    if (symbols)
        watch->symbol_events = symbol_events;
    if (keys->len || symbols)
        live_report_start(&watch->live_report, watch->workspace, keys, timed_out, symbols);
}

static void act(struct hang_monitor *watch, uint64_t now)
{
    if ((live_report_asks_to_kill(&watch->live_report) && any_timed_out(watch)) ||
        (watch->workspace->options->hang_kill && any_timed_out_unstored(watch)))
        watch->kill = hang_kill_create(watch->workspace, watch->command, watch->processes);
    if (watch->kill || now < watch->report_after)
        return;
    /* Storing symbols can take a while, and can be done again. */
    if (watch->live_report.pid && !watch->live_report.should_print && any_unreported(watch)) {
        live_report_cancel(&watch->live_report);
        watch->symbol_events = 0;
    }
    if (!watch->live_report.pid)
        start_live_report(watch);
}

struct timespec hang_monitor_step(struct hang_monitor *watch)
{
    uint64_t now = clock_now(), pause = SHORTEST_PERIOD;
    if (!watch->kill) {
        if (now >= watch->looked + watch->period)
            look(watch, now);
        bool any_alive = glance(watch, now);
        fatal_watch_step(watch->fatal, now);
        act(watch, now);
        pause = MIN(watch->looked + watch->period - now, any_alive ? GLANCE_PERIOD : UINT64_MAX);
    }
    if (watch->kill)
        hang_kill_step(watch->kill);
    return (struct timespec){(time_t)(pause / SECOND), (long)(pause % SECOND)};
}

void hang_monitor_interrupt(struct hang_monitor *watch, int signal)
{
    if (watch->kill)
        return;
    uint64_t now = clock_now(), active = begin_round(watch, now);
    FOR_EACH (struct process_watch, watched, watch->processes)
        if (watched->alive)
            process_watch_interrupt(watched, signal, now, active);
    if (now >= watch->report_after)
        watch->report_after = now + SIGNAL_GRACE;
}

/* Directly, or as a shell or timeout(1) tells of it. */
static bool was_asked_to_end(int status)
{
    int signal = WIFSIGNALED(status) ? WTERMSIG(status) : WEXITSTATUS(status) - SIGNALLED;
    return signal == SIGINT || signal == SIGTERM || signal == TIMED_OUT - SIGNALLED;
}

void hang_monitor_finish(struct hang_monitor *watch, int status)
{
    live_report_cancel(&watch->live_report);
    if (watch->kill)
        hang_kill_finish(watch->kill);
    FOR_EACH (struct process_watch, watched, watch->processes)
        process_watch_finish(watched, was_asked_to_end(status));
}
