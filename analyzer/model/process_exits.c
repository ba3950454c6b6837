#include "analyzer/model/process_exits.h"

#include <signal.h>
#include <sys/wait.h>

/* Launchers wait this long before they follow SIGTERM with SIGKILL. */
#define GRACE (120 * SECOND)
/* A process may change its group unseen, and a scheduler signals a job's processes one by one. */
#define JUST_BEFORE (2 * SECOND)
#define JUST_AFTER SECOND
/* For this long, a death may be the work of a signal whose event was lost. */
#define LOSS_SHADOW (10 * SECOND)

/* What the events say of one process. */
struct history {
    const struct process_event *first; /* PROC_USES_CUDA, or NULL */
    const struct process_event *exiting;
    struct process_end end;
    int pid;
    uint64_t ended;
    const char *name, *parent_name;
    bool has_pdeathsig;
};

struct oom_kills {
    const struct process_event *event;
    uint32_t unexplained;
};

struct replay {
    struct arena *arena;
    GHashTable *latest; /* histories, by id */
    GPtrArray *histories, *signals, *oom_kills;
    uint64_t stopping, lost; /* times */
};

static struct history *add_history(struct replay *replay, const struct process_event *event)
{
    struct history *history = ARENA_NEW(replay->arena, struct history);
    *history = (struct history){
        .end.status = NO_STATUS, .pid = event->pid, .name = event->process_name, .parent_name = ""};
    g_ptr_array_add(replay->histories, history);
    g_hash_table_insert(replay->latest, GINT_TO_POINTER(event->pid), history);
    return history;
}

static struct history *find_history(const struct replay *replay, int pid)
{
    return g_hash_table_lookup(replay->latest, GINT_TO_POINTER(pid));
}

static void note_cuda_use(struct replay *replay, const struct process_event *event)
{
    const struct history *parent = find_history(replay, event->uses_cuda.parent);
    struct history *history = add_history(replay, event);
    history->first = event;
    history->has_pdeathsig = event->uses_cuda.has_pdeathsig;
    history->end.began = event->time;
    history->end.parent = event->uses_cuda.parent;
    history->end.parent_uses_cuda = parent && !parent->ended;
}

static void note_end(struct replay *replay, const struct process_event *event)
{
    struct history *history = find_history(replay, event->pid);
    if (!history || !event->ended.began || history->end.began != event->ended.began)
        history = add_history(replay, event);
    history->end = event->ended;
    history->ended = MAX(event->time, 1);
    history->name = event->process_name;
    history->parent_name = event->name;
}

/* The launcher sums these up in PROC_ENDED, so they are found only after it was killed. */
static void note_unsummarised(struct replay *replay, const struct process_event *event)
{
    struct history *history =
        find_history(replay, event->kind == PROC_REAPED ? event->reaped.child : event->pid);
    if (!history || history->ended)
        return;
    if (event->kind == PROC_REAPED) {
        history->ended = event->time;
        history->end.status = event->reaped.status;
        history->parent_name = event->process_name;
    } else if (event->kind == PROC_EXEC_FAILED || event->exec.child == event->pid) {
        history->end.replaced = event->kind == PROC_EXEC;
    }
}

static void replay_event(struct replay *replay, const struct process_event *event)
{
    struct history *history = find_history(replay, event->pid);
    switch (event->kind) {
    case PROC_USES_CUDA:
        note_cuda_use(replay, event);
        break;
    case PROC_EXITING:
        if (history && event->exiting.code != EXIT_BY_EXEC)
            history->exiting = event;
        break;
    case PROC_PDEATHSIG:
        if (history)
            history->has_pdeathsig = event->signal.number;
        break;
    case PROC_ENDED:
        note_end(replay, event);
        break;
    case PROC_EXEC:
    case PROC_EXEC_FAILED:
    case PROC_REAPED:
        note_unsummarised(replay, event);
        break;
    case PROC_SIGNAL:
    case PROC_INTERRUPT:
        g_ptr_array_add(replay->signals, (void *)event);
        break;
    case PROC_STOPPING_JOB:
        replay->stopping = replay->stopping ? replay->stopping : event->time;
        break;
    case PROC_OOM_KILLS:
        g_ptr_array_add(replay->oom_kills,
                        arena_copy(replay->arena,
                                   &(struct oom_kills){event, event->oom_kills.count},
                                   sizeof(struct oom_kills)));
        break;
    case PROC_LOST:
        if (event->lost.events)
            replay->lost = event->time ? event->time : INT64_MAX;
        break;
    default:
        break;
    }
}

/* How the signal's sender stands to the process, if the signal reached it. */
static enum sender relation(const struct process_event *signal, const struct history *history)
{
    const struct process_end *end = &history->end;
    int64_t target = signal->signal.target;
    /* A signal may be blocked or on its way for long, so it counts from the process's birth. */
    uint64_t born = end->born ? end->born : end->began;
    if (signal->time + GRACE <= history->ended)
        return SENDER_UNKNOWN;
    if (signal->kind == PROC_INTERRUPT)
        return signal->time + JUST_BEFORE > born && signal->time < history->ended + JUST_AFTER
                   ? SENDER_USER
                   : SENDER_UNKNOWN;
    if (signal->time > history->ended ||
        (signal->time < born && (end->born || target != history->pid)))
        return SENDER_UNKNOWN;
    bool just_before = signal->time + JUST_BEFORE > history->ended;
    if (target < 0)
        return -target == end->group || -target == history->pid || target == -1 ||
                       (!end->group && just_before)
                   ? SENDER_OF_GROUP
                   : SENDER_UNKNOWN;
    if (!target) /* through a pidfd that could not be looked up */
        return signal->pid == end->parent && just_before ? SENDER_ANCESTOR : SENDER_UNKNOWN;
    if (target != history->pid)
        return SENDER_UNKNOWN;
    if (signal->pid == history->pid)
        return SENDER_SELF;
    return signal->signal.to_descendant || signal->pid == end->parent ? SENDER_ANCESTOR
                                                                      : SENDER_OTHER;
}

static bool asks_to_end(int signal)
{
    return signal == SIGTERM || signal == SIGINT || signal == SIGHUP || signal == SIGQUIT;
}

static void find_sender(const struct replay *replay, const struct history *history,
                        struct process_exit *exit)
{
    if (replay->stopping && replay->stopping <= history->ended) {
        exit->sender = SENDER_CUTRACE;
        return;
    }
    /* Oldest first, since a process that passes a signal on to itself is not where it came from. */
    FOR_EACH (const struct process_event, signal, replay->signals) {
        enum sender sender = relation(signal, history);
        if (sender == SENDER_UNKNOWN)
            continue;
        exit->told_to_end |= asks_to_end(signal->signal.number) && sender != SENDER_SELF;
        if (exit->sender != SENDER_UNKNOWN ||
            (exit->signal && signal->signal.number != exit->signal))
            continue;
        exit->sender = sender;
        exit->sender_pid = signal->pid;
        exit->sender_name = signal->process_name;
    }
}

/* Each kill that the kernel counted explains one death. */
static bool claim_oom_kill(const struct replay *replay, uint32_t counter, uint64_t sampled)
{
    FOR_EACH (struct oom_kills, kills, replay->oom_kills) {
        const struct process_event *rise = kills->event;
        if (kills->unexplained && rise->oom_kills.counter == counter && rise->time <= sampled &&
            rise->time + OOM_KILL_DELAY_MAX > sampled) {
            kills->unexplained--;
            return true;
        }
    }
    return false;
}

/* A cgroup counts its victims whoever ran short, so the host's count is only a substitute. */
static enum oom_scope find_oom_scope(const struct replay *replay, const struct process_end *end)
{
    if (claim_oom_kill(replay, end->oom_counter, end->sampled)) {
        claim_oom_kill(replay, OOM_COUNTER_HOST, end->sampled);
        return OOM_SCOPE_CGROUP;
    }
    return !end->oom_counter_readable && claim_oom_kill(replay, OOM_COUNTER_HOST, end->sampled)
               ? OOM_SCOPE_HOST
               : OOM_SCOPE_NONE;
}

/* False if the process simply ended, with no failure of a CUDA program. */
static bool read_status(const struct history *history, struct process_exit *exit)
{
    const struct process_end *end = &history->end;
    const struct process_event *exiting = history->exiting;
    if (end->status != NO_STATUS && WIFSIGNALED(end->status)) {
        exit->signal = WTERMSIG(end->status);
    } else if (exiting && exiting->exiting.fault) {
        exit->signal = exiting->exiting.fault;
        exit->code = exiting->exiting.code;
    } else if (end->status != NO_STATUS || exiting || end->replaced || end->bypasses_libc) {
        exit->exit_code = end->status != NO_STATUS ? WEXITSTATUS(end->status)
                          : exiting                ? exiting->exiting.code
                                                   : 0;
        return exit->exit_code && end->began && !end->replaced;
    }
    return true;
}

static void conclude(struct trace *trace, const struct replay *replay,
                     const struct history *history)
{
    const struct process_end *end = &history->end;
    struct process_exit exit = {
        .pid = history->pid,
        .parent = end->parent,
        .began = end->began,
        .ended = history->ended,
        .size = end->resident,
        .limit = end->limit,
        .available = end->available,
        .total = end->total,
        .forked = history->first && history->first->uses_cuda.forked,
        .death_test = history->first && history->first->uses_cuda.death_test,
        .replaced = end->replaced,
        .parent_uses_cuda = end->parent_uses_cuda,
        .parent_ended = end->parent_ended,
        .has_pdeathsig = history->has_pdeathsig,
        .unseen_senders = end->parent_bypasses_libc ||
                          (replay->lost && replay->lost + LOSS_SHADOW > history->ended),
        .name = history->name,
        .parent_name = history->parent_name,
        .sender_name = ""};
    if (!history->ended || !read_status(history, &exit))
        return;
    find_sender(replay, history, &exit);
    if (!exit.exit_code && (exit.signal == SIGKILL || !exit.signal) &&
        exit.sender == SENDER_UNKNOWN && !(exit.parent_ended && exit.has_pdeathsig))
        exit.oom_scope = find_oom_scope(replay, end);
    process_exits_add(trace, &exit);
}

static int compare_ends(const void *left, const void *right)
{
    const struct history *a = *(void *const *)left, *b = *(void *const *)right;
    return (a->ended > b->ended) - (a->ended < b->ended);
}

void process_exits_derive(struct trace *trace)
{
    struct arena *arena = arena_create();
    struct replay replay = {arena, arena_table(arena, NULL, NULL), arena_list(arena),
                            arena_list(arena), .oom_kills = arena_list(arena)};
    FOR_EACH (const struct process_event, event, trace->process_events) {
        replay_event(&replay, event);
        if (event->kind == PROC_COMMAND_ENDED)
            trace->process_exits->ended = event->time;
    }
    g_ptr_array_sort(replay.histories, compare_ends);
    FOR_EACH (const struct history, history, replay.histories)
        conclude(trace, &replay, history);
    arena_destroy(arena);
}

void process_exits_add(struct trace *trace, const struct process_exit *process_exit)
{
    struct process_exits *exits = trace->process_exits;
    g_ptr_array_add(process_exit->exit_code ? exits->exits : exits->deaths,
                    arena_copy(trace->arena, process_exit, sizeof *process_exit));
}

const struct process_exit *process_exits_find(const GPtrArray *list, const struct process *process)
{
    FOR_EACH (const struct process_exit, process_exit, list)
        if ((uint32_t)process_exit->pid == process->pid &&
            process_exit->ended >= process->last_time)
            return process_exit;
    return NULL;
}
