/* Groups the ranks by what each did in the place of one call. */
#include <inttypes.h>
#include <string.h>

#include "analyzer/rules/collectives/describe.h"
#include "format/api.h"

enum { COLUMNS_BEFORE = 5, ROWS_MAX = 64 };

struct collective *collective_create(struct arena *arena, struct call_place place)
{
    const struct communicator *communicator = place.member->communicator;
    const struct member *first = communicator->members->pdata[0];
    struct collective *collective = ARENA_NEW(arena, struct collective);
    *collective = (struct collective){.communicator = first->facts->id,
                                      .size = communicator->size,
                                      .sequence = place.sequence,
                                      .groups = arena_list(arena),
                                      .rows = arena_list(arena)};
    return collective;
}

void collective_add(struct arena *arena, struct collective *collective, const struct rank *rank,
                    struct rank_group group)
{
    FOR_EACH (struct rank_group, known, collective->groups) {
        if (strcmp(known->text, group.text) == 0) {
            rank_set_add(known->ranks, rank->number);
            return;
        }
    }
    group.ranks = rank_set_create(arena);
    rank_set_add(group.ranks, rank->number);
    g_ptr_array_add(collective->groups, arena_copy(arena, &group, sizeof group));
}

static const struct logged_call *call_at(struct call_place place)
{
    return series_call(member_series(place.member, place.function, place.peer), place.sequence);
}

static unsigned function_at(struct call_place place)
{
    const struct logged_call *call = call_at(place);
    return call ? call->function : place.function;
}

static const struct nccl_work *work_at(struct call_place place)
{
    if (place.sequence)
        return member_work(place.member, place.function, place.peer, place.sequence);
    FOR_EACH (const struct nccl_work, work, place.member->rank->unfinished)
        if (work->communicator == place.member->facts->id && work->function == place.function)
            return work;
    return NULL;
}

struct rank_group group_of_call(struct arena *arena, struct call_place place)
{
    const struct logged_call *call = call_at(place);
    const struct nccl_work *work = work_at(place);
    const char *function = nccl_function_name(function_at(place));
    g_autofree char *text = call ? logged_call_describe(call) : g_strdup(function);
    uint32_t stack = call ? call->stack : work ? work->stack : place.member->facts->stack;
    return (struct rank_group){
        .text = arena_printf(
            arena, "%s %s",
            call && (call->flags & LOG_REPLAYED) ? "replayed a graph with" : "called", text),
        .function = function,
        .logged = call && call->count ? call : NULL,
        .state = place.sequence
                     ? member_state(place.member, place.function, place.peer, place.sequence)
                 : work ? CALL_IN_CALL
                        : CALL_FINISHED,
        .stack = process_stack(place.member->rank->process, stack)};
}

/* A call in progress, or else the main thread's last one. */
static const struct thread_call *last_driver_call(const struct process *process)
{
    const GPtrArray *calls =
        process->collectives ? process->collectives->calls : process->progress.calls;
    const struct thread_call *best = NULL;
    for (guint i = 0; calls && i < calls->len; i++) {
        const struct thread_call *call = calls->pdata[i];
        if (call->stack && ((call->since && call_waiting(call->call) == WAITING_FOR_WORK) ||
                            (!best && call->thread == process->pid)))
            best = call;
    }
    return best;
}

static struct rank_group group_on_host(struct arena *arena, const struct rank *rank,
                                       const struct member *member)
{
    const struct process *process = rank->process;
    const char *lead = process->progress.exited ? "exited without the call" : "had not called it";
    const struct thread_call *call = process->progress.exited ? NULL : last_driver_call(process);
    const struct stack *seen = process->collectives && !process->progress.exited
                                   ? process_stack(process, process->collectives->silent_stack)
                                   : NULL;
    if (seen && !(call && call->since))
        return (struct rank_group){.text = "had not called it, and was on the host", .stack = seen};
    if (call)
        return (struct rank_group){
            .text = arena_printf(arena, "%s; %s %.*s", lead,
                                 call->since ? "it was in" : "its last CUDA call was",
                                 api_stem_length(call->call), call->call),
            .stack = process_stack(process, call->stack)};
    const struct series *series = member ? member->collectives : NULL;
    const struct logged_call *last = series ? series_call(series, series->length) : NULL;
    if (!last)
        return (struct rank_group){.text = lead};
    return (struct rank_group){.text = arena_printf(arena, "%s; its last collective was %s", lead,
                                                    nccl_function_name(last->function)),
                               .stack = process_stack(process, last->stack)};
}

struct rank_group group_of_absentee(struct arena *arena, const struct rank *rank,
                                    const struct member *member)
{
    if (rank->wait && rank->wait->blockers->len && !rank->trouble) {
        struct rank_group elsewhere = group_of_call(arena, rank->wait->place);
        return (struct rank_group){.text =
                                       arena_printf(arena, "had not called it, and waited in %s",
                                                    place_describe_call(arena, rank->wait->place)),
                                   .stack = elsewhere.stack};
    }
    if (!member || !member->end || rank->gave_up)
        return group_on_host(arena, rank, member);
    const char *function = nccl_function_name(member->end->as.communicator_end.function);
    return (struct rank_group){
        .text = arena_printf(arena, "called %s instead", function),
        .function = function,
        .stack = process_stack(rank->process, member->end->as.communicator_end.stack)};
}

static void add_member(struct arena *arena, struct collective *collective, struct call_place place)
{
    const struct member *member = place.member;
    bool called = place.sequence <= member_calls(member, place.function, place.peer);
    collective_add(arena, collective, member->rank,
                   called ? group_of_call(arena, place)
                          : group_of_absentee(arena, member->rank, member));
}

static bool is_same_cell(struct grid_cell a, struct grid_cell b)
{
    return a.state == b.state && !a.call == !b.call &&
           (!a.call || !calls_differ_in(a.call, b.call));
}

static void add_row(struct arena *arena, struct collective *collective, const struct member *member)
{
    struct grid_row row;
    for (int i = 0; i < GRID_COLUMNS; i++) {
        uint64_t sequence = collective->first_column + (uint64_t)i;
        row.cells[i] = (struct grid_cell){series_call(member->collectives, sequence),
                                          member_state(member, NCCL_AllReduce, 0, sequence)};
    }
    FOR_EACH (struct grid_row, known, collective->rows) {
        int same = 0;
        while (same < GRID_COLUMNS && is_same_cell(known->cells[same], row.cells[same]))
            same++;
        if (same == GRID_COLUMNS) {
            rank_set_add(known->ranks, member->rank->number);
            return;
        }
    }
    row.ranks = rank_set_create(arena);
    rank_set_add(row.ranks, member->rank->number);
    if (collective->rows->len < ROWS_MAX)
        g_ptr_array_add(collective->rows, arena_copy(arena, &row, sizeof row));
}

/* The few before the many, and those that are merely on their way last. */
static int compare_groups(const void *left, const void *right)
{
    const struct rank_group *a = *(void *const *)left, *b = *(void *const *)right;
    if (!a->function != !b->function)
        return a->function ? -1 : 1;
    return rank_set_count(a->ranks) - rank_set_count(b->ranks);
}

struct collective *collective_at(const struct team *team, struct call_place place)
{
    struct arena *arena = team->arena;
    const struct communicator *communicator = place.member->communicator;
    struct collective *collective = collective_create(arena, place);
    if (nccl_is_transfer(place.function)) {
        const struct member *peer = communicator_member(communicator, place.peer);
        add_member(arena, collective, place);
        if (peer)
            add_member(arena, collective,
                       (struct call_place){peer, transfer_counterpart(place.function),
                                           place.member->facts->rank, place.sequence});
        collective->is_partial = !peer;
        return collective;
    }
    collective->is_partial = communicator->members->len < (guint)communicator->size;
    collective->first_column = place.sequence - MIN(place.sequence - 1, COLUMNS_BEFORE);
    FOR_EACH (const struct member, member, communicator->members) {
        struct call_place own = {member, place.function, 0, place.sequence};
        if (place.function < NCCL_CommFinalize || work_at(own))
            add_member(arena, collective, own);
        if (place.sequence)
            add_row(arena, collective, member);
    }
    g_ptr_array_sort(collective->groups, compare_groups);
    return collective;
}

const char *place_describe(struct arena *arena, struct call_place place)
{
    const struct communicator *communicator = place.member->communicator;
    uint32_t id = ((const struct member *)communicator->members->pdata[0])->facts->id;
    if (!place.sequence)
        return arena_printf(arena, "communicator %u", id);
    if (!nccl_is_transfer(place.function))
        return arena_printf(arena, "collective %" PRIu64 " of communicator %u", place.sequence, id);
    const struct member *peer = communicator_member(communicator, place.peer);
    int own = place.member->rank->number, other = peer ? peer->rank->number : place.peer;
    bool sends = place.function == NCCL_Send;
    return arena_printf(arena, "message %" PRIu64 " from rank %d to rank %d on communicator %u",
                        place.sequence, sends ? own : other, sends ? other : own, id);
}

const char *place_describe_call(struct arena *arena, struct call_place place)
{
    return arena_printf(arena, "%s (%s)", nccl_function_name(function_at(place)),
                        place_describe(arena, place));
}
