#include "analyzer/rules/collectives/describe.h"

#include <inttypes.h>
#include <signal.h>
#include <string.h>

#include "analyzer/model/job.h"
#include "analyzer/model/test_spans.h"
#include "analyzer/rules/faults/hang_work.h"
#include "common/text.h"
#include "format/time_units.h"

enum { LINKS_SHOWN = 4, OTHER_WAITS_SHOWN = 2 };

static const char *duration(const struct finding *finding, uint64_t nanoseconds)
{
    return finding_keep(finding, format_duration(nanoseconds));
}

static const struct rank_group *first_group(const struct finding *finding)
{
    return finding->collective->groups->pdata[0];
}

static const struct rank *longest_waiting(const struct team *team)
{
    const struct rank *longest = NULL;
    FOR_EACH (const struct rank, rank, team->ranks)
        if (rank->trigger && (!longest || rank->waited > longest->waited))
            longest = rank;
    return longest;
}

/* The finding is about `subject`, and is told apart by the lines of its first groups. */
static struct finding *create(const struct team *team, enum finding_kind kind,
                              const struct rank *subject, struct collective *collective)
{
    const struct process *process = subject->process;
    const struct nccl_work *work = subject->unfinished->len ? subject->unfinished->pdata[0] : NULL;
    struct finding *finding =
        finding_create(team->arena, kind, process, work ? work->time : process->last_time);
    finding->collective = collective;
    if (work || !process->progress.exited)
        finding->test = process_last_test(process);
    for (guint i = 0; i < MIN(collective->groups->len, 2); i++) {
        struct rank_group *group = collective->groups->pdata[i];
        finding_identify(finding, "%s", group->function ? group->function : "");
        finding_identify_site(finding, group->stack, NULL);
        group->is_at_first_place = i && is_same_place(group->stack, first_group(finding)->stack);
    }
    return finding;
}

static const struct rank *rank_in(const struct team *team, const struct rank_group *group)
{
    FOR_EACH (const struct rank, rank, team->ranks)
        if (rank_set_has(group->ranks, rank->number))
            return rank;
    return team->ranks->pdata[0];
}

/* Their numbers are known only if the communicator is the whole job's. */
static const char *describe_unseen(struct arena *arena, const struct member *member,
                                   const struct rank_set *seen, int count)
{
    struct membership job;
    if (!process_membership(member->rank->process, &job) ||
        job.size != member->communicator->size || rank_set_count(seen) + count != job.size)
        return arena_printf(arena, " and %d more that this report lacks", count);
    return arena_printf(arena, ", and also %s, which this report lacks",
                        rank_set_describe_others(seen, job.size));
}

static void note_communicator(const struct team *team, struct finding *finding,
                              const struct member *member)
{
    const struct communicator *communicator = member->communicator;
    const struct member *first = communicator->members->pdata[0];
    struct rank_set *ranks = rank_set_create(finding->arena);
    FOR_EACH (const struct member, each, communicator->members)
        rank_set_add(ranks, each->rank->number);
    int unseen = communicator->size - (int)communicator->members->len;
    if (team->communicators->len == 1 && !unseen)
        return;
    finding_note(finding, "communicator %u has %s%s, and was made%s", first->facts->id,
                 rank_set_describe(ranks),
                 unseen ? describe_unseen(finding->arena, member, ranks, unseen) : "",
                 first->facts->stack ? finding_place(finding, process_stack(first->rank->process,
                                                                            first->facts->stack))
                                     : " at an unknown place");
}

static void note_error(const struct team *team, struct finding *finding)
{
    const struct rank *first = NULL;
    FOR_EACH (const struct rank, rank, team->ranks)
        if (rank->error && rank->trouble != finding &&
            (!first || rank_time(rank, rank->error->time) < rank_time(first, first->error->time)))
            first = rank;
    if (!first)
        return;
    const struct event_nccl_error *error = &first->error->as.nccl_error;
    finding_note(finding, "NCCL told rank %d: %s (%d)%s%s", first->number, error->meaning,
                 error->code, *error->text ? ": " : "", error->text);
    finding_detail(finding, "nccl_error", error->text);
}

static void note_ending(struct finding *finding, const struct rank *rank)
{
    const struct stall *stall = rank->stall;
    finding_detail(finding, "trigger", rank->trigger);
    finding_detail(finding, "stalled_seconds",
                   arena_printf(finding->arena, "%.1f", (double)rank->waited / SECOND));
    if (stall && stall->killed)
        finding_note(finding, "cutrace ended the command for it (--hang-kill)");
    else if (rank->gave_up && !rank->error)
        finding_note(finding, "rank %d then aborted the communicator", rank->number);
    else if (stall && stall->signal)
        finding_note(finding, "the run was interrupted by %s", stall_signal_name(stall));
}

static void note_watchdogs(const struct team *team, struct finding *finding)
{
    struct rank_set *aborted = rank_set_create(finding->arena);
    FOR_EACH (const struct rank, rank, team->ranks)
        if (rank->death && rank->death->signal == SIGABRT && rank->trouble != finding &&
            rank_is_waiting(rank))
            rank_set_add(aborted, rank->number);
    if (rank_set_count(aborted))
        finding_note(finding, "%s then died of SIGABRT, probably from a watchdog",
                     rank_set_describe(aborted));
}

/* Those that wait in other calls, for the ranks that the groups name. */
static void note_other_waits(const struct team *team, struct finding *finding)
{
    struct collective others = {.groups = arena_list(finding->arena)};
    FOR_EACH (const struct rank, rank, team->ranks) {
        bool named = false;
        FOR_EACH (const struct rank_group, group, finding->collective->groups)
            named |= rank_set_has(group->ranks, rank->number);
        if (!named && rank->wait && rank_is_waiting(rank) && !rank->trouble) {
            struct rank_group group = group_of_call(finding->arena, rank->wait->place);
            group.text = arena_printf(finding->arena, "%s%s", group.function,
                                      finding_place(finding, group.stack));
            collective_add(finding->arena, &others, rank, group);
        }
    }
    for (guint i = 0; i < MIN(others.groups->len, OTHER_WAITS_SHOWN); i++) {
        const struct rank_group *group = others.groups->pdata[i];
        finding_note(finding, "%s waited in turn, in %s", rank_set_describe(group->ranks),
                     group->text);
    }
}

static void note_aftermath(const struct team *team, struct finding *finding)
{
    const struct rank *longest = longest_waiting(team);
    note_other_waits(team, finding);
    note_error(team, finding);
    if (longest && !finding_has_detail(finding, "trigger"))
        note_ending(finding, longest);
    note_watchdogs(team, finding);
}

static void note_hung(const struct team *team, struct finding *finding)
{
    const struct rank *longest = longest_waiting(team);
    struct rank_set *hung = rank_set_create(finding->arena);
    FOR_EACH (const struct rank, rank, team->ranks)
        if (rank_is_waiting(rank))
            rank_set_add(hung, rank->number);
    if (!longest || !rank_set_count(hung))
        return;
    bool elsewhere = longest->wait &&
                     longest->wait->place.sequence != finding->collective->sequence &&
                     finding->certainty == CERTAINTY_PROVEN;
    finding_note(finding, "%s then hung for %s%s%s", rank_set_describe(hung),
                 duration(finding, longest->waited), elsewhere ? ", in " : "",
                 elsewhere ? place_describe(finding->arena, longest->wait->place) : "");
    finding_detail(finding, "ranks_hung", strchr(rank_set_describe(hung), ' ') + 1);
}

static void note_empty_call(struct finding *finding, struct call_place place)
{
    FOR_EACH (const struct member, member, place.member->communicator->members) {
        const struct process *process = member->rank->process;
        const GPtrArray *events = process_events(process, EVENT_nccl_empty_call);
        FOR_EACH (const struct event, event, events) {
            const struct event_nccl_empty_call *call = &event->as.nccl_empty_call;
            if (call->communicator != member->facts->id || call->sequence != place.sequence)
                continue;
            finding_note(finding,
                         "before that, rank %d called %s%s with a count of 0, which NCCL skips",
                         member->rank->number, nccl_function_name(call->function),
                         finding_place(finding, process_stack(process, call->stack)));
            return;
        }
    }
}

static bool note_shift(struct finding *finding, const struct member *ahead,
                       const struct member *behind, uint64_t sequence)
{
    uint64_t at = find_shift(ahead, behind, sequence);
    if (!at)
        return false;
    struct rank_group extra =
        group_of_call(finding->arena, (struct call_place){ahead, NCCL_AllReduce, 0, at});
    finding_note_stack(finding, extra.stack,
                       "they probably parted at collective %" PRIu64 ": rank %d made a call%s that "
                       "rank %d did not, and NCCL paired it with one that looks the same",
                       at, ahead->rank->number, finding_place(finding, extra.stack),
                       behind->rank->number);
    finding_detail(finding, "parted_at", arena_printf(finding->arena, "%" PRIu64, at));
    return true;
}

static bool is_repeated_next(const struct member *ahead, const struct member *behind,
                             uint64_t sequence)
{
    const struct logged_call *next = series_call(ahead->collectives, sequence + 1);
    const struct logged_call *own = series_call(behind->collectives, sequence);
    return next && own && !calls_differ_in(next, own) &&
           is_same_place(process_stack(ahead->rank->process, next->stack),
                         process_stack(behind->rank->process, own->stack));
}

static void note_skip(struct finding *finding, const struct member *ahead,
                      const struct member *behind, uint64_t sequence)
{
    const struct logged_call *skipped = series_call(ahead->collectives, sequence);
    finding_note(finding,
                 "rank %d probably skipped the call%s: it made the one that rank %d makes next",
                 behind->rank->number,
                 finding_place(finding, process_stack(ahead->rank->process, skipped->stack)),
                 ahead->rank->number);
}

static bool are_alike(const struct member *a, uint64_t at, const struct member *b, uint64_t other)
{
    const struct logged_call *x = series_call(a->collectives, at),
                             *y = series_call(b->collectives, other);
    return x && y && !calls_differ_in(x, y);
}

static bool is_swap(const struct member *a, const struct member *b, uint64_t at)
{
    return are_alike(a, at, b, at + 1) && are_alike(a, at + 1, b, at) &&
           (are_alike(a, at + 2, b, at + 2) ||
            (a->collectives->length == at + 1 && b->collectives->length == at + 1));
}

static void explain_collective(struct finding *finding, struct mismatch mismatch, const char *what)
{
    const struct member *a = mismatch.place.member, *b = mismatch.other;
    uint64_t sequence = mismatch.place.sequence;
    const struct logged_call *x = series_call(a->collectives, sequence),
                             *y = series_call(b->collectives, sequence);
    bool same_line = is_same_place(process_stack(a->rank->process, x->stack),
                                   process_stack(b->rank->process, y->stack));
    note_empty_call(finding, mismatch.place);
    if (same_line) {
        finding_help(finding, "give that call the same %s on every rank%s", what,
                     g_str_equal(what, "count") ? "; pad data whose size varies" : "");
        return;
    }
    finding_title(finding, "the ranks made different calls as %s",
                  place_describe(finding->arena, mismatch.place));
    /* In a loop of two calls, each side makes the other's next. Only the totals tell them apart. */
    bool a_leads = is_repeated_next(a, b, sequence), b_leads = is_repeated_next(b, a, sequence);
    if (a_leads && b_leads) {
        a_leads = a->collectives->length > b->collectives->length;
        b_leads = a->collectives->length < b->collectives->length;
    }
    if (x->flags & y->flags & LOG_REPLAYED)
        finding_note(finding,
                     "they probably launched different graphs; the lines are the captures'");
    else if (is_swap(a, b, sequence))
        finding_note(finding, "they make these two calls in opposite orders");
    else if (!note_shift(finding, a, b, sequence) && !note_shift(finding, b, a, sequence) &&
             (a_leads || b_leads))
        note_skip(finding, a_leads ? a : b, a_leads ? b : a, sequence);
    finding_help(finding, "every rank must make the same collectives in the same order: look for a "
                          "branch that depends on the rank or on its data");
}

static struct finding *describe_lost(const struct team *team, struct mismatch mismatch)
{
    const struct rank *rank = mismatch.place.member->rank;
    mismatch.place.sequence = mismatch.lost_from;
    struct finding *finding = create(team, FINDING_COLLECTIVE_MISMATCH, rank,
                                     collective_create(team->arena, mismatch.place));
    finding->certainty = CERTAINTY_LIKELY;
    finding_title(finding,
                  "ranks %d and %d differ somewhere in collectives %" PRIu64 " to %" PRIu64
                  " of communicator %u",
                  mismatch.other->rank->number, rank->number, mismatch.lost_from, mismatch.lost_to,
                  finding->collective->communicator);
    finding_note(finding, "a checksum shows that; the calls varied too much for all to be kept");
    finding_help(finding, "for the call itself, end a run soon after that point");
    return finding;
}

struct finding *describe_mismatch(const struct team *team, struct mismatch mismatch)
{
    struct call_place place = mismatch.place;
    if (!place.sequence)
        return describe_lost(team, mismatch);
    bool is_transfer = nccl_is_transfer(place.function);
    struct collective *collective = collective_at(team, place);
    collective->is_partial = false;
    const struct series *theirs = member_series(
        mismatch.other, is_transfer ? NCCL_Recv : place.function, place.member->facts->rank);
    const char *what = calls_differ_in(
        series_call(member_series(place.member, place.function, place.peer), place.sequence),
        series_call(theirs, place.sequence));
    struct finding *finding = create(team, FINDING_COLLECTIVE_MISMATCH,
                                     rank_in(team, collective->groups->pdata[0]), collective);
    finding_title(finding, "%s differ in the %s of %s",
                  is_transfer ? "the send and the receive" : "the ranks", what,
                  place_describe(finding->arena, place));
    finding_detail(finding, "differs", what);
    if (mismatch.lost_from)
        finding_note(finding,
                     "they also differed in collectives %" PRIu64 " to %" PRIu64
                     ", which were not kept",
                     mismatch.lost_from, mismatch.lost_to);
    if (is_transfer)
        finding_help(finding, "give a send and its receive the same count and type; NCCL pairs "
                              "them only by their order");
    else
        explain_collective(finding, mismatch, what);
    bool finished = false;
    FOR_EACH (const struct rank_group, group, collective->groups)
        finished |= group->state == CALL_FINISHED;
    if (finished)
        finding_note(finding, "NCCL finished the call all the same, so its result, and what "
                              "followed from it, is probably wrong");
    note_communicator(team, finding, place.member);
    note_hung(team, finding);
    note_aftermath(team, finding);
    return finding;
}

static const struct member *first_absent(struct call_place place)
{
    FOR_EACH (const struct member, member, place.member->communicator->members)
        if (member_calls(member, NCCL_AllReduce, 0) < place.sequence)
            return member;
    return NULL;
}

static void explain_absence(struct finding *finding, struct call_place place)
{
    const struct member *absent = nccl_is_collective(place.function) ? first_absent(place) : NULL;
    if (!absent)
        return;
    note_empty_call(finding, place);
    note_shift(finding, place.member, absent, place.sequence);
}

static const char *ranks_that(const struct finding *finding, bool called)
{
    struct rank_set *ranks = rank_set_create(finding->arena);
    FOR_EACH (const struct rank_group, group, finding->collective->groups)
        if ((group->state != CALL_ABSENT) == called)
            rank_set_add_all(ranks, group->ranks);
    return rank_set_describe(ranks);
}

static void put_first(struct collective *collective, const struct rank *rank)
{
    for (guint i = 0; i < collective->groups->len; i++)
        if (rank_set_has(((struct rank_group *)collective->groups->pdata[i])->ranks, rank->number))
            g_ptr_array_insert(collective->groups, 0,
                               g_ptr_array_steal_index(collective->groups, i));
}

struct finding *describe_surplus(const struct team *team, struct call_place place,
                                 const struct rank *leaver)
{
    struct collective *collective = collective_at(team, place);
    collective->is_partial = false;
    if (leaver)
        put_first(collective, leaver);
    struct finding *finding = create(team, FINDING_COLLECTIVE_MISMATCH,
                                     rank_in(team, collective->groups->pdata[0]), collective);
    finding_title(finding, "%s left without joining %s in %s", ranks_that(finding, false),
                  ranks_that(finding, true), place_describe_call(finding->arena, place));
    finding_detail(finding, "differs", "number of calls");
    explain_absence(finding, place);
    note_communicator(team, finding, place.member);
    note_hung(team, finding);
    note_aftermath(team, finding);
    if (!g_strcmp0(first_group(finding)->function, nccl_function_name(NCCL_CommAbort)))
        finding_help(finding, "look in the output of %s for the error that made it give up",
                     rank_set_describe(first_group(finding)->ranks));
    else
        finding_help(finding,
                     "every rank must make the same number of calls: look for a branch on the "
                     "rank, a loop whose length differs, or an exception that ends one early");
    return finding;
}

struct finding *describe_cycle(const struct team *team, struct blockage blockage)
{
    struct arena *arena = team->arena;
    struct call_place first = blockage.waiter->wait->place;
    struct collective *collective = collective_at(team, first);
    struct rank_set *ranks = rank_set_create(arena);
    collective->is_partial = false;
    g_ptr_array_set_size(collective->groups, 0);
    FOR_EACH (const struct rank, link, blockage.path) {
        const struct wait *wait = link->wait;
        struct rank_set *blockers = rank_set_create(arena);
        FOR_EACH (const struct rank, blocker, wait->blockers)
            rank_set_add(blockers, blocker->number);
        struct rank_group group = group_of_call(arena, wait->place);
        group.text = arena_printf(
            arena, "waited for %s, which had %s, in %s", rank_set_describe(blockers),
            wait->are_behind ? "queued the call behind a stuck one" : "not made the call",
            place_describe_call(arena, wait->place));
        FOR_EACH (const struct rank, rank, team->ranks) {
            if (rank->wait && rank->wait->blockers == wait->blockers) {
                collective_add(arena, collective, rank, group);
                rank_set_add(ranks, rank->number);
            }
        }
    }
    struct finding *finding =
        create(team, FINDING_COLLECTIVE_MISMATCH, blockage.waiter, collective);
    finding->certainty = CERTAINTY_LIKELY;
    finding_title(finding, "%s wait for each other, in calls that do not pair",
                  rank_set_describe(ranks));
    finding_detail(finding, "differs", "order");
    bool transfers = false, collectives = false;
    g_autoptr(GPtrArray) noted = g_ptr_array_new();
    FOR_EACH (const struct rank, link, blockage.path) {
        const struct member *member = link->wait->place.member;
        *(nccl_is_transfer(link->wait->place.function) ? &transfers : &collectives) = true;
        if (noted->len < LINKS_SHOWN && !g_ptr_array_find(noted, member->communicator, NULL)) {
            g_ptr_array_add(noted, member->communicator);
            note_communicator(team, finding, member);
        }
    }
    note_hung(team, finding);
    note_aftermath(team, finding);
    finding_help(finding, "%s",
                 !transfers ? "make the calls of different communicators in one order on all ranks"
                 : collectives
                     ? "give each send its receive, ahead of any collective that follows it"
                     : "give each send its receive, and put those that cross in one group "
                       "(ncclGroupStart, or PyTorch's batch_isend_irecv)");
    return finding;
}

/* Those that never called NCCL are in no communicator. */
static struct collective *collective_of_wait(const struct team *team, const struct wait *wait)
{
    struct collective *collective = collective_at(team, wait->place);
    FOR_EACH (const struct rank, blocker, wait->blockers)
        if (!wait->place.sequence &&
            !communicator_member(wait->place.member->communicator, blocker->number))
            collective_add(team->arena, collective, blocker,
                           group_of_absentee(team->arena, blocker, NULL));
    collective->is_partial = false;
    return collective;
}

struct finding *describe_absence(const struct team *team, struct blockage blockage)
{
    const struct wait *wait = blockage.waiter->wait;
    struct collective *collective = collective_of_wait(team, wait);
    put_first(collective, blockage.holder);
    struct finding *finding = create(team, FINDING_HANG, blockage.holder, collective);
    finding->certainty = CERTAINTY_LIKELY;
    finding->time = blockage.holder->process->last_time;
    finding_title(finding, "%s kept %s waiting in %s for %s",
                  rank_set_describe(first_group(finding)->ranks), ranks_that(finding, true),
                  place_describe_call(finding->arena, wait->place),
                  duration(finding, MAX(blockage.waiter->waited, longest_waiting(team)->waited)));
    explain_absence(finding, wait->place);
    if (wait->place.sequence)
        note_communicator(team, finding, wait->place.member);
    note_aftermath(team, finding);
    finding_help(finding,
                 "see what rank %d does from there: it may be stuck on the host, "
                 "have skipped the call, or need a longer timeout",
                 blockage.holder->number);
    return finding;
}

static void note_group(struct finding *finding, const struct wait *wait)
{
    if (wait->work->calls > 1)
        finding_note(finding,
                     "it is the first of %u that were started together, and any of them "
                     "may be the one",
                     wait->work->calls);
}

/* A rank is done once it has its own result, so the fault lies on the way to those that are not. */
static void set_finished_apart(struct arena *arena, struct collective *collective,
                               struct call_place place)
{
    if (!place.sequence || !nccl_is_collective(place.function))
        return;
    FOR_EACH (const struct rank_group, group, collective->groups)
        if (group->state == CALL_ABSENT)
            return;
    g_ptr_array_set_size(collective->groups, 0);
    for (int finished = 0; finished <= 1; finished++) {
        FOR_EACH (const struct member, member, place.member->communicator->members) {
            struct call_place own = {member, place.function, 0, place.sequence};
            struct rank_group group = group_of_call(arena, own);
            if (finished)
                group.text = "had finished that call";
            if ((group.state == CALL_FINISHED) == finished)
                collective_add(arena, collective, member->rank, group);
        }
    }
}

struct finding *describe_endless_call(const struct team *team, struct blockage blockage)
{
    const struct wait *wait = blockage.waiter->wait;
    struct collective *collective = collective_at(team, wait->place);
    set_finished_apart(team->arena, collective, wait->place);
    struct finding *finding = create(team, FINDING_HANG, blockage.waiter, collective);
    const char *call = place_describe_call(finding->arena, wait->place);
    const char *length = duration(finding, longest_waiting(team)->waited);
    finding->certainty = CERTAINTY_LIKELY;
    note_group(finding, wait);
    if (collective->is_partial || wait->place.function >= NCCL_CommFinalize) {
        finding_title(finding, "%s made no progress for %s", call, length);
    } else {
        finding->class = CLASS_ENVIRONMENT;
        const char *who = nccl_is_transfer(wait->place.function) ? "both ranks" : "every rank";
        if (longest_waiting(team)->waited < SECOND)
            finding_title(finding, "%s entered %s, and NCCL could not finish it", who, call);
        else
            finding_title(finding, "%s entered %s, and it made no progress for %s", who, call,
                          length);
        finding_note(finding, "the ranks' calls agree, so the network or a GPU is suspect");
    }
    note_communicator(team, finding, wait->place.member);
    note_aftermath(team, finding);
    if (collective->is_partial)
        finding_help(finding, "to see what it waits for, give cutrace report every rank's trace; "
                              "a rank with nothing to report keeps one only with -o DIR");
    else if (wait->place.function >= NCCL_CommFinalize)
        finding_help(finding, "end communicators in the same order on every rank, and destroy the "
                              "graphs that captured their calls first");
    else
        finding_help(finding, "check the links and the hosts' kernel logs (dmesg); NCCL_DEBUG=INFO "
                              "shows which interfaces NCCL chose");
    return finding;
}

void describe_victims(const struct team *team, struct blockage blockage, struct finding *cause)
{
    const struct wait *wait = blockage.waiter->wait;
    struct collective *collective = collective_of_wait(team, wait);
    struct rank_set *waiting = rank_set_create(team->arena);
    FOR_EACH (const struct rank, rank, team->ranks)
        if (rank == blockage.waiter ||
            (!rank->trouble && rank->wait && rank->wait->blockers == wait->blockers))
            rank_set_add(waiting, rank->number);
    collective->is_consequence = true;
    cause->collective = collective;
    finding_note_stack(cause, group_of_call(team->arena, wait->place).stack,
                       "%s waited for rank %d in %s%s", rank_set_describe(waiting),
                       blockage.holder->number, place_describe_call(team->arena, wait->place),
                       finding_place(cause, group_of_call(team->arena, wait->place).stack));
    finding_detail(cause, "ranks_hung", strchr(rank_set_describe(waiting), ' ') + 1);
    note_other_waits(team, cause);
    note_watchdogs(team, cause);
}
