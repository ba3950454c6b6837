/*
 * A thread reads the events of the job's processes while the command runs. It is no subreaper and
 * no tracer, since a program could tell.
 */
#include "cli/processes/monitor.h"

#include "cli/processes/rings.h"
#include "cli/processes/survivors.h"
#include "cli/processes/untraced.h"
#include "common/error.h"
#include "common/procfs.h"
#include "format/trace_layout.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <sys/eventfd.h>

/* A writer wakes nobody, as that would take a system call. So the rings are polled, and the more
 * often the more recently they had something. */
#define READ_INTERVAL_MIN (2 * MILLISECOND)
#define READ_INTERVAL_MAX (20 * MILLISECOND)
#define LOOK_INTERVAL (250 * MILLISECOND)
#define SURVIVOR_INTERVAL (20 * MILLISECOND)

enum { IDLE_TIME_PER_INTERVAL = 32 };

static struct {
    struct rings rings;
    struct event_log *log; /* NULL until prepared */
    struct process_table *table;
    struct untraced *untraced;
    const char *pages;
    uint64_t command_ended, last_event;
    uint64_t logged_losses;            /* their sum */
    struct process_event latest_start; /* of kind 0 once it is logged */
    pthread_t thread;
    int stop, failure; /* an eventfd; and the errno that kept the thread from starting */
} monitor;

/* Held by whoever works on the monitor. A fork must not copy one of GLib's locks from the thread.
 */
static pthread_mutex_t working = PTHREAD_MUTEX_INITIALIZER;

static void begin_work(void)
{
    pthread_mutex_lock(&working);
}

static void end_work(void)
{
    pthread_mutex_unlock(&working);
}

static void handle_event(const struct process_event *event, void *unused)
{
    (void)unused;
    monitor.last_event = clock_now();
    if (event->kind == PROC_GAP)
        event_log_add(monitor.log, SHELF_GAPS, event);
    else if (event->kind == PROC_STARTED)
        monitor.latest_start = (struct process_event){.kind = PROC_STARTED, .time = event->time};
    process_table_handle_event(monitor.table, event);
    untraced_handle_event(monitor.untraced, event);
}

static void read_events(void)
{
    rings_read(&monitor.rings, handle_event, NULL);
}

static void log_totals(void)
{
    if (monitor.latest_start.kind)
        event_log_add(monitor.log, SHELF_LATEST_START, &monitor.latest_start);
    monitor.latest_start.kind = 0;
    uint64_t events = rings_lost(&monitor.rings);
    uint64_t deaths = event_log_dropped(monitor.log, SHELF_CUDA_DEATHS);
    uint64_t failures = event_log_dropped(monitor.log, SHELF_FAILED_EXITS) +
                        event_log_dropped(monitor.log, SHELF_NOT_STARTED) +
                        event_log_dropped(monitor.log, SHELF_OTHER_DEATHS);
    if (events + deaths + failures != monitor.logged_losses)
        event_log_add(monitor.log, SHELF_LOSSES,
                      &(struct process_event){.kind = PROC_LOST,
                                              .time = clock_now(),
                                              .lost = {events, deaths, failures}});
    monitor.logged_losses = events + deaths + failures;
}

/* Waits a little, at most until then, and does what has come up. True if asked to stop. */
static bool step(uint64_t until)
{
    struct pollfd sources[] = {{.fd = monitor.stop, .events = POLLIN},
                               {.fd = process_table_descriptor(monitor.table), .events = POLLIN}};
    uint64_t next_look = untraced_look(monitor.untraced, false), now = clock_now();
    uint64_t pause = CLAMP((now - monitor.last_event) / IDLE_TIME_PER_INTERVAL, READ_INTERVAL_MIN,
                           READ_INTERVAL_MAX);
    until = MIN(MIN(until, next_look), now + pause);
    event_log_flush(monitor.log);
    end_work();
    poll(sources, 2, until > now ? (int)((until - now) / MILLISECOND) + 1 : 0);
    begin_work();
    /* The events come first: they say how a process meant to end. */
    read_events();
    if (sources[1].revents)
        process_table_note_ends(monitor.table);
    return sources[0].revents;
}

static void *follow_job(void *unused)
{
    (void)unused;
    begin_work();
    for (uint64_t next_look = clock_now() + LOOK_INTERVAL; !step(next_look);) {
        if (clock_now() >= next_look) {
            process_table_poll(monitor.table, false);
            log_totals();
            next_look = clock_now() + LOOK_INTERVAL;
        }
    }
    end_work();
    return NULL;
}

void process_monitor_prepare(const struct workspace *workspace, char ***environment)
{
    monitor.pages = workspace->pages;
    monitor.last_event = clock_now();
    monitor.log = event_log_create(workspace->pages);
    monitor.table = process_table_create(monitor.log);
    monitor.stop = eventfd(0, EFD_CLOEXEC);
    if (!rings_init(&monitor.rings, workspace->pages, environment) || monitor.stop < 0)
        monitor.failure = errno;
    monitor.untraced = untraced_create(monitor.log, monitor.table, monitor.rings.path);
    pthread_atfork(begin_work, end_work, end_work);
    if (!monitor.failure)
        monitor.failure = pthread_create(&monitor.thread, NULL, follow_job, NULL);
}

/* After those that the processes have sent so far. */
static void handle_own_event(struct process_event event)
{
    if (!monitor.log)
        return;
    begin_work();
    read_events();
    event.time = event.time ? event.time : clock_now();
    if (event.kind == PROC_INTERRUPT || event.kind == PROC_STOPPING_JOB)
        event_log_add(monitor.log, SHELF_INTERRUPTS, &event);
    else
        handle_event(&event, NULL);
    end_work();
}

void process_monitor_note_command(pid_t pid, const char *program)
{
    g_autofree char *cwd = g_get_current_dir();
    const char *bind_now = g_getenv("LD_BIND_NOW");
    handle_own_event(
        (struct process_event){.kind = PROC_EXEC,
                               .pid = getpid(),
                               .exec = {.child = pid, .bind_now = bind_now && *bind_now},
                               .name = program,
                               .cwd = cwd,
                               .library_path = g_getenv("LD_LIBRARY_PATH"),
                               .preload = g_getenv("LD_PRELOAD"),
                               .search_path = g_getenv("PATH")});
}

static void note_signal(int signal, pid_t sender, uint64_t time)
{
    struct process_event event = {.kind = sender == getpid() ? PROC_STOPPING_JOB : PROC_INTERRUPT,
                                  .pid = sender,
                                  .time = time,
                                  .signal.number = signal};
    g_autofree char *name = procfs_name(sender);
    g_strlcpy(event.process_name, name, sizeof event.process_name);
    handle_own_event(event);
}

void process_monitor_note_signal(int signal, pid_t sender)
{
    note_signal(signal, sender, 0);
}

/* A scheduler signals each process of a job, and the command may have died before our turn came. */
static void note_late_signal(void)
{
    sigset_t set;
    siginfo_t info;
    sigemptyset(&set);
    sigaddset(&set, SIGTERM);
    if (sigtimedwait(&set, &info, &(struct timespec){0}) > 0)
        note_signal(SIGTERM, info.si_pid, monitor.command_ended);
}

void process_monitor_note_orphan(pid_t pid, int status)
{
    handle_own_event(
        (struct process_event){.kind = PROC_REAPED, .pid = getpid(), .reaped = {pid, status}});
}

static void log_survivors(const GArray *survivors)
{
    for (guint i = 0; i < survivors->len; i++) {
        const struct survivor *survivor = &g_array_index(survivors, struct survivor, i);
        if (survivor->cuda_likelihood == CUDA_UNLIKELY)
            continue;
        g_autofree char *name = procfs_name(survivor->pid);
        untraced_log(monitor.untraced,
                     &(struct process_event){
                         .kind = PROC_UNRECORDED,
                         .pid = survivor->pid,
                         .time = clock_now(),
                         .unrecorded = {.obstacle = OBSTACLE_OUTLIVED,
                                        .uses_cuda = survivor->cuda_likelihood == CUDA_CERTAIN},
                         .name = name});
    }
}

static void await_survivors(uint64_t ended)
{
    for (;;) {
        step(0);
        g_autoptr(GArray) survivors = survivors_find(monitor.pages, monitor.table);
        if (!survivors_worth_waiting(survivors, clock_now() - ended)) {
            log_survivors(survivors);
            return;
        }
        for (uint64_t next = clock_now() + SURVIVOR_INTERVAL; clock_now() < next;)
            step(next);
    }
}

static void stop_thread(void)
{
    if (monitor.stop < 0)
        return;
    if (!monitor.failure && eventfd_write(monitor.stop, 1) == 0)
        pthread_join(monitor.thread, NULL);
    close(monitor.stop);
    monitor.stop = -1;
}

void process_monitor_finish(pid_t command, int status)
{
    stop_thread();
    uint64_t ended = monitor.command_ended = clock_now();
    process_monitor_note_orphan(command, status);
    begin_work();
    event_log_add(
        monitor.log, SHELF_COMMAND_END,
        &(struct process_event){.kind = PROC_COMMAND_ENDED, .pid = command, .time = ended});
    await_survivors(ended);
    /* Twice, for the events of a process that ends between the first reading and the first look. */
    for (int last = 0; last <= 1; last++) {
        read_events();
        process_table_poll(monitor.table, last);
    }
    untraced_look(monitor.untraced, true);
    log_totals();
    event_log_flush(monitor.log);
    unlink(monitor.rings.path);
    end_work();
}

bool process_monitor_store(const struct workspace *workspace, char **error)
{
    note_late_signal();
    read_events();
    log_totals();
    g_autofree char *path = g_build_filename(workspace->trace, TRACE_PAGES, PROCESS_LOG_FILE, NULL);
    bool stored = event_log_write(monitor.log, path) || FAIL_ERRNO(error, "cannot write %s", path);
    untraced_destroy(monitor.untraced);
    process_table_destroy(monitor.table);
    g_clear_pointer(&monitor.log, event_log_destroy);
    rings_deinit(&monitor.rings);
    return stored && (!monitor.failure || FAIL(error, "cannot follow the command's processes: %s",
                                               g_strerror(monitor.failure)));
}
