#include "analyzer/rules/collectives/team.h"

#include <inttypes.h>

#include "analyzer/model/job.h"

struct builder {
    struct arena *arena;
    GPtrArray *ranks, *communicators;
    GHashTable *by_key;
};

static struct rank *rank_for(const struct builder *builder, const struct process *process,
                             guint first, int device)
{
    for (guint i = first; i < builder->ranks->len; i++) {
        struct rank *rank = builder->ranks->pdata[i];
        rank->device = rank->device < 0 ? device : rank->device;
        if (device < 0 || rank->device == device)
            return rank;
    }
    struct rank *rank = ARENA_NEW(builder->arena, struct rank);
    *rank = (struct rank){process, device, .members = arena_list(builder->arena), .joined = rank};
    g_ptr_array_add(builder->ranks, rank);
    return rank;
}

/* With a fixed id, a job that was restarted has the same keys again. */
static struct communicator *communicator_for(const struct builder *builder,
                                             const struct process *process,
                                             const struct event_communicator *facts)
{
    struct membership membership;
    int restarts = process_membership(process, &membership) ? membership.restarts : 0;
    g_autofree char *key = g_strdup_printf("%" PRIx64 " %d", facts->key, restarts);
    struct communicator *communicator = g_hash_table_lookup(builder->by_key, key);
    if (!communicator) {
        communicator = ARENA_NEW(builder->arena, struct communicator);
        *communicator = (struct communicator){facts->size, .members = arena_list(builder->arena)};
        g_hash_table_insert(builder->by_key, (void *)arena_text(builder->arena, key), communicator);
        g_ptr_array_add(builder->communicators, communicator);
    }
    communicator->size = MAX(communicator->size, facts->size);
    return communicator;
}

static void number_rank(struct rank *rank, bool is_alone)
{
    const struct member *largest = rank->members->pdata[0];
    FOR_EACH (const struct member, member, rank->members)
        largest = member->facts->size > largest->facts->size ? member : largest;
    int in_job = is_alone ? process_rank(rank->process) : -1;
    rank->number = in_job >= 0 ? in_job : largest->facts->rank;
}

static void add_process(const struct builder *builder, const struct process *process)
{
    const GPtrArray *made = process_events(process, EVENT_communicator);
    const GPtrArray *ends = process_events(process, EVENT_communicator_end);
    g_autoptr(GHashTable) newest = g_hash_table_new(NULL, NULL);
    g_autoptr(GHashTable) first_ends = g_hash_table_new(NULL, NULL);
    FOR_EACH (struct event, event, made)
        g_hash_table_insert(newest, GUINT_TO_POINTER(event->as.communicator.id), event);
    for (guint i = ends->len; i-- > 0;) {
        struct event *end = ends->pdata[i];
        g_hash_table_insert(first_ends, GUINT_TO_POINTER(end->as.communicator_end.id), end);
    }
    guint first = builder->ranks->len;
    FOR_EACH (const struct event, event, made) {
        const struct event_communicator *facts = &event->as.communicator;
        if (g_hash_table_lookup(newest, GUINT_TO_POINTER(facts->id)) != event || facts->rank < 0 ||
            facts->rank >= facts->size || facts->size > JOB_SIZE_MAX)
            continue;
        struct member *member = ARENA_NEW(builder->arena, struct member);
        *member = (struct member){
            .rank = rank_for(builder, process, first, facts->device),
            .communicator = communicator_for(builder, process, facts),
            .facts = facts,
            .end = g_hash_table_lookup(first_ends, GUINT_TO_POINTER(facts->id)),
            .collectives = process_series(process, nccl_series(facts->id, NCCL_AllReduce, 0))};
        g_ptr_array_add(member->rank->members, member);
        g_ptr_array_add(member->communicator->members, member);
    }
    for (guint i = first; i < builder->ranks->len; i++) {
        number_rank(builder->ranks->pdata[i], builder->ranks->len == first + 1);
        rank_read_state(builder->arena, builder->ranks->pdata[i]);
    }
}

static struct rank *leader_of(struct rank *rank)
{
    while (rank->joined != rank)
        rank = rank->joined = rank->joined->joined;
    return rank;
}

static int compare_members(const void *left, const void *right)
{
    const struct member *a = *(void *const *)left, *b = *(void *const *)right;
    return a->facts->rank - b->facts->rank;
}

static int compare_ranks(const void *left, const void *right)
{
    const struct rank *a = *(void *const *)left, *b = *(void *const *)right;
    return a->number - b->number;
}

static void join_members(struct communicator *communicator)
{
    g_ptr_array_sort(communicator->members, compare_members);
    struct member **members = (struct member **)communicator->members->pdata;
    for (guint i = 1; i < communicator->members->len; i++) {
        communicator->is_ambiguous |= members[i]->facts->rank == members[i - 1]->facts->rank;
        leader_of(members[i]->rank)->joined = leader_of(members[0]->rank);
    }
}

static char *job_of(const struct process *process, struct membership *membership)
{
    if (!process_membership(process, membership))
        return NULL;
    g_autofree char *name = membership_key(membership);
    return g_strdup_printf("%s %d", name, membership->restarts);
}

/* A rank of the job that never called NCCL may be the one that the others wait for. */
static void add_strangers(const struct builder *builder, const struct report *report)
{
    g_autoptr(GHashTable) jobs = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GHashTable) places = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    struct membership membership;
    FOR_EACH (struct rank, rank, builder->ranks) {
        char *job = job_of(rank->process, &membership);
        if (job) {
            g_hash_table_add(places, g_strdup_printf("%s %d", job, membership.rank));
            g_hash_table_insert(jobs, job, rank);
        }
    }
    FOR_EACH (const struct trace, trace, report->traces) {
        FOR_EACH (const struct process, process, trace->processes) {
            g_autofree char *job =
                process->launches || process->init ? job_of(process, &membership) : NULL;
            struct rank *colleague = job ? g_hash_table_lookup(jobs, job) : NULL;
            if (!colleague ||
                !g_hash_table_add(places, g_strdup_printf("%s %d", job, membership.rank)))
                continue;
            struct rank *rank = rank_for(builder, process, builder->ranks->len, -1);
            rank->number = membership.rank;
            rank->joined = colleague;
            rank_read_state(builder->arena, rank);
        }
    }
}

GPtrArray *teams_find(const struct report *report)
{
    struct arena *arena = report->arena;
    struct builder builder = {arena, arena_list(arena), arena_list(arena),
                              arena_table(arena, g_str_hash, g_str_equal)};
    FOR_EACH (const struct trace, trace, report->traces)
        FOR_EACH (const struct process, process, trace->processes)
            if (process->collectives)
                add_process(&builder, process);
    FOR_EACH (struct communicator, communicator, builder.communicators)
        join_members(communicator);
    if (builder.ranks->len)
        add_strangers(&builder, report);

    GPtrArray *teams = arena_list(arena);
    GHashTable *by_leader = arena_table(arena, NULL, NULL);
    g_ptr_array_sort(builder.ranks, compare_ranks);
    FOR_EACH (struct rank, rank, builder.ranks) {
        struct team *team = g_hash_table_lookup(by_leader, leader_of(rank));
        if (!team) {
            team = ARENA_NEW(arena, struct team);
            *team = (struct team){arena, arena_list(arena), arena_list(arena)};
            g_hash_table_insert(by_leader, leader_of(rank), team);
            g_ptr_array_add(teams, team);
        }
        g_ptr_array_add(team->ranks, rank);
    }
    FOR_EACH (struct communicator, communicator, builder.communicators) {
        const struct member *member = communicator->members->pdata[0];
        const struct team *team = g_hash_table_lookup(by_leader, leader_of(member->rank));
        if (!communicator->is_ambiguous)
            g_ptr_array_add(team->communicators, communicator);
    }
    FOR_EACH (const struct team, team, teams)
        team_undo_abort(team);
    return teams;
}

const struct member *communicator_member(const struct communicator *communicator, int rank)
{
    const GPtrArray *members = communicator->members;
    for (int at = MIN(rank, (int)members->len - 1); at >= 0; at--) {
        const struct member *member = members->pdata[at];
        if (member->facts->rank <= rank)
            return member->facts->rank == rank ? member : NULL;
    }
    return NULL;
}

const struct member *rank_member(const struct rank *rank, uint32_t communicator)
{
    FOR_EACH (const struct member, member, rank->members)
        if (member->facts->id == communicator)
            return member;
    return NULL;
}

const struct series *member_series(const struct member *member, unsigned function, int peer)
{
    return nccl_is_transfer(function)
               ? process_series(member->rank->process,
                                nccl_series(member->facts->id, function, peer))
               : member->collectives;
}

static bool is_of_series(const struct nccl_work *work, const struct member *member,
                         unsigned function, int peer)
{
    return work->sequence && nccl_series(work->communicator, work->function, work->peer) ==
                                 nccl_series(member->facts->id, function, peer);
}

const struct nccl_work *member_work(const struct member *member, unsigned function, int peer,
                                    uint64_t sequence)
{
    FOR_EACH (const struct nccl_work, work, member->rank->unfinished)
        if (is_of_series(work, member, function, peer) && sequence - work->sequence < work->calls)
            return work;
    return NULL;
}

bool member_may_have_more(const struct member *member, unsigned function, int peer)
{
    const struct collectives *collectives = member->rank->process->collectives;
    const struct series *series = member_series(member, function, peer);
    return !collectives->is_whole || (series ? series->may_go_on : collectives->has_hole);
}

uint64_t member_calls(const struct member *member, unsigned function, int peer)
{
    const struct series *series = member_series(member, function, peer);
    uint64_t calls = series ? series->length : 0;
    if (member_may_have_more(member, function, peer))
        FOR_EACH (const struct nccl_work, work, member->rank->unfinished)
            if (is_of_series(work, member, function, peer))
                calls = MAX(calls, work->sequence + work->calls - 1);
    return calls;
}

enum call_state member_state(const struct member *member, unsigned function, int peer,
                             uint64_t sequence)
{
    const struct nccl_work *work = member_work(member, function, peer, sequence);
    if (!work)
        return sequence > member_calls(member, function, peer) ? CALL_ABSENT : CALL_FINISHED;
    if (!work->stream)
        return CALL_IN_CALL;
    const struct nccl_work *oldest = member->rank->unfinished->pdata[0];
    return work->time == oldest->time ? CALL_STARTED : CALL_QUEUED;
}

uint64_t rank_time(const struct rank *rank, uint64_t time)
{
    return job_time(rank->process->trace, time);
}
