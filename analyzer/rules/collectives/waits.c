#include "analyzer/rules/collectives/waits.h"

#include <inttypes.h>

#include "analyzer/model/job.h"
#include "format/time_units.h"

struct finder {
    const struct team *team;
    GHashTable *blockers; /* of a collective: thousands of ranks may wait in one */
    GHashTable *fewest;   /* for each communicator, its member with the fewest collectives */
};

bool rank_is_waiting(const struct rank *rank)
{
    return rank->unfinished->len && (rank->waited >= SECOND / 2 || rank->error);
}

static void add_if_blocking(GPtrArray *absent, GPtrArray *behind, const struct member *member,
                            unsigned function, int peer, uint64_t sequence)
{
    struct rank *rank = member->rank;
    enum call_state state = member_state(member, function, peer, sequence);
    if ((state == CALL_ABSENT && rank->process->collectives->is_whole) ||
        (rank->trouble && (state != CALL_FINISHED || rank->process->progress.failed)))
        g_ptr_array_add(absent, rank);
    else if (state == CALL_QUEUED && rank_is_waiting(rank))
        g_ptr_array_add(behind, rank);
}

static void add_late_to_create(const struct finder *finder, GPtrArray *absent,
                               const struct communicator *communicator)
{
    bool follows_job = true;
    FOR_EACH (const struct member, member, communicator->members) {
        struct membership job;
        follows_job &= process_membership(member->rank->process, &job) &&
                       job.size == communicator->size && job.rank == member->facts->rank;
        if (member->rank->trouble)
            g_ptr_array_add(absent, member->rank);
    }
    FOR_EACH (struct rank, rank, finder->team->ranks)
        if (follows_job && !communicator_member(communicator, rank->number))
            g_ptr_array_add(absent, rank);
}

static void find_blockers(const struct finder *finder, struct wait *wait)
{
    const struct call_place *place = &wait->place;
    const struct communicator *communicator = place->member->communicator;
    struct arena *arena = finder->team->arena;
    bool is_transfer = nccl_is_transfer(place->function);
    g_autofree char *key = g_strdup_printf("%p %" PRIu64, (void *)communicator, place->sequence);
    const struct wait *known = is_transfer ? NULL : g_hash_table_lookup(finder->blockers, key);
    if (known) {
        wait->blockers = known->blockers;
        wait->are_behind = known->are_behind;
        return;
    }
    GPtrArray *absent = arena_list(arena), *behind = arena_list(arena);
    const struct member *peer = communicator_member(communicator, place->peer);
    if (is_transfer && peer)
        add_if_blocking(absent, behind, peer, transfer_counterpart(place->function),
                        place->member->facts->rank, place->sequence);
    else if (!place->sequence)
        add_late_to_create(finder, absent, communicator);
    else if (!is_transfer)
        FOR_EACH (const struct member, member, communicator->members)
            add_if_blocking(absent, behind, member, place->function, 0, place->sequence);
    wait->are_behind = !absent->len;
    wait->blockers = absent->len ? absent : behind;
    if (!is_transfer)
        g_hash_table_insert(finder->blockers, (void *)arena_text(arena, key),
                            arena_copy(arena, wait, sizeof *wait));
}

static uint64_t first_lacking(const struct finder *finder, const struct communicator *communicator)
{
    const struct member *fewest = g_hash_table_lookup(finder->fewest, communicator);
    if (!fewest) {
        FOR_EACH (const struct member, member, communicator->members)
            if (!fewest ||
                member_calls(member, NCCL_AllReduce, 0) < member_calls(fewest, NCCL_AllReduce, 0))
                fewest = member;
        g_hash_table_insert(finder->fewest, (void *)communicator, (void *)fewest);
    }
    return member_calls(fewest, NCCL_AllReduce, 0) + 1;
}

/* Of a group or a graph, the call that waits is the first that some rank has not made. */
static struct wait wait_in(const struct finder *finder, const struct rank *rank,
                           const struct nccl_work *work)
{
    const struct member *member = rank_member(rank, work->communicator);
    struct wait wait = {{member, work->function, work->peer, work->sequence}, .work = work};
    uint64_t lacking = first_lacking(finder, member->communicator);
    if (nccl_is_collective(work->function) && lacking - work->sequence < work->calls)
        wait.place.sequence = lacking;
    return wait;
}

/* The page lists only the first sends and receives of a large group. */
static void try_other_peers(const struct finder *finder, struct wait *wait)
{
    const struct member *member = wait->place.member;
    FOR_EACH (const struct member, peer, member->communicator->members) {
        for (unsigned function = NCCL_Send; function <= NCCL_Recv; function++) {
            unsigned theirs = transfer_counterpart(function);
            uint64_t lacking = member_calls(peer, theirs, member->facts->rank) + 1;
            if (wait->blockers->len || member_may_have_more(peer, theirs, member->facts->rank) ||
                member_calls(member, function, peer->facts->rank) < lacking)
                continue;
            wait->place = (struct call_place){member, function, peer->facts->rank, lacking};
            find_blockers(finder, wait);
        }
    }
}

/* Without any blockers, the wait is that of its oldest call. */
static struct wait *find_wait(const struct finder *finder, const struct rank *rank)
{
    struct arena *arena = finder->team->arena;
    struct wait *oldest = NULL;
    FOR_EACH (const struct nccl_work, work, rank->unfinished) {
        struct wait wait = wait_in(finder, rank, work);
        if (wait.place.member->communicator->is_ambiguous)
            continue;
        if (work->function >= NCCL_CommFinalize)
            wait.blockers = arena_list(arena);
        else
            find_blockers(finder, &wait);
        /* A later call is queued on every rank, which says nothing. */
        if (wait.blockers->len && (!wait.are_behind || !oldest || oldest->work->time == work->time))
            return arena_copy(arena, &wait, sizeof wait);
        oldest = oldest ? oldest : arena_copy(arena, &wait, sizeof wait);
    }
    if (oldest && nccl_is_transfer(oldest->place.function))
        try_other_peers(finder, oldest);
    return oldest;
}

/* A rank that waits for others in ncclCommDestroy has stopped calling, which is what matters. */
static bool is_in_call(const struct rank *rank)
{
    return rank->wait && rank_is_waiting(rank) && rank->wait->place.function < NCCL_CommFinalize;
}

static bool is_blocked(const struct rank *rank)
{
    return !rank->trouble && rank->wait && rank->wait->blockers->len;
}

static int suspicion(const struct rank *rank)
{
    return rank->trouble ? 2 : !is_in_call(rank);
}

/* A wait that only such ranks hold up is nearest to the cause. */
static bool is_direct(const struct wait *wait)
{
    FOR_EACH (const struct rank, blocker, wait->blockers)
        if (is_blocked(blocker))
            return false;
    return true;
}

/* Whether the rank made the other's call too, after the one that it waits in. */
static bool waits_earlier(const struct rank *rank, const struct rank *other)
{
    struct call_place theirs = other->wait->place;
    FOR_EACH (const struct member, member, rank->members) {
        const struct nccl_work *work =
            member->communicator == theirs.member->communicator &&
                    nccl_is_collective(theirs.function)
                ? member_work(member, theirs.function, 0, theirs.sequence)
                : NULL;
        if (work && work->time > rank->wait->work->time)
            return true;
    }
    return false;
}

static void find_holder(GPtrArray *queue, struct blockage *found)
{
    g_autoptr(GHashTable) followed = g_hash_table_new(NULL, NULL);
    int best = -1;
    for (guint next = 0; next < queue->len; next++) {
        struct rank *waiter = queue->pdata[next];
        if (!g_hash_table_add(followed, (void *)waiter->wait->blockers))
            continue;
        bool direct = is_direct(waiter->wait);
        bool earlier = found->waiter && waits_earlier(waiter, found->waiter);
        FOR_EACH (struct rank, blocker, waiter->wait->blockers) {
            if (is_blocked(blocker) && !blocker->visited) {
                blocker->visited = true;
                g_ptr_array_add(queue, blocker);
            } else if (!is_blocked(blocker) && 2 * suspicion(blocker) + direct + earlier > best) {
                best = 2 * suspicion(blocker) + direct;
                *found = (struct blockage){BLOCKAGE_RANK, waiter, .holder = blocker};
                earlier = false;
            }
        }
    }
}

static struct blockage find_cycle(struct arena *arena, struct rank *rank)
{
    GPtrArray *path = arena_list(arena);
    guint start;
    for (; !g_ptr_array_find(path, rank, &start); rank = rank->wait->blockers->pdata[0])
        g_ptr_array_add(path, rank);
    g_ptr_array_remove_range(path, 0, start);
    /* A call that a rank has not made at all is the likelier mistake. */
    for (guint turns = 0; turns < path->len && rank->wait->are_behind; turns++) {
        g_ptr_array_add(path, g_ptr_array_steal_index(path, 0));
        rank = path->pdata[0];
    }
    return (struct blockage){BLOCKAGE_CYCLE, rank, .path = path};
}

static struct blockage follow(const struct team *team, bool only_hung)
{
    g_autoptr(GPtrArray) queue = g_ptr_array_new();
    FOR_EACH (struct rank, rank, team->ranks)
        if ((rank->visited = is_blocked(rank) && (rank->trigger || !only_hung)))
            g_ptr_array_add(queue, rank);
    struct blockage found = {0};
    find_holder(queue, &found);
    if (!found.holder && queue->len)
        return find_cycle(team->arena, queue->pdata[0]);
    if (found.holder && !suspicion(found.holder))
        return (struct blockage){BLOCKAGE_CALL, .waiter = found.holder};
    return found;
}

static bool has_exited_before(const struct rank *rank, const struct rank *waiter)
{
    return rank->process->progress.exited && !rank->death && waiter->wait->place.sequence &&
           !process_exits_find(rank->process->trace->process_exits->exits, rank->process) &&
           !waiter->process->progress.exited && !waiter->trigger &&
           (!waiter->ended ||
            rank_time(rank, rank->ended) + SECOND / 4 < rank_time(waiter, waiter->ended));
}

struct blockage team_find_blockage(const struct team *team)
{
    struct arena *arena = team->arena;
    struct finder finder = {team, arena_table(arena, g_str_hash, g_str_equal),
                            arena_table(arena, NULL, NULL)};
    FOR_EACH (struct rank, rank, team->ranks)
        rank->wait = find_wait(&finder, rank);
    /* For a rank that has failed or gone, even a short wait is an endless one. */
    struct blockage found = follow(team, false);
    if (found.holder && (found.holder->trouble || has_exited_before(found.holder, found.waiter)))
        return found;
    found = follow(team, true);
    FOR_EACH (struct rank, rank, team->ranks)
        if (!found.kind && rank->trigger && rank->wait && !rank->trouble)
            found = (struct blockage){BLOCKAGE_CALL, .waiter = rank};
    return found;
}
