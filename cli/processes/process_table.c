#include "cli/processes/process_table.h"

#include "cli/processes/oom_counters.h"
#include "common/arena.h"
#include "common/procfs.h"
#include "format/host/old_glibc.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/wait.h>

/* How long a parent has to report a child that has gone. */
#define REPORT_DELAY SECOND
/* Within this time, a second status for an id is the same death reported again. */
#define REPEAT_DELAY (10 * SECOND)

enum { RECENT_IDS = 4096, HANDLES_MAX = 256, BUNDLE_EVENTS_MAX = 4096, SIGNALS_SHARED_MAX = 16 };

struct followed {
    pid_t pid;
    char name[PROCESS_NAME_SIZE], parent_name[PROCESS_NAME_SIZE];
    struct process_end end;
    GPtrArray *events;
    const struct process_event *logged_end; /* among them, or NULL */
    uint64_t born;                          /* in clock ticks */
    uint64_t ended, gone;                   /* the last: when it was no longer even a zombie */
    int handle;                             /* a pidfd, or -1 */
    int exit_code, fault;                   /* as it reported them */
    unsigned cgroup, signals_shared;
    bool visible; /* it has this id in our /proc too */
    bool exiting, forked, orphan, has_loads;
    bool signal_expected; /* in a death test, or when its parent ends */
};

/* The last that was heard of any process with such an id. */
struct recent {
    pid_t pid;
    char name[PROCESS_NAME_SIZE];
    uint64_t started, ended;
};

struct process_table {
    struct event_log *log;
    GHashTable *followed; /* by id */
    int ends;             /* an epoll set of their handles */
    unsigned handles;
    uint64_t id_space;
    struct recent recent[RECENT_IDS];
    struct oom_counters *oom_counters;
};

static void followed_destroy(void *data)
{
    struct followed *process = data;
    if (process->handle >= 0)
        close(process->handle);
    if (process->events)
        g_ptr_array_unref(process->events);
    g_free(process);
}

struct process_table *process_table_create(struct event_log *log)
{
    struct process_table *table = g_new0(struct process_table, 1);
    table->log = log;
    table->followed = g_hash_table_new_full(NULL, NULL, NULL, followed_destroy);
    table->ends = epoll_create1(EPOLL_CLOEXEC);
    table->id_space = process_id_space();
    table->oom_counters = oom_counters_create(log);
    return table;
}

void process_table_destroy(struct process_table *table)
{
    g_hash_table_destroy(table->followed);
    if (table->ends >= 0)
        close(table->ends);
    oom_counters_destroy(table->oom_counters);
    g_free(table);
}

static struct followed *find(const struct process_table *table, pid_t pid)
{
    return g_hash_table_lookup(table->followed, GINT_TO_POINTER(pid));
}

/* A copy, so that a loop may retire them. */
static GPtrArray *list_followed(const struct process_table *table)
{
    GPtrArray *list = g_ptr_array_sized_new(g_hash_table_size(table->followed));
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, table->followed);
    for (void *process; g_hash_table_iter_next(&iterator, NULL, &process);)
        g_ptr_array_add(list, process);
    return list;
}

static struct recent recall(const struct process_table *table, pid_t pid)
{
    struct recent recent = table->recent[(unsigned)pid % RECENT_IDS];
    return recent.pid == pid ? recent : (struct recent){.pid = pid};
}

static void remember(struct process_table *table, struct recent recent)
{
    table->recent[(unsigned)recent.pid % RECENT_IDS] = recent;
}

/* Linux 6.15 and later keep the status for whoever holds a pidfd. */
static int ask_status(int handle)
{
    enum { WANT_EXIT = 1 << 3 };
    struct {
        uint64_t mask, cgroup;
        uint32_t ids[11];
        int32_t status;
    } info = {.mask = WANT_EXIT};
    bool known = ioctl(handle, _IOWR(0xff, 11, info), &info) == 0 && (info.mask & WANT_EXIT);
    return known ? info.status : NO_STATUS;
}

static void note_end(struct process_table *table, struct followed *process, uint64_t time)
{
    if (process->ended) {
        process->ended = MIN(process->ended, time);
        return;
    }
    process->ended = time;
    struct process_stat parent;
    process->end.parent_ended = !process->orphan && process->visible &&
                                (!process_stat_of(process->end.parent, &parent) || parent.ending);
    if (process->handle >= 0)
        epoll_ctl(table->ends, EPOLL_CTL_DEL, process->handle, NULL);
}

static bool exited_plainly(const struct followed *process)
{
    const struct process_end *end = &process->end;
    return !process->fault &&
           (end->status == NO_STATUS ? process->exiting || end->replaced || end->bypasses_libc
                                     : !WIFSIGNALED(end->status));
}

/* As soon as the status is known, since the state of the memory does not keep; and again last. */
static void log_end(struct process_table *table, struct followed *process)
{
    if (!process->end.sampled && !exited_plainly(process))
        oom_counters_describe(table->oom_counters, process->cgroup, &process->end);
    struct process_event event = {.kind = PROC_ENDED,
                                  .pid = process->pid,
                                  .time = process->ended,
                                  .ended = process->end,
                                  .name = process->parent_name};
    memcpy(event.process_name, process->name, PROCESS_NAME_SIZE);
    if (process->logged_end)
        g_ptr_array_remove(process->events, (void *)process->logged_end);
    bundle_add(table->log, process->events, &event);
    process->logged_end = process->events->pdata[process->events->len - 1];
}

static bool may_have_reached(const struct process_event *signal, const struct followed *process)
{
    pid_t target = signal->signal.target, group = process->end.group;
    return signal->kind != PROC_SIGNAL || target == process->pid || target == -process->pid ||
           target == -1 || (target <= 0 && (!group || !target || target == -group));
}

static void share_signal(struct followed *process, const struct process_event *signal)
{
    if (process->signals_shared++ < SIGNALS_SHARED_MAX)
        bundle_share(process->events, signal);
}

/* Holds on to the latest signals that bear on the end. True if it died of one of them. */
static bool share_signals(const struct process_table *table, enum shelf shelf,
                          struct followed *process)
{
    int status = process->end.status;
    bool fatal = false;
    process->signals_shared = 0;
    for (const GList *at = event_log_latest(table->log, shelf)->tail; at; at = at->prev) {
        const struct process_event *signal = ((GPtrArray *)at->data)->pdata[0];
        if (signal->time + REPORT_DELAY < process->end.born || !may_have_reached(signal, process))
            continue;
        share_signal(process, signal);
        fatal |= signal->pid != process->pid &&
                 (status == NO_STATUS || signal->signal.number == WTERMSIG(status));
    }
    return fatal;
}

static bool share_oom_kills(const struct process_table *table, struct followed *process)
{
    const GList *at = event_log_latest(table->log, SHELF_OOM_KILLS)->tail;
    int count = 0;
    for (; at && count < SIGNALS_SHARED_MAX; at = at->prev, count++) {
        const struct process_event *rise = ((GPtrArray *)at->data)->pdata[0];
        if (rise->time + OOM_KILL_DELAY_MAX < process->ended)
            break;
        bundle_share(process->events, rise);
    }
    return count;
}

/* This decides only what may crowd out what. SHELF_COUNT if nothing is worth keeping. */
static enum shelf choose_shelf(const struct process_table *table, struct followed *process)
{
    const struct process_end *end = &process->end;
    bool uses_cuda = end->began && !end->replaced, plain = exited_plainly(process);
    int code = end->status == NO_STATUS ? process->exit_code : WEXITSTATUS(end->status);
    if (!process->ended || (plain && (!code || !uses_cuda)))
        return process->has_loads ? SHELF_CLEAN_EXITS : SHELF_COUNT;
    bool signalled = share_signals(table, SHELF_SIGNALS, process);
    signalled |= share_signals(table, SHELF_INTERRUPTS, process);
    if (plain)
        return SHELF_FAILED_EXITS;
    if (share_oom_kills(table, process) && !signalled)
        return SHELF_CUDA_DEATHS;
    if (!end->began && !end->parent_uses_cuda)
        return SHELF_COUNT;
    if (signalled || process->signal_expected || end->status == SIGPIPE)
        return SHELF_SIGNALLED;
    return uses_cuda ? SHELF_CUDA_DEATHS : SHELF_OTHER_DEATHS;
}

static void retire(struct process_table *table, struct followed *process)
{
    if (process->ended)
        log_end(table, process);
    enum shelf shelf = choose_shelf(table, process);
    if (shelf != SHELF_COUNT)
        event_log_shelve(table->log, shelf, g_steal_pointer(&process->events));
    struct recent recent = recall(table, process->pid);
    recent.ended = process->ended;
    remember(table, recent);
    table->handles -= process->handle >= 0;
    g_hash_table_remove(table->followed, GINT_TO_POINTER(process->pid));
}

static void look_at(struct process_table *table, struct followed *process)
{
    struct process_end *end = &process->end;
    struct process_stat stat;
    bool there = process_stat_of(process->pid, &stat) && stat.born == process->born;
    if (there)
        end->group = stat.group;
    if (there && !stat.ended) {
        if (!stat.ending) {
            end->resident = stat.pages * (uint64_t)getpagesize();
            process->orphan = stat.parent != end->parent;
        }
        return;
    }
    note_end(table, process, clock_now());
    if (!there && !process->gone)
        process->gone = clock_now();
    if (end->status == NO_STATUS && there && stat.status)
        end->status = stat.status;
    if (end->status == NO_STATUS && process->handle >= 0)
        end->status = ask_status(process->handle);
    if (end->status != NO_STATUS && !process->logged_end && !exited_plainly(process))
        log_end(table, process);
}

static void open_handle(struct process_table *table, struct followed *process)
{
    if (table->handles >= HANDLES_MAX)
        return;
    process->handle = (int)syscall(SYS_pidfd_open, process->pid, 0);
    if (process->handle < 0)
        return;
    table->handles++;
    epoll_ctl(table->ends, EPOLL_CTL_ADD, process->handle,
              &(struct epoll_event){EPOLLIN, {.fd = process->pid}});
}

static struct followed *add_followed(struct process_table *table, pid_t pid, pid_t parent_pid,
                                     const char *name)
{
    const struct followed *parent = find(table, parent_pid);
    struct followed *process = g_new(struct followed, 1);
    *process = (struct followed){.pid = pid,
                                 .end = {.parent = parent_pid,
                                         .parent_uses_cuda = parent && !parent->end.replaced,
                                         .status = NO_STATUS},
                                 .events = bundle_create(),
                                 .handle = -1,
                                 .cgroup = parent ? parent->cgroup : 0};
    struct recent recent = recall(table, parent_pid);
    g_strlcpy(process->name, name, PROCESS_NAME_SIZE);
    g_strlcpy(process->parent_name, parent ? parent->name : recent.name, PROCESS_NAME_SIZE);
    g_hash_table_insert(table->followed, GINT_TO_POINTER(pid), process);
    return process;
}

static void follow(struct process_table *table, const struct process_event *event)
{
    if (find(table, event->pid))
        retire(table, find(table, event->pid));
    struct followed *process =
        add_followed(table, event->pid, event->uses_cuda.parent, event->process_name);
    struct process_end *end = &process->end;
    bundle_add(table->log, process->events, event);
    end->began = event->time;
    end->resident = event->uses_cuda.pages * (uint64_t)getpagesize();
    process->born = event->uses_cuda.born;
    end->born = process->born ? clock_of_birth(process->born) : 0;
    process->forked = event->uses_cuda.forked;
    process->signal_expected = event->uses_cuda.death_test || event->uses_cuda.has_pdeathsig;

    /* In a namespace of its own, its id is another process's or nobody's. */
    process->visible = process->born && event->uses_cuda.id_space == table->id_space;
    if (!process->visible)
        return;
    open_handle(table, process);
    struct process_stat stat;
    if (process_stat_of(event->pid, &stat)) {
        end->group = stat.group;
        process->cgroup = oom_counters_follow(table->oom_counters, event->pid);
        end->bypasses_libc = !process->forked && procfs_program(event->pid).bypasses_libc;
    }
    end->parent_bypasses_libc =
        !process->forked && end->parent != getpid() && procfs_program(end->parent).bypasses_libc;
}

/* The shell of system() or popen() may have become the program that it was given. */
static struct followed *find_shell(struct process_table *table, pid_t parent)
{
    struct followed *found = NULL;
    g_autoptr(GPtrArray) list = list_followed(table);
    FOR_EACH (struct followed, process, list) {
        struct process_stat stat;
        if (process->end.parent != parent || process->forked || process->exiting ||
            process_stat_of(process->pid, &stat))
            continue;
        if (found)
            return NULL;
        found = process;
    }
    return found;
}

static void note_reaped(struct process_table *table, const struct process_event *event)
{
    pid_t child = event->reaped.child;
    struct followed *process = child ? find(table, child) : find_shell(table, event->pid);
    if (!process) {
        /* Of a process without CUDA, only a kill can bear on the job. */
        struct recent recent = recall(table, child);
        if (!child || event->reaped.status != SIGKILL ||
            (recent.ended && recent.ended + REPEAT_DELAY > event->time))
            return;
        process = add_followed(table, child, event->pid, recent.name);
        process->end.born = recent.started;
    }
    bool by_parent = event->pid == process->end.parent;
    process->orphan |= by_parent; /* which spares a look at the parent */
    note_end(table, process, event->time);
    if (by_parent) {
        process->end.parent_ended = false;
        g_strlcpy(process->parent_name, event->process_name, PROCESS_NAME_SIZE);
    }
    process->end.status = event->reaped.status;
    retire(table, process);
}

static void note_start(struct process_table *table, const struct process_event *event)
{
    struct recent recent = {.pid = event->pid, .started = event->time};
    memcpy(recent.name, event->process_name, PROCESS_NAME_SIZE);
    remember(table, recent);
    struct followed *process = find(table, event->pid);
    if (process) {
        process->end.replaced = true;
        memcpy(process->name, event->process_name, PROCESS_NAME_SIZE);
    }
}

static void note_signal(struct process_table *table, const struct process_event *event)
{
    const struct process_event *held = event_log_add(table->log, SHELF_SIGNALS, event);
    struct followed *target = find(table, event->signal.target);
    if (target)
        share_signal(target, held);
}

static void note_own_event(struct process_table *table, struct followed *process,
                           const struct process_event *event)
{
    bool exits = event->kind == PROC_EXITING && event->exiting.code != EXIT_BY_EXEC;
    if (exits) {
        process->exiting = true;
        process->exit_code = event->exiting.code;
        process->fault = event->exiting.fault;
    }
    if (event->kind == PROC_PDEATHSIG)
        process->signal_expected = event->signal.number;
    process->has_loads |= event->kind == PROC_PROGRAM;
    /* The preload bounds its loads, so only repeats of an exec or a prctl can reach this limit. */
    if (process->events->len < BUNDLE_EVENTS_MAX + (exits ? 2U : 0U))
        bundle_add(table->log, process->events, event);
}

void process_table_handle_event(struct process_table *table, const struct process_event *event)
{
    struct followed *process = find(table, event->pid);
    switch (event->kind) {
    case PROC_STARTED:
        note_start(table, event);
        break;
    case PROC_USES_CUDA:
        follow(table, event);
        break;
    case PROC_EXEC:
    case PROC_EXEC_FAILED:
        if (process && (event->kind == PROC_EXEC_FAILED || event->exec.child == event->pid))
            process->end.replaced = event->kind == PROC_EXEC;
        break;
    case PROC_SIGNAL:
        note_signal(table, event);
        break;
    case PROC_REAPED:
        note_reaped(table, event);
        break;
    case PROC_EXITING:
    case PROC_PDEATHSIG:
    case PROC_PROGRAM ... PROC_DLSYM_FAILED:
        if (process)
            note_own_event(table, process, event);
        break;
    default:
        break;
    }
}

int process_table_descriptor(const struct process_table *table)
{
    return table->ends;
}

void process_table_note_ends(struct process_table *table)
{
    struct epoll_event ends[HANDLES_MAX];
    int count = epoll_wait(table->ends, ends, HANDLES_MAX, 0);
    for (int i = 0; i < count; i++) {
        struct followed *process = find(table, ends[i].data.fd);
        if (process) {
            look_at(table, process);
            note_end(table, process, clock_now());
        }
    }
}

/* A process in another namespace has another id here, but the same name and time of birth. */
static bool lives_under_another_id(const struct followed *process)
{
    g_autoptr(GDir) all = g_dir_open("/proc", 0, NULL);
    for (const char *name; all && (name = g_dir_read_name(all));) {
        struct process_stat stat;
        if (process_stat_of((pid_t)strtol(name, NULL, 10), &stat) && !stat.ended &&
            stat.born == process->born && strcmp(stat.name, process->name) == 0)
            return true;
    }
    return false;
}

void process_table_poll(struct process_table *table, bool last)
{
    oom_counters_sample(table->oom_counters);
    g_autoptr(GPtrArray) list = list_followed(table);
    FOR_EACH (struct followed, process, list) {
        bool stale = process->gone && clock_now() - process->gone > REPORT_DELAY;
        if (process->visible)
            look_at(table, process);
        else if (!process->gone && (process->exiting || process->end.replaced))
            process->gone = clock_now();
        else if (last && !process->gone && !lives_under_another_id(process))
            note_end(table, process, clock_now());
        if (stale || (last && process->ended))
            retire(table, process);
    }
}

bool process_table_uses_cuda(const struct process_table *table, pid_t pid)
{
    const struct followed *process = find(table, pid);
    return process && !process->end.replaced;
}

bool process_table_saw_alive(const struct process_table *table, pid_t pid)
{
    const struct followed *process = find(table, pid);
    return process && process->visible && !process->ended;
}

bool process_table_saw_start(const struct process_table *table, pid_t pid, uint64_t since)
{
    uint64_t started = recall(table, pid).started;
    return started && started >= since;
}
