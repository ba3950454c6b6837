/*
 * collective-mismatch, and hangs in NCCL's calls. A team gets one verdict, which takes the place of
 * what the other rules found about the ranks that only waited.
 */
#include <signal.h>
#include <string.h>

#include "analyzer/findings/suppressions.h"
#include "analyzer/rules/collectives/describe.h"
#include "analyzer/rules/faults/unfinished_work.h"
#include "analyzer/rules/job/rank_exit.h"
#include "analyzer/rules/job/rank_root_cause.h"
#include "analyzer/rules/rules.h"
#include "common/text.h"
#include "format/time_units.h"

struct judge {
    struct report *report;
    GHashTable *findings; /* a list for each process */
    GHashTable *exits;    /* struct rank_exit, by process */
    GHashTable *absorbed; /* findings */
};

static const GPtrArray *findings_of(const struct judge *judge, const struct rank *rank)
{
    static const GPtrArray none;
    const GPtrArray *findings = g_hash_table_lookup(judge->findings, rank->process);
    return findings ? findings : &none;
}

static bool is_nccl_work(const struct rank *rank, const struct culprit *culprit)
{
    FOR_EACH (const struct nccl_work, work, rank->unfinished)
        if (work->stream == culprit->op->stream && work->index == culprit->op->index)
            return true;
    return culprit->op->kind >= OP_WAIT || strstr(culprit->name, "nccl");
}

/* Unless NCCL's work is among them, the program's own is what stands still. */
static bool is_about_own_work(const struct rank *rank, const struct finding *finding)
{
    FOR_EACH (const struct culprit, culprit, finding->culprits)
        if (is_nccl_work(rank, culprit))
            return false;
    return finding->culprits->len;
}

static bool has_waited(const struct team *team, uint64_t by)
{
    FOR_EACH (const struct rank, rank, team->ranks) {
        const struct nccl_work *work = rank->unfinished->len ? rank->unfinished->pdata[0] : NULL;
        if (work && rank->trigger && rank_time(rank, work->time) + 2 * SECOND < by)
            return true;
    }
    return false;
}

/* Whether its end came of its own accord, before any other rank's and not for a wait. */
static bool ended_first(const struct team *team, const struct rank *rank)
{
    uint64_t ended = rank_time(rank, rank->ended);
    if (!rank->ended || rank->trigger ||
        (rank->death && rank->death->signal == SIGABRT &&
         (rank_is_waiting(rank) || has_waited(team, ended))))
        return false;
    FOR_EACH (const struct rank, other, team->ranks) {
        /* A timer or a scheduler ends the ranks together, in no order. */
        bool alike = rank->death && other->death && rank->death->signal == other->death->signal;
        bool was_left = other->process->progress.exited && rank->unfinished->len && rank->death &&
                        rank->death->signal == SIGABRT;
        if (other->ended && (was_left || (other->trigger && !other->error)) &&
            rank_time(other, other->ended) < ended + (alike ? SECOND : 0))
            return false;
    }
    return true;
}

static bool stops_its_rank(const struct team *team, const struct rank *rank,
                           const struct finding *finding)
{
    const struct process *process = rank->process;
    if (finding_is(finding, FINDING_HANG) || finding_is(finding, FINDING_UNFINISHED_WORK))
        return is_about_own_work(rank, finding) && finding_has_detail(finding, "stalled_seconds") &&
               !finding_has_detail(finding, "finished_after_seconds") &&
               (finding_is(finding, FINDING_HANG) || has_waited(team, UINT64_MAX));
    if (finding->severity != SEVERITY_ERROR)
        return false;
    if (finding_may_follow_rank(finding))
        return ended_first(team, rank);
    if (finding_has_trait(finding, TRAIT_PROCESS_END) || process->progress.failed)
        return true;
    return !rank->trigger && trace_command_failed(process->trace);
}

static struct finding *describe_exit(const struct judge *judge, const struct team *team,
                                     const struct rank *rank)
{
    const struct process *process = rank->process;
    const struct rank_exit *exit = g_hash_table_lookup(judge->exits, process);
    const struct process_exit *seen =
        process_exits_find(process->trace->process_exits->exits, process);
    struct rank_exit own = {process, seen ? seen->ended : 0, seen ? seen->exit_code : 0};
    if (!exit && seen && !seen->told_to_end && own.code < SIGNALLED)
        exit = &own;
    return exit && !rank->error && ended_first(team, rank)
               ? rank_exit_describe(team->arena, exit, rank->number)
               : NULL;
}

static void find_trouble(const struct judge *judge, const struct team *team, struct rank *rank)
{
    const GPtrArray *findings = findings_of(judge, rank);
    FOR_EACH (struct finding, finding, findings)
        if (!rank->trouble && stops_its_rank(team, rank, finding))
            rank->trouble = finding;
    if (!rank->trouble)
        rank->trouble = describe_exit(judge, team, rank);
}

/* Whether it had chosen to go without the call, and was not still on its way when it was ended. */
static bool has_left(struct blockage blockage)
{
    const struct rank *holder = blockage.holder, *waiter = blockage.waiter;
    uint64_t left = holder->process->progress.exited ? holder->ended : UINT64_MAX;
    FOR_EACH (const struct member, member, holder->members)
        if (member->end && (member->communicator == waiter->wait->place.member->communicator ||
                            (holder->wait && holder->wait->place.member == member)))
            left = MIN(left, member->end->time);
    if (left == UINT64_MAX || !waiter->wait->place.sequence)
        return false;
    left = rank_time(holder, left);
    uint64_t began = rank_time(waiter, waiter->wait->work->time);
    bool interrupted = waiter->stall && waiter->stall->signal;
    return !waiter->trigger || left < began + waiter->waited / 2 || waiter->error ||
           (!interrupted && left + SECOND < began + waiter->waited);
}

static void add(const struct judge *judge, struct finding *finding)
{
    struct report *report = judge->report;
    if (!g_ptr_array_find(report->findings, finding, NULL))
        g_ptr_array_add(suppressions_cover(report, finding) ? report->suppressed : report->findings,
                        finding);
}

/* The program's own kernel stood still for as long as a watchdog would wait. */
static void promote_to_hang(struct finding *finding, const struct rank *rank)
{
    finding->kind = FINDING_HANG;
    finding->id = finding_kinds[FINDING_HANG].id;
    finding->severity = SEVERITY_ERROR;
    finding->when = WHEN_RUNNING;
    finding->may_hide_error = false;
    finding_identify(finding, "%s", finding->id);
    finding_remove_note(finding, NOTE_TOO_SHORT);
    const struct stall *stall = rank->process->stalls->pdata[rank->process->stalls->len - 1];
    finding_title(finding, "%s made no progress for %s",
                  finding->kernel ? finding->kernel : "work on the GPU",
                  finding_keep(finding, format_duration(stall->stalled)));
}

static struct finding *judge_blockage(const struct team *team, struct blockage blockage)
{
    if (blockage.kind == BLOCKAGE_CYCLE)
        return describe_cycle(team, blockage);
    const struct rank *waiter = blockage.waiter;
    bool only_failed = waiter->error && !waiter->wait->work->stream && waiter->waited < SECOND;
    if (blockage.kind == BLOCKAGE_CALL)
        return only_failed ? NULL : describe_endless_call(team, blockage);
    struct finding *trouble = blockage.holder->trouble;
    if (!trouble && has_left(blockage))
        return describe_surplus(team, waiter->wait->place, blockage.holder);
    /* An error that comes at once is not for want of a rank that was still on its way. */
    if (!trouble)
        return waiter->error && waiter->waited < SECOND ? NULL : describe_absence(team, blockage);
    if (finding_is(trouble, FINDING_UNFINISHED_WORK))
        promote_to_hang(trouble, blockage.holder);
    describe_victims(team, blockage, trouble);
    return trouble;
}

static bool only_follows(const struct rank *rank, const struct finding *finding)
{
    if (finding_is(finding, FINDING_HANG))
        return !is_about_own_work(rank, finding) &&
               !finding_has_detail(finding, "finished_after_seconds");
    return finding_is(finding, FINDING_UNFINISHED_WORK) || finding_may_follow_rank(finding);
}

static void absorb(const struct judge *judge, const struct team *team, struct finding *verdict)
{
    FOR_EACH (const struct rank, rank, team->ranks) {
        const GPtrArray *findings = findings_of(judge, rank);
        FOR_EACH (struct finding, finding, findings) {
            bool is_cause = finding == rank->trouble && finding->severity == SEVERITY_ERROR;
            if (finding == verdict || is_cause || !only_follows(rank, finding))
                continue;
            g_hash_table_add(judge->absorbed, finding);
            if (finding_is(finding, FINDING_HANG) && finding_is(verdict, FINDING_HANG) &&
                !verdict->kernel)
                verdict->kernel = finding->kernel;
        }
    }
}

static void explain_slow_waits(const struct judge *judge, const struct team *team)
{
    FOR_EACH (const struct rank, rank, team->ranks) {
        const GPtrArray *findings = findings_of(judge, rank);
        FOR_EACH (struct finding, finding, findings)
            if (finding_has_detail(finding, "finished_after_seconds"))
                describe_late_arrival(team, rank, finding);
    }
}

static void judge_team(const struct judge *judge, const struct team *team)
{
    FOR_EACH (struct rank, rank, team->ranks)
        find_trouble(judge, team, rank);
    explain_slow_waits(judge, team);
    struct blockage blockage = team_find_blockage(team);
    struct mismatch mismatch = team_find_mismatch(team);
    struct call_place surplus;
    struct finding *verdict = NULL;
    if (mismatch.place.member)
        verdict = describe_mismatch(team, mismatch);
    else if (blockage.kind)
        verdict = judge_blockage(team, blockage);
    else if ((surplus = team_find_surplus(team)).member)
        verdict = describe_surplus(team, surplus, NULL);
    if (!verdict)
        return;
    absorb(judge, team, verdict);
    add(judge, verdict);
}

void rule_collectives(struct report *report)
{
    struct arena *arena = report->arena;
    const GPtrArray *teams = teams_find(report);
    if (!teams->len)
        return;
    struct judge judge = {report, arena_table(arena, NULL, NULL), arena_table(arena, NULL, NULL),
                          arena_table(arena, NULL, NULL)};
    FOR_EACH (struct finding, finding, report->findings) {
        GPtrArray *list = g_hash_table_lookup(judge.findings, finding->process);
        if (!list)
            g_hash_table_insert(judge.findings, (void *)finding->process, list = arena_list(arena));
        g_ptr_array_add(list, finding);
    }
    const GPtrArray *exits = rank_exits_find(report);
    FOR_EACH (struct rank_exit, exit, exits)
        g_hash_table_insert(judge.exits, (void *)exit->process, exit);
    FOR_EACH (const struct team, team, teams)
        judge_team(&judge, team);
    for (guint i = report->findings->len; i-- > 0;)
        if (g_hash_table_contains(judge.absorbed, report->findings->pdata[i]))
            g_ptr_array_remove_index(report->findings, i);
}
