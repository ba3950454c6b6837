/* Works out what a rank was waiting for when it stopped, and whether it had waited too long. */
#include <signal.h>

#include "analyzer/rules/collectives/team.h"
#include "analyzer/rules/faults/hang_work.h"
#include "format/time_units.h"

/* A program that gives up or dies any sooner did not do so for the wait. */
#define WATCHDOG_MIN (2 * SECOND)
#define ABORT_MIN SECOND
/* Ranks start seconds apart, and a first call makes its connections. */
#define IN_CALL_MIN (3 * SECOND)

/* A program that makes a new communicator has got over whatever came before. */
static uint64_t last_fresh_start(const struct process *process)
{
    const GPtrArray *made = process_events(process, EVENT_communicator);
    for (guint i = made->len; i-- > 0;) {
        const struct event *event = made->pdata[i];
        if (event->as.communicator.ready)
            return event->time;
    }
    return 0;
}

static void read_given_up(struct arena *arena, struct rank *rank, uint64_t since)
{
    const GPtrArray *events = process_events(rank->process, EVENT_nccl_given_up);
    FOR_EACH (const struct event, event, events) {
        const struct event_nccl_given_up *was = &event->as.nccl_given_up;
        if (event->time < since || !rank_member(rank, was->communicator))
            continue;
        struct nccl_work work = {.time = was->began,
                                 .sequence = was->sequence,
                                 .index = was->index,
                                 .calls = was->calls,
                                 .stream = was->stream,
                                 .communicator = was->communicator,
                                 .stack = was->stack,
                                 .peer = was->peer,
                                 .function = (uint8_t)was->function};
        g_ptr_array_add(rank->unfinished, arena_copy(arena, &work, sizeof work));
        rank->gave_up = rank->gave_up ? rank->gave_up : event->time;
    }
}

static void read_unfinished(struct arena *arena, struct rank *rank)
{
    uint64_t since = last_fresh_start(rank->process);
    const GPtrArray *errors = process_events(rank->process, EVENT_nccl_error);
    FOR_EACH (const struct event, error, errors)
        if (!rank->error && error->time > since &&
            rank_member(rank, error->as.nccl_error.communicator))
            rank->error = error;
    rank->unfinished = arena_list(arena);
    if (!rank->members->len)
        return;
    read_given_up(arena, rank, since);
    FOR_EACH (struct nccl_work, work, rank->process->collectives->unfinished) {
        const struct member *member = rank_member(rank, work->communicator);
        bool is_over = member && member->end && member->end->time < since;
        if (member && !is_over && !rank->gave_up)
            g_ptr_array_add(rank->unfinished, work);
    }
    g_ptr_array_sort(rank->unfinished, nccl_work_compare);
}

static bool stall_has(const struct stall *stall, const struct nccl_work *work)
{
    const struct event_snapshot_stream *stream = snapshot_stream(stall->work, work->stream);
    return work->time < stall->time && (!work->stream || (stream && stream->done < work->index));
}

/* The launcher reads the driver's counters, so it knows more than a live process's page does. */
static void drop_finished(struct rank *rank, const struct stall *latest)
{
    for (guint i = rank->unfinished->len; i-- > 0;) {
        const struct nccl_work *work = rank->unfinished->pdata[i];
        if (work->time + SECOND < latest->time && !stall_has(latest, work))
            g_ptr_array_remove_index(rank->unfinished, i);
    }
}

static void read_stall(struct arena *arena, struct rank *rank)
{
    const GPtrArray *stalls = rank->process->stalls;
    if (stalls->len && !rank->gave_up)
        drop_finished(rank, stalls->pdata[stalls->len - 1]);
    for (guint i = stalls->len; i-- > 0 && !rank->stall;) {
        const struct stall *stall = stalls->pdata[i];
        FOR_EACH (const struct nccl_work, work, rank->unfinished)
            if (stall_has(stall, work) && !rank->stall && !hang_work_create(arena, stall)->resumed)
                rank->stall = stall;
    }
}

static void read_end(struct rank *rank)
{
    const struct process *process = rank->process;
    const struct process_exits *exits = process->trace->process_exits;
    const struct process_exit *exit = process_exits_find(exits->exits, process);
    rank->death = process_exits_find(exits->deaths, process);
    if (rank->gave_up)
        rank->ended = rank->gave_up;
    else if (process->progress.exited)
        rank->ended = process->last_time;
    else if (rank->death || exit)
        rank->ended = (exit ? exit : rank->death)->ended;
    else if (process->trace->finished)
        rank->ended = MAX(exits->ended, process->last_time);
}

static uint64_t length_of_wait(const struct rank *rank)
{
    const struct nccl_work *oldest = rank->unfinished->pdata[0];
    const struct nccl_work *newest = rank->unfinished->pdata[rank->unfinished->len - 1];
    /* A watchdog's time runs from the call, also while the GPU works through what came before. */
    bool timed_out = rank->stall && rank->death && rank->death->signal == SIGABRT;
    const struct nccl_work *certain = rank->gave_up                  ? oldest
                                      : newest->stream && !timed_out ? NULL
                                                                     : newest;
    uint64_t until = rank->ended ? rank->ended : rank->stall ? rank->stall->time : 0;
    uint64_t waited = certain && until > certain->time ? until - certain->time : 0;
    return MAX(waited, rank->stall ? rank->stall->stalled : 0);
}

static const char *trigger_of(struct arena *arena, const struct rank *rank)
{
    const struct stall *stall = rank->stall;
    const struct nccl_work *newest = rank->unfinished->pdata[rank->unfinished->len - 1];
    const struct process_exit *death = rank->death;
    if (rank->gave_up && (rank->error || rank->waited >= ABORT_MIN))
        return rank->error ? "error" : "abort";
    if (stall &&
        (hang_work_is_hang(hang_work_create(arena, stall)) || (stall->stuck && stall->in_nccl)))
        return stall_trigger_name(stall);
    bool ended_itself =
        death ? death->signal == SIGABRT || death->signal == SIGALRM || death->sender == SENDER_SELF
              : rank->ended && trace_command_failed(rank->process->trace);
    uint64_t usual = stall ? stall->usual : 0;
    if (rank->ended && rank->waited >= MAX(WATCHDOG_MIN, ended_itself ? usual : 2 * usual) &&
        (ended_itself || newest->stream))
        return stall && stall->signal ? "signal" : "end";
    bool starts = newest->function == NCCL_CommInitRank || newest->function == NCCL_CommSplit;
    return stall && !newest->stream && !starts && rank->waited >= IN_CALL_MIN
               ? stall_trigger_name(stall)
               : NULL;
}

void rank_read_state(struct arena *arena, struct rank *rank)
{
    read_unfinished(arena, rank);
    read_stall(arena, rank);
    read_end(rank);
    if (!rank->unfinished->len)
        return;
    rank->waited = length_of_wait(rank);
    rank->trigger = trigger_of(arena, rank);
}

static bool was_queued_on(const struct rank *aborter, const struct member *own,
                          const struct nccl_work *work)
{
    bool is_transfer = nccl_is_transfer(work->function);
    FOR_EACH (const struct member, theirs, aborter->members)
        if (theirs->communicator == own->communicator &&
            (!is_transfer || theirs->facts->rank == work->peer))
            return member_state(theirs,
                                is_transfer ? transfer_counterpart(work->function) : work->function,
                                own->facts->rank, work->sequence) == CALL_QUEUED;
    return false;
}

static void undo_release(struct rank *rank, const struct rank *aborter)
{
    uint64_t aborted = rank_time(aborter, aborter->gave_up);
    bool released = false;
    FOR_EACH (struct nccl_work, work, rank->process->collectives->finished) {
        const struct member *own = rank_member(rank, work->communicator);
        if (!own || rank_time(rank, work->time) > aborted ||
            member_work(own, work->function, work->peer, work->sequence))
            continue;
        released |= was_queued_on(aborter, own, work);
        if (released)
            g_ptr_array_add(rank->unfinished, work);
    }
    g_ptr_array_sort(rank->unfinished, nccl_work_compare);
    if (released)
        rank->waited = MAX(rank->waited, aborter->waited);
}

void team_undo_abort(const struct team *team)
{
    const struct rank *first = NULL;
    FOR_EACH (const struct rank, rank, team->ranks)
        if (rank->gave_up && rank->trigger &&
            (!first || rank_time(rank, rank->gave_up) < rank_time(first, first->gave_up)))
            first = rank;
    FOR_EACH (struct rank, rank, team->ranks)
        if (first && rank != first && rank->members->len)
            undo_release(rank, first);
}
