#include "analyzer/rules/collectives/compare.h"

#include <string.h>

#include "analyzer/symbols/symbols.h"

enum { SHIFT_SOUGHT = 20000 };

static unsigned plain_reduction(const struct logged_call *call)
{
    return call->reduction == REDUCTION_OWN ? 0 : call->reduction;
}

/* Data that is only moved may be bytes to one side. */
static bool is_same_data(const struct logged_call *a, const struct logged_call *b)
{
    unsigned size = nccl_type_size(a->type), other = nccl_type_size(b->type);
    return !nccl_reduces(a->function) && a->count * size == b->count * other &&
           (size == 1 || other == 1);
}

const char *calls_differ_in(const struct logged_call *a, const struct logged_call *b)
{
    bool is_transfer = nccl_is_transfer(a->function);
    if (!is_transfer && a->function != b->function)
        return "operation";
    if ((a->type != b->type || a->count != b->count) && !is_same_data(a, b))
        return a->type != b->type ? "type" : "count";
    if (!is_transfer && a->peer != b->peer)
        return "root";
    return plain_reduction(a) != plain_reduction(b) ? "reduction" : NULL;
}

struct comparison {
    const struct series *a, *b;
    uint64_t differs; /* the first call that does, or 0 */
    uint64_t lost_from, lost_to;
    bool is_loose; /* some calls agreed and were not equal, so the digests mean nothing */
};

static void compare_digests(struct comparison *pair, uint64_t from, uint64_t next)
{
    uint32_t a, b;
    if (!pair->lost_from && !pair->is_loose && series_digest(pair->a, next, &a) &&
        series_digest(pair->b, next, &b) && a != b) {
        pair->lost_from = from;
        pair->lost_to = next - 1;
    }
}

/* Two runs that agree for as long as their periods together agree throughout. */
static void compare_series(struct comparison *pair, uint64_t limit)
{
    for (uint64_t agreed = 0, at = 1; at < limit && !pair->differs;) {
        const struct call_run *a = series_run_from(pair->a, at), *b = series_run_from(pair->b, at);
        if (!a || !b)
            break;
        uint64_t first = MAX(a->first, b->first);
        if (first > at) {
            at = first;
            continue;
        }
        if (at > agreed + 1 && !nccl_is_transfer(run_call(pair->a, a, at)->function))
            compare_digests(pair, agreed + 1, at);
        uint64_t end = MIN(MIN(a->first + a->length, b->first + b->length), limit);
        for (uint64_t stop = MIN(end, at + a->period + b->period); at < stop; at++) {
            const struct logged_call *x = run_call(pair->a, a, at), *y = run_call(pair->b, b, at);
            if (x->count == y->count && log_shape(x) == log_shape(y))
                continue;
            if (calls_differ_in(x, y)) {
                pair->differs = at;
                break;
            }
            pair->is_loose = true;
        }
        agreed = (at = end) - 1;
    }
    if (pair->is_loose)
        pair->lost_from = 0;
}

/* The longest series stands for the others, which all agree as far as they agree with it. */
static struct mismatch compare_collectives(const struct communicator *communicator)
{
    const struct member *longest = NULL;
    FOR_EACH (const struct member, member, communicator->members)
        if (member->collectives &&
            (!longest || member->collectives->length > longest->collectives->length))
            longest = member;
    struct mismatch found = {0};
    FOR_EACH (const struct member, member, communicator->members) {
        if (member == longest || !longest)
            continue;
        struct comparison pair = {.a = longest->collectives, .b = member->collectives};
        compare_series(&pair, found.place.sequence ? found.place.sequence : UINT64_MAX);
        if (pair.differs || (pair.lost_from && !found.place.member))
            found = (struct mismatch){
                {member, NCCL_AllReduce, 0, pair.differs}, longest, pair.lost_from, pair.lost_to};
    }
    return found;
}

/* Roughly how many calls its process had made by then. Ranks count nearly alike. */
static uint64_t moment_of(const struct mismatch *mismatch)
{
    const struct call_place *place = &mismatch->place;
    uint64_t sequence = mismatch->lost_from ? mismatch->lost_to + 1 : place->sequence;
    const struct call_run *run =
        series_run_from(member_series(place->member, place->function, place->peer), sequence);
    double part = (double)(sequence - run->first) / (double)MAX(run->length - 1, 1);
    return run->began + (uint64_t)(part * (double)(run->ended - run->began));
}

static void keep_earlier(struct mismatch *kept, struct mismatch found)
{
    if (found.place.member && (!kept->place.member || moment_of(&found) < moment_of(kept)))
        *kept = found;
}

typedef void transfer_visitor(struct call_place place, const struct member *peer, void *data);

static void visit_transfers(const struct team *team, transfer_visitor *visit, void *data)
{
    FOR_EACH (const struct rank, rank, team->ranks) {
        if (!rank->members->len)
            continue;
        GHashTableIter iterator;
        g_hash_table_iter_init(&iterator, rank->process->collectives->series);
        for (const struct series *series;
             g_hash_table_iter_next(&iterator, (void **)&series, NULL);) {
            const struct logged_call *call =
                series->run_count ? run_call(series, series->runs, series->runs->first) : NULL;
            const struct member *member = call && nccl_is_transfer(call->function)
                                              ? rank_member(rank, call->communicator)
                                              : NULL;
            const struct member *peer = member && !member->communicator->is_ambiguous
                                            ? communicator_member(member->communicator, call->peer)
                                            : NULL;
            if (peer)
                visit((struct call_place){member, call->function, call->peer, 0}, peer, data);
        }
    }
}

static void compare_transfers(struct call_place place, const struct member *peer, void *first)
{
    if (place.function != NCCL_Send)
        return;
    struct comparison pair = {.a = member_series(place.member, NCCL_Send, place.peer),
                              .b = member_series(peer, NCCL_Recv, place.member->facts->rank)};
    compare_series(&pair, UINT64_MAX);
    place.sequence = pair.differs;
    if (pair.differs)
        keep_earlier(first, (struct mismatch){place, .other = peer});
}

struct mismatch team_find_mismatch(const struct team *team)
{
    struct mismatch first = {0};
    FOR_EACH (const struct communicator, communicator, team->communicators)
        keep_earlier(&first, compare_collectives(communicator));
    visit_transfers(team, compare_transfers, &first);
    return first;
}

static bool has_left_in_peace(const struct member *member)
{
    const struct process *process = member->rank->process;
    return process->progress.exited && process->trace->finished &&
           !trace_command_failed(process->trace) && !member->rank->error &&
           (!member->end || member->end->as.communicator_end.function < NCCL_CommAbort);
}

static void check_surplus(struct call_place place, const struct member *peer, void *data)
{
    struct call_place *found = data;
    unsigned theirs =
        nccl_is_transfer(place.function) ? transfer_counterpart(place.function) : place.function;
    int rank = place.member->facts->rank;
    place.sequence = member_calls(peer, theirs, rank) + 1;
    if (!found->member &&
        series_call(member_series(place.member, place.function, place.peer), place.sequence) &&
        !member_may_have_more(peer, theirs, rank) && has_left_in_peace(peer) &&
        has_left_in_peace(place.member))
        *found = place;
}

struct call_place team_find_surplus(const struct team *team)
{
    struct call_place found = {0};
    FOR_EACH (const struct communicator, communicator, team->communicators) {
        const struct member *most = communicator->members->pdata[0], *fewest = most;
        FOR_EACH (const struct member, member, communicator->members) {
            uint64_t calls = member_calls(member, NCCL_AllReduce, 0);
            most = calls > member_calls(most, NCCL_AllReduce, 0) ? member : most;
            fewest = calls < member_calls(fewest, NCCL_AllReduce, 0) ? member : fewest;
        }
        check_surplus((struct call_place){most, .function = NCCL_AllReduce}, fewest, &found);
    }
    visit_transfers(team, check_surplus, &found);
    return found;
}

static const struct stack *stack_of(const struct member *member, uint64_t sequence)
{
    const struct logged_call *call = series_call(member->collectives, sequence);
    return call ? process_stack(member->rank->process, call->stack) : NULL;
}

static bool is_same_address(const struct address *a, const struct address *b)
{
    return a->object && b->object ? a->value - a->object->bias == b->value - b->object->bias
                                  : a->object == b->object;
}

bool is_same_place(const struct stack *a, const struct stack *b)
{
    if (!a || !b)
        return false;
    if (a->script && b->script) {
        bool same = a->script->len == b->script->len;
        for (guint i = 0; same && i < a->script->len; i++) {
            const struct frame *x = a->script->pdata[i], *y = b->script->pdata[i];
            same = x->line == y->line && strcmp(x->file, y->file) == 0;
        }
        return same;
    }
    bool same = a->count == b->count;
    for (size_t i = 0; same && i < a->count; i++)
        same = is_same_address(&a->addresses[i], &b->addresses[i]);
    return same;
}

uint64_t find_shift(const struct member *ahead, const struct member *behind, uint64_t sequence)
{
    uint64_t at = sequence;
    while (at > 1 && sequence - at < SHIFT_SOUGHT &&
           is_same_place(stack_of(ahead, at), stack_of(behind, at - 1)))
        at--;
    bool parts = at < sequence && stack_of(ahead, at) && stack_of(behind, at) &&
                 !is_same_place(stack_of(ahead, at), stack_of(behind, at));
    return parts && (at == 1 || is_same_place(stack_of(ahead, at - 1), stack_of(behind, at - 1)))
               ? at
               : 0;
}
