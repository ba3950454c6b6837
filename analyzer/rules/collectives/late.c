/* A wait that outlasted --hang-timeout and then ended is put down to the rank that came late. */
#include "analyzer/rules/collectives/describe.h"
#include "common/text.h"
#include "format/time_units.h"

static const struct nccl_work *work_of(const struct rank *rank, const struct finding *hang)
{
    FOR_EACH (const struct nccl_work, work, rank->process->collectives->finished)
        FOR_EACH (const struct culprit, culprit, hang->culprits)
            if (work->stream == culprit->op->stream && work->index == culprit->op->index &&
                nccl_is_collective(work->function) && rank_member(rank, work->communicator))
                return work;
    return NULL;
}

/* On the job's clock, or 0 if that is no longer known. */
static uint64_t time_of_call(const struct member *member, uint64_t sequence)
{
    FOR_EACH (const struct nccl_work, work, member->rank->process->collectives->finished)
        if (work->communicator == member->facts->id && nccl_is_collective(work->function) &&
            sequence - work->sequence < work->calls)
            return rank_time(member->rank, work->time);
    return 0;
}

void describe_late_arrival(const struct team *team, const struct rank *rank, struct finding *hang)
{
    const struct nccl_work *work = rank->members->len ? work_of(rank, hang) : NULL;
    if (!work)
        return;
    struct call_place place = {rank_member(rank, work->communicator), work->function, 0,
                               work->sequence};
    const struct member *last = place.member;
    FOR_EACH (const struct member, member, place.member->communicator->members)
        if (time_of_call(member, place.sequence) > time_of_call(last, place.sequence))
            last = member;
    uint64_t lag = time_of_call(last, place.sequence) - rank_time(rank, work->time);
    if (lag < SECOND / 2)
        return;
    place.member = last;
    const char *length = finding_keep(hang, format_duration(lag));
    struct rank_group group = group_of_call(team->arena, place);
    group.text = arena_printf(team->arena, "%s %s late", group.text, length);
    hang->collective = collective_create(team->arena, place);
    collective_add(team->arena, hang->collective, last->rank, group);
    g_ptr_array_set_size(hang->culprits, 0);
    finding_title(hang, "rank %d kept others waiting in %s for %s", last->rank->number,
                  place_describe_call(team->arena, place), length);
}
