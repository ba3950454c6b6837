#include "cli/processes/process_table.h"

#include "cli/processes/exit_log.h"
#include "cli/processes/oom_counters.h"
#include "cli/processes/signal_log.h"
#include "common/procfs.h"
#include "format/load_log.h"

#include <signal.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/wait.h>

/* How long a parent has to report a child that has gone. */
#define REPORT_DELAY SECOND

enum {
    NAMES = 4096,
    HANDLES_MAX = 256,
    LOAD_LOGS_FIRST = 256,
    LOAD_LOGS_LAST = 512,
    NO_STATUS = -1
};

struct cuda_process {
    struct process_exit process_exit;
    uint64_t born, load_log;
    uint64_t gone; /* when it was no longer even a zombie */
    int handle;    /* a pidfd, or -1 */
    int status;
    int handled_signal, handled_code;
    pid_t group;
    unsigned cgroup;
    bool visible; /* it has this id in our /proc too */
    bool left, bypasses_libc, orphan, explained;
};

struct process_table {
    const char *pages;
    GHashTable *members; /* by id */
    int ends;            /* an epoll set of their handles */
    unsigned handles;
    struct process_event starts[NAMES]; /* the latest, by id */
    struct signal_log signal_log;
    struct host_memory *memory;
    struct exit_log exit_log;
    GQueue load_logs; /* the paths of those that may go */
    uint64_t load_log_count, version, events_lost;
};

struct process_table *process_table_create(const char *pages)
{
    struct process_table *process_table = g_new0(struct process_table, 1);
    process_table->pages = pages;
    process_table->members = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    process_table->ends = epoll_create1(EPOLL_CLOEXEC);
    process_table->memory = host_memory_create();
    return process_table;
}

static struct cuda_process *find(const struct process_table *process_table, pid_t pid)
{
    return g_hash_table_lookup(process_table->members, GINT_TO_POINTER(pid));
}

/* A copy, so that a loop may retire them. */
static GPtrArray *list_members(const struct process_table *process_table)
{
    GPtrArray *members = g_ptr_array_sized_new(g_hash_table_size(process_table->members));
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, process_table->members);
    for (void *member; g_hash_table_iter_next(&iterator, NULL, &member);)
        g_ptr_array_add(members, member);
    return members;
}

void process_table_destroy(struct process_table *process_table)
{
    g_autoptr(GPtrArray) members = list_members(process_table);
    FOR_EACH (struct cuda_process, member, members)
        if (member->handle >= 0)
            close(member->handle);
    g_hash_table_destroy(process_table->members);
    if (process_table->ends >= 0)
        close(process_table->ends);
    host_memory_destroy(process_table->memory);
    exit_log_deinit(&process_table->exit_log);
    g_queue_clear_full(&process_table->load_logs, g_free);
    g_free(process_table);
}

static void copy_name(const struct process_table *process_table, pid_t pid,
                      char name[PROCESS_EXIT_NAME_SIZE])
{
    const struct process_event *start = &process_table->starts[(unsigned)pid % NAMES];
    const struct cuda_process *member = find(process_table, pid);
    if (start->pid == pid)
        g_strlcpy(name, start->name, PROCESS_EXIT_NAME_SIZE);
    else if (member && member->process_exit.name != name)
        g_strlcpy(name, member->process_exit.name, PROCESS_EXIT_NAME_SIZE);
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

static bool parent_has_ended(const struct cuda_process *member)
{
    struct process_stat parent;
    return !procfs_stat(member->process_exit.parent, &parent) || parent.ending;
}

static void note_end(struct process_table *process_table, struct cuda_process *member,
                     uint64_t time)
{
    if (member->process_exit.ended) {
        member->process_exit.ended = MIN(member->process_exit.ended, time);
        return;
    }
    member->process_exit.ended = time;
    member->process_exit.with_parent =
        !member->orphan && member->visible && parent_has_ended(member);
    if (member->handle >= 0)
        epoll_ctl(process_table->ends, EPOLL_CTL_DEL, member->handle, NULL);
}

/* Once, as soon as the status is known or never will be: the evidence does not keep. */
static void explain(struct process_table *process_table, struct cuda_process *member)
{
    struct process_exit *process_exit = &member->process_exit;
    if (member->explained)
        return;
    if (member->status != NO_STATUS && WIFSIGNALED(member->status)) {
        process_exit->signal = WTERMSIG(member->status);
    } else if (member->handled_signal) {
        process_exit->signal = member->handled_signal;
        process_exit->code = member->handled_code;
    } else if (member->status != NO_STATUS || member->left || process_exit->replaced ||
               member->bypasses_libc) {
        return;
    }
    member->explained = true;
    process_table->version++;
    if (process_exit->replaced || !process_exit->began)
        copy_name(process_table, process_exit->pid, process_exit->name);
    process_exit->unseen_senders |=
        process_table->events_lost &&
        process_table->events_lost + (10 * SECOND) > process_exit->ended;
    signal_log_explain(&process_table->signal_log, member->group, process_exit);
    bool may_be_starved = process_exit->signal == SIGKILL || !process_exit->signal;
    if (process_exit->sender != SENDER_ANCESTOR)
        host_memory_describe(process_table->memory, member->cgroup,
                             may_be_starved && process_exit->sender == SENDER_UNKNOWN &&
                                 !(process_exit->with_parent && process_exit->tied),
                             process_exit);
}

/* A long job keeps the journals of its first and its latest processes. */
static void age_load_log(struct process_table *process_table, const struct cuda_process *member)
{
    g_autofree char *path =
        g_strdup_printf("%s/%d-%" G_GUINT64_FORMAT LOAD_LOG_SUFFIX, process_table->pages,
                        member->process_exit.pid, member->load_log);
    if (!member->load_log || access(path, F_OK) != 0 ||
        ++process_table->load_log_count <= LOAD_LOGS_FIRST)
        return;
    g_queue_push_tail(&process_table->load_logs, g_steal_pointer(&path));
    if (process_table->load_logs.length > LOAD_LOGS_LAST) {
        g_autofree char *oldest = g_queue_pop_head(&process_table->load_logs);
        unlink(oldest);
    }
}

/* It is no death, but the other ranks of a job may wait for the process in vain. */
static void note_failed_exit(struct cuda_process *member)
{
    struct process_exit *process_exit = &member->process_exit;
    process_exit->exit_code = member->status != NO_STATUS ? WEXITSTATUS(member->status)
                                                          : member->handled_code & UINT8_MAX;
    member->explained = process_exit->exit_code;
}

static void retire(struct process_table *process_table, struct cuda_process *member)
{
    if (member->process_exit.ended)
        explain(process_table, member);
    if (member->process_exit.ended && member->process_exit.began &&
        !member->process_exit.replaced && !member->explained)
        note_failed_exit(member);
    if (member->explained) {
        /* We may have heard of the signal only since. */
        if (!member->process_exit.sender && !member->process_exit.shortage)
            signal_log_explain(&process_table->signal_log, member->group, &member->process_exit);
        exit_log_add(&process_table->exit_log, &member->process_exit);
        process_table->version++;
    }
    age_load_log(process_table, member);
    if (member->handle >= 0) {
        close(member->handle);
        process_table->handles--;
    }
    g_hash_table_remove(process_table->members, GINT_TO_POINTER(member->process_exit.pid));
}

static void look_at(struct process_table *process_table, struct cuda_process *member)
{
    struct process_stat stat;
    bool there = procfs_stat(member->process_exit.pid, &stat) && stat.born == member->born;
    if (there && !stat.ended) {
        member->group = stat.group;
        if (stat.ending)
            return;
        member->process_exit.size = stat.pages * (uint64_t)getpagesize();
        member->orphan = stat.parent != member->process_exit.parent;
        return;
    }
    note_end(process_table, member, clock_now());
    if (!there && !member->gone)
        member->gone = clock_now();
    if (member->status == NO_STATUS && there && stat.status)
        member->status = stat.status;
    if (member->status == NO_STATUS && member->handle >= 0)
        member->status = ask_status(member->handle);
    if (member->status != NO_STATUS)
        explain(process_table, member);
}

static void open_handle(struct process_table *process_table, struct cuda_process *member)
{
    if (process_table->handles >= HANDLES_MAX)
        return;
    member->handle = (int)syscall(SYS_pidfd_open, member->process_exit.pid, 0);
    if (member->handle < 0)
        return;
    process_table->handles++;
    epoll_ctl(process_table->ends, EPOLL_CTL_ADD, member->handle,
              &(struct epoll_event){EPOLLIN, {.fd = member->process_exit.pid}});
}

static struct cuda_process *add_member(struct process_table *process_table, pid_t pid, pid_t parent)
{
    const struct cuda_process *elder = find(process_table, parent);
    struct cuda_process *member = g_new(struct cuda_process, 1);
    *member = (struct cuda_process){
        .process_exit = {.pid = pid,
                         .parent = parent,
                         .parent_joined = elder && !elder->process_exit.replaced},
        .handle = -1,
        .status = NO_STATUS,
        .cgroup = elder ? elder->cgroup : 0};
    copy_name(process_table, parent, member->process_exit.parent_name);
    g_hash_table_insert(process_table->members, GINT_TO_POINTER(pid), member);
    return member;
}

static void join(struct process_table *process_table, const struct process_event *event)
{
    if (find(process_table, event->pid))
        retire(process_table, find(process_table, event->pid));
    struct cuda_process *member = add_member(process_table, event->pid, event->other);
    struct process_exit *process_exit = &member->process_exit;
    process_exit->began = event->time;
    process_exit->size = event->pages * (uint64_t)getpagesize();
    process_exit->forked = event->value & TRAIT_FORKED;
    process_exit->tied = event->value & TRAIT_TIED;
    process_exit->death_test = event->value & TRAIT_DEATH_TEST;
    g_strlcpy(process_exit->name, event->name, sizeof process_exit->name);
    member->born = event->born;
    member->load_log = event->load_log;

    /* In a namespace of its own, its id is another process's or nobody's. */
    member->visible = event->born && event->space == process_id_space();
    if (!member->visible)
        return;
    open_handle(process_table, member);
    struct process_stat stat;
    if (!procfs_stat(event->pid, &stat))
        return;
    member->group = stat.group;
    member->cgroup = host_memory_follow(process_table->memory, event->pid);
    member->bypasses_libc = !process_exit->forked && procfs_program(event->pid).bypasses_libc;
    process_exit->unseen_senders = !process_exit->forked && process_exit->parent != getpid() &&
                                   procfs_program(process_exit->parent).bypasses_libc;
}

/* The shell of system() or popen() may have become the program that it was given. */
static struct cuda_process *find_shell(struct process_table *process_table, pid_t parent)
{
    struct cuda_process *found = NULL;
    g_autoptr(GPtrArray) members = list_members(process_table);
    FOR_EACH (struct cuda_process, member, members) {
        struct process_stat stat;
        if (member->process_exit.parent != parent || member->process_exit.forked || member->left ||
            procfs_stat(member->process_exit.pid, &stat))
            continue;
        if (found)
            return NULL;
        found = member;
    }
    return found;
}

static void reaped(struct process_table *process_table, const struct process_event *event)
{
    struct cuda_process *member =
        event->other ? find(process_table, event->other) : find_shell(process_table, event->pid);
    if (!member) {
        if (!event->other || !WIFSIGNALED(event->value) ||
            exit_log_has(&process_table->exit_log, event->other, event->time - (10 * SECOND)))
            return;
        member = add_member(process_table, event->other, event->pid);
    }
    /* Its parent was there to collect it. */
    member->orphan |= event->pid == member->process_exit.parent;
    note_end(process_table, member, event->time);
    if (event->pid == member->process_exit.parent) {
        member->process_exit.with_parent = false;
        g_strlcpy(member->process_exit.parent_name, event->name,
                  sizeof member->process_exit.parent_name);
    }
    member->status = event->value;
    retire(process_table, member);
}

void process_table_handle_event(struct process_table *process_table,
                                const struct process_event *event)
{
    struct cuda_process *member = find(process_table, event->pid);
    switch (event->kind) {
    case PROC_STARTED:
        process_table->starts[(unsigned)event->pid % NAMES] = *event;
        if (member)
            member->process_exit.replaced = true;
        break;
    case PROC_USES_CUDA:
        join(process_table, event);
        break;
    case PROC_EXITING:
        if (member) {
            member->left = true;
            member->handled_signal = event->other;
            member->handled_code = event->value;
        }
        break;
    case PROC_EXEC:
    case PROC_EXEC_FAILED:
        if (member && (event->kind == PROC_EXEC_FAILED || event->other == event->pid))
            member->process_exit.replaced = event->kind == PROC_EXEC;
        break;
    case PROC_PDEATHSIG:
        if (member)
            member->process_exit.tied = event->value;
        break;
    case PROC_NEW_USER:
        if (member)
            member->bypasses_libc = true; /* in effect, since we hear no more from it */
        break;
    case PROC_REAPED:
        reaped(process_table, event);
        break;
    default:
        signal_log_add(&process_table->signal_log, event);
        break;
    }
}

void process_table_note_lost_events(struct process_table *process_table)
{
    process_table->events_lost = clock_now();
}

int process_table_descriptor(const struct process_table *process_table)
{
    return process_table->ends;
}

void process_table_note_ends(struct process_table *process_table)
{
    struct epoll_event ends[HANDLES_MAX];
    int count = epoll_wait(process_table->ends, ends, HANDLES_MAX, 0);
    for (int i = 0; i < count; i++) {
        struct cuda_process *member = find(process_table, ends[i].data.fd);
        if (member) {
            look_at(process_table, member);
            note_end(process_table, member, clock_now());
        }
    }
}

void process_table_poll(struct process_table *process_table, bool last)
{
    host_memory_sample(process_table->memory);
    g_autoptr(GPtrArray) members = list_members(process_table);
    FOR_EACH (struct cuda_process, member, members) {
        bool stale = member->gone && clock_now() - member->gone > REPORT_DELAY;
        if (member->visible)
            look_at(process_table, member);
        else if (!member->gone && (member->left || member->process_exit.replaced))
            member->gone = clock_now();
        if (stale || (last && member->process_exit.ended))
            retire(process_table, member);
    }
}

bool process_table_uses_cuda(const struct process_table *process_table, pid_t pid)
{
    const struct cuda_process *member = find(process_table, pid);
    return member && !member->process_exit.replaced;
}

void process_table_list_cuda_pids(const struct process_table *process_table, GArray *pids)
{
    g_autoptr(GPtrArray) members = list_members(process_table);
    FOR_EACH (struct cuda_process, member, members)
        if (member->visible && !member->process_exit.ended)
            g_array_append_val(pids, member->process_exit.pid);
}

bool process_table_saw_start(const struct process_table *process_table, pid_t pid, uint64_t since)
{
    const struct process_event *start = &process_table->starts[(unsigned)pid % NAMES];
    return start->pid == pid && start->time >= since;
}

uint64_t process_table_version(const struct process_table *process_table)
{
    return process_table->version;
}

json_t *process_table_deaths(const struct process_table *process_table)
{
    json_t *deaths = exit_log_to_json(&process_table->exit_log);
    g_autoptr(GPtrArray) members = list_members(process_table);
    FOR_EACH (struct cuda_process, member, members)
        if (member->explained)
            json_array_append_new(deaths, process_exit_to_json(&member->process_exit));
    return deaths;
}

uint64_t process_table_deaths_dropped(const struct process_table *process_table)
{
    return process_table->exit_log.dropped;
}
