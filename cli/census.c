#include "cli/census.h"

#include "cli/host_memory.h"
#include "cli/obituaries.h"
#include "cli/procfs.h"
#include "cli/senders.h"
#include "format/journal.h"

#include <signal.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/wait.h>

/* How long a parent has to report a child that has gone. */
#define REPORT_DELAY SECONDS(1)

enum { NAMES = 4096, HANDLES_MAX = 256, JOURNALS_FIRST = 256, JOURNALS_LAST = 512, NO_STATUS = -1 };

struct member {
    struct life life;
    uint64_t born, journal;
    uint64_t gone; /* when it was no longer even a zombie */
    int handle;    /* a pidfd, or -1 */
    int status;
    int handled_signal, handled_code;
    pid_t group;
    unsigned cgroup;
    bool visible; /* it has this id in our /proc too */
    bool left, bypasses_libc, orphan, explained;
};

struct census {
    const char *pages;
    GHashTable *members; /* by id */
    int ends;            /* an epoll set of their handles */
    unsigned handles;
    struct news_item starts[NAMES]; /* the latest, by id */
    struct senders senders;
    struct host_memory *memory;
    struct obituaries obituaries;
    GQueue journals; /* the paths of those that may go */
    uint64_t journal_count, version, news_lost;
};

struct census *census_create(const char *pages)
{
    struct census *census = g_new0(struct census, 1);
    census->pages = pages;
    census->members = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    census->ends = epoll_create1(EPOLL_CLOEXEC);
    census->memory = host_memory_create();
    return census;
}

static struct member *find(const struct census *census, pid_t pid)
{
    return g_hash_table_lookup(census->members, GINT_TO_POINTER(pid));
}

/* A copy, so that a loop may retire them. */
static GPtrArray *list_members(const struct census *census)
{
    GPtrArray *members = g_ptr_array_sized_new(g_hash_table_size(census->members));
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, census->members);
    for (void *member; g_hash_table_iter_next(&iterator, NULL, &member);)
        g_ptr_array_add(members, member);
    return members;
}

void census_destroy(struct census *census)
{
    g_autoptr(GPtrArray) members = list_members(census);
    FOR_EACH (struct member, member, members)
        if (member->handle >= 0)
            close(member->handle);
    g_hash_table_destroy(census->members);
    if (census->ends >= 0)
        close(census->ends);
    host_memory_destroy(census->memory);
    obituaries_deinit(&census->obituaries);
    g_queue_clear_full(&census->journals, g_free);
    g_free(census);
}

static void copy_name(const struct census *census, pid_t pid, char name[LIFE_NAME_SIZE])
{
    const struct news_item *start = &census->starts[(unsigned)pid % NAMES];
    const struct member *member = find(census, pid);
    if (start->pid == pid)
        g_strlcpy(name, start->name, LIFE_NAME_SIZE);
    else if (member && member->life.name != name)
        g_strlcpy(name, member->life.name, LIFE_NAME_SIZE);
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

static bool parent_has_ended(const struct member *member)
{
    struct process_stat parent;
    return !procfs_stat(member->life.parent, &parent) || parent.ending;
}

static void note_end(struct census *census, struct member *member, uint64_t time)
{
    if (member->life.ended) {
        member->life.ended = MIN(member->life.ended, time);
        return;
    }
    member->life.ended = time;
    member->life.with_parent = !member->orphan && member->visible && parent_has_ended(member);
    if (member->handle >= 0)
        epoll_ctl(census->ends, EPOLL_CTL_DEL, member->handle, NULL);
}

/* Once, as soon as the status is known or never will be: the evidence does not keep. */
static void explain(struct census *census, struct member *member)
{
    struct life *life = &member->life;
    if (member->explained)
        return;
    if (member->status != NO_STATUS && WIFSIGNALED(member->status)) {
        life->signal = WTERMSIG(member->status);
    } else if (member->handled_signal) {
        life->signal = member->handled_signal;
        life->code = member->handled_code;
    } else if (member->status != NO_STATUS || member->left || life->replaced ||
               member->bypasses_libc) {
        return;
    }
    member->explained = true;
    census->version++;
    if (life->replaced || !life->began)
        copy_name(census, life->pid, life->name);
    life->unseen_senders |= census->news_lost && census->news_lost + SECONDS(10) > life->ended;
    senders_explain(&census->senders, member->group, life);
    bool may_be_starved = life->signal == SIGKILL || !life->signal;
    if (life->sender != SENDER_ANCESTOR)
        host_memory_describe(census->memory, member->cgroup,
                             may_be_starved && life->sender == SENDER_UNKNOWN &&
                                 !(life->with_parent && life->tied),
                             life);
}

/* A long job keeps the journals of its first and its latest processes. */
static void age_journal(struct census *census, const struct member *member)
{
    g_autofree char *path = g_strdup_printf("%s/%d-%" G_GUINT64_FORMAT JOURNAL_SUFFIX,
                                            census->pages, member->life.pid, member->journal);
    if (!member->journal || access(path, F_OK) != 0 || ++census->journal_count <= JOURNALS_FIRST)
        return;
    g_queue_push_tail(&census->journals, g_steal_pointer(&path));
    if (census->journals.length > JOURNALS_LAST) {
        g_autofree char *oldest = g_queue_pop_head(&census->journals);
        unlink(oldest);
    }
}

/* It is no death, but the other ranks of a job may wait for the process in vain. */
static void note_failed_exit(struct member *member)
{
    struct life *life = &member->life;
    life->exit_code = member->status != NO_STATUS ? WEXITSTATUS(member->status)
                                                  : member->handled_code & UINT8_MAX;
    member->explained = life->exit_code;
}

static void retire(struct census *census, struct member *member)
{
    if (member->life.ended)
        explain(census, member);
    if (member->life.ended && member->life.began && !member->life.replaced && !member->explained)
        note_failed_exit(member);
    if (member->explained) {
        /* We may have heard of the signal only since. */
        if (!member->life.sender && !member->life.shortage)
            senders_explain(&census->senders, member->group, &member->life);
        obituaries_add(&census->obituaries, &member->life);
        census->version++;
    }
    age_journal(census, member);
    if (member->handle >= 0) {
        close(member->handle);
        census->handles--;
    }
    g_hash_table_remove(census->members, GINT_TO_POINTER(member->life.pid));
}

static void look_at(struct census *census, struct member *member)
{
    struct process_stat stat;
    bool there = procfs_stat(member->life.pid, &stat) && stat.born == member->born;
    if (there && !stat.ended) {
        member->group = stat.group;
        if (stat.ending)
            return;
        member->life.size = stat.pages * (uint64_t)getpagesize();
        member->orphan = stat.parent != member->life.parent;
        return;
    }
    note_end(census, member, clock_now());
    if (!there && !member->gone)
        member->gone = clock_now();
    if (member->status == NO_STATUS && there && stat.status)
        member->status = stat.status;
    if (member->status == NO_STATUS && member->handle >= 0)
        member->status = ask_status(member->handle);
    if (member->status != NO_STATUS)
        explain(census, member);
}

static void open_handle(struct census *census, struct member *member)
{
    if (census->handles >= HANDLES_MAX)
        return;
    member->handle = (int)syscall(SYS_pidfd_open, member->life.pid, 0);
    if (member->handle < 0)
        return;
    census->handles++;
    epoll_ctl(census->ends, EPOLL_CTL_ADD, member->handle,
              &(struct epoll_event){EPOLLIN, {.fd = member->life.pid}});
}

static struct member *add_member(struct census *census, pid_t pid, pid_t parent)
{
    const struct member *elder = find(census, parent);
    struct member *member = g_new(struct member, 1);
    *member = (struct member){
        .life = {.pid = pid, .parent = parent, .parent_joined = elder && !elder->life.replaced},
        .handle = -1,
        .status = NO_STATUS,
        .cgroup = elder ? elder->cgroup : 0};
    copy_name(census, parent, member->life.parent_name);
    g_hash_table_insert(census->members, GINT_TO_POINTER(pid), member);
    return member;
}

static void join(struct census *census, const struct news_item *news)
{
    if (find(census, news->pid))
        retire(census, find(census, news->pid));
    struct member *member = add_member(census, news->pid, news->other);
    struct life *life = &member->life;
    life->began = news->time;
    life->size = news->pages * (uint64_t)getpagesize();
    life->forked = news->value & TRAIT_FORKED;
    life->tied = news->value & TRAIT_TIED;
    life->death_test = news->value & TRAIT_DEATH_TEST;
    g_strlcpy(life->name, news->name, sizeof life->name);
    member->born = news->born;
    member->journal = news->journal;

    /* In a namespace of its own, its id is another process's or nobody's. */
    member->visible = news->born && news->space == process_id_space();
    if (!member->visible)
        return;
    open_handle(census, member);
    struct process_stat stat;
    if (!procfs_stat(news->pid, &stat))
        return;
    member->group = stat.group;
    member->cgroup = host_memory_follow(census->memory, news->pid);
    member->bypasses_libc = !life->forked && procfs_program(news->pid).bypasses_libc;
    life->unseen_senders =
        !life->forked && life->parent != getpid() && procfs_program(life->parent).bypasses_libc;
}

/* The shell of system() or popen() may have become the program that it was given. */
static struct member *find_shell(struct census *census, pid_t parent)
{
    struct member *found = NULL;
    g_autoptr(GPtrArray) members = list_members(census);
    FOR_EACH (struct member, member, members) {
        struct process_stat stat;
        if (member->life.parent != parent || member->life.forked || member->left ||
            procfs_stat(member->life.pid, &stat))
            continue;
        if (found)
            return NULL;
        found = member;
    }
    return found;
}

static void reaped(struct census *census, const struct news_item *news)
{
    struct member *member = news->other ? find(census, news->other) : find_shell(census, news->pid);
    if (!member) {
        if (!news->other || !WIFSIGNALED(news->value) ||
            obituaries_have(&census->obituaries, news->other, news->time - SECONDS(10)))
            return;
        member = add_member(census, news->other, news->pid);
    }
    /* Its parent was there to collect it. */
    member->orphan |= news->pid == member->life.parent;
    note_end(census, member, news->time);
    if (news->pid == member->life.parent) {
        member->life.with_parent = false;
        g_strlcpy(member->life.parent_name, news->name, sizeof member->life.parent_name);
    }
    member->status = news->value;
    retire(census, member);
}

void census_hear(struct census *census, const struct news_item *news)
{
    struct member *member = find(census, news->pid);
    switch (news->kind) {
    case NEWS_STARTED:
        census->starts[(unsigned)news->pid % NAMES] = *news;
        if (member)
            member->life.replaced = true;
        break;
    case NEWS_JOINED:
        join(census, news);
        break;
    case NEWS_LEAVING:
        if (member) {
            member->left = true;
            member->handled_signal = news->other;
            member->handled_code = news->value;
        }
        break;
    case NEWS_EXEC:
    case NEWS_EXEC_FAILED:
        if (member && (news->kind == NEWS_EXEC_FAILED || news->other == news->pid))
            member->life.replaced = news->kind == NEWS_EXEC;
        break;
    case NEWS_TIED:
        if (member)
            member->life.tied = news->value;
        break;
    case NEWS_NEW_USER:
        if (member)
            member->bypasses_libc = true; /* in effect, since we hear no more from it */
        break;
    case NEWS_REAPED:
        reaped(census, news);
        break;
    default:
        senders_add(&census->senders, news);
        break;
    }
}

void census_note_lost_news(struct census *census)
{
    census->news_lost = clock_now();
}

int census_descriptor(const struct census *census)
{
    return census->ends;
}

void census_note_ends(struct census *census)
{
    struct epoll_event ends[HANDLES_MAX];
    int count = epoll_wait(census->ends, ends, HANDLES_MAX, 0);
    for (int i = 0; i < count; i++) {
        struct member *member = find(census, ends[i].data.fd);
        if (member) {
            look_at(census, member);
            note_end(census, member, clock_now());
        }
    }
}

void census_look(struct census *census, bool last)
{
    host_memory_sample(census->memory);
    g_autoptr(GPtrArray) members = list_members(census);
    FOR_EACH (struct member, member, members) {
        bool stale = member->gone && clock_now() - member->gone > REPORT_DELAY;
        if (member->visible)
            look_at(census, member);
        else if (!member->gone && (member->left || member->life.replaced))
            member->gone = clock_now();
        if (stale || (last && member->life.ended))
            retire(census, member);
    }
}

bool census_has_member(const struct census *census, pid_t pid)
{
    const struct member *member = find(census, pid);
    return member && !member->life.replaced;
}

void census_add_members(const struct census *census, GArray *pids)
{
    g_autoptr(GPtrArray) members = list_members(census);
    FOR_EACH (struct member, member, members)
        if (member->visible && !member->life.ended)
            g_array_append_val(pids, member->life.pid);
}

bool census_saw_start(const struct census *census, pid_t pid, uint64_t since)
{
    const struct news_item *start = &census->starts[(unsigned)pid % NAMES];
    return start->pid == pid && start->time >= since;
}

uint64_t census_version(const struct census *census)
{
    return census->version;
}

json_t *census_deaths(const struct census *census)
{
    json_t *deaths = obituaries_to_json(&census->obituaries);
    g_autoptr(GPtrArray) members = list_members(census);
    FOR_EACH (struct member, member, members)
        if (member->explained)
            json_array_append_new(deaths, life_to_json(&member->life));
    return deaths;
}

uint64_t census_deaths_dropped(const struct census *census)
{
    return census->obituaries.dropped;
}
