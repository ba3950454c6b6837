/*
 * When one rank fails, the others wait for it until something ends them. Cause and consequence are
 * told apart by kind. Times count only between processes that share a clock.
 */
#include "analyzer/rules/job/rank_root_cause.h"

#include <string.h>

#include "analyzer/findings/collective.h"
#include "analyzer/findings/suppressions.h"
#include "analyzer/model/job.h"
#include "analyzer/rules/faults/unfinished_work.h"
#include "analyzer/rules/job/rank_exit.h"
#include "analyzer/rules/rules.h"
#include "common/text.h"
#include "format/api.h"

/* A kernel that was stuck for this long before a rank failed was not waiting for that failure. */
#define LONG_BEFORE_NS UINT64_C(10000000000)

/* A finding can only follow from one that is earlier in this list, or an ending from an ending. */
enum kind {
    KIND_CAUSE,
    KIND_ENDED,   /* killed, or aborted as by a watchdog */
    KIND_STUCK,   /* in a kernel of the program's */
    KIND_WAITING, /* in a collective, or ended while it hung */
};

/* One start of one job. */
struct job {
    struct arena *arena;
    struct membership membership;
    GPtrArray *errors, *processes;
    GPtrArray *cut_off; /* notes of work that was in flight when its process ended */
    GHashTable *hung;   /* processes */
};

static bool detail_is(const struct finding *finding, const char *name, const char *value)
{
    FOR_EACH (const struct detail, detail, finding->details)
        if (strcmp(detail->name, name) == 0)
            return g_strcmp0(detail->value, value) == 0;
    return false;
}

bool finding_may_follow_rank(const struct finding *finding)
{
    if (finding->collective)
        return finding->collective->is_partial;
    if (g_strcmp0(finding->api, "nccl") == 0)
        return finding->class == CLASS_ENVIRONMENT ||
               g_strcmp0(finding->first_seen.call, "ncclCommGetAsyncError") == 0;
    if (finding_is(finding, FINDING_PROCESS_KILLED))
        return !detail_is(finding, "cause", "host-memory");
    if (finding_is(finding, FINDING_PROCESS_CRASHED))
        return detail_is(finding, "signal", "SIGABRT");
    return finding_is(finding, FINDING_HANG);
}

static enum kind kind_of(const struct job *job, const struct finding *finding)
{
    static const char *const collectives[] = {"nccl", "nvshmem"};
    if (!finding_may_follow_rank(finding))
        return KIND_CAUSE;
    if (!finding_is(finding, FINDING_HANG))
        return g_hash_table_contains(job->hung, finding->process) ? KIND_WAITING : KIND_ENDED;
    return finding->collective || (finding->kernel && HAS_ANY_PART(finding->kernel, collectives))
               ? KIND_WAITING
               : KIND_STUCK;
}

/* A rank that carried on after its error keeps nobody waiting. */
static bool stopped_its_rank(const struct job *job, const struct finding *finding)
{
    const struct process *process = finding->process;
    if (!finding->code || (!finding->api && api_error_is_sticky(finding->code)))
        return true;
    if (process->trace->exit_code == 0 || g_hash_table_contains(job->hung, process))
        return false;
    FOR_EACH (const struct error, error, process->errors)
        if (error->time == finding->time)
            return error->event->launches == process->launches || process->progress.exited;
    return true;
}

static uint64_t time_of(const struct finding *finding)
{
    return job_time(finding->process->trace, finding->time);
}

static struct finding *find_cause(const struct job *job)
{
    struct finding *cause = NULL;
    enum kind best = KIND_WAITING;
    FOR_EACH (struct finding, finding, job->errors) {
        enum kind kind = kind_of(job, finding);
        if (kind == KIND_WAITING || kind > best || !stopped_its_rank(job, finding))
            continue;
        if (!cause || kind < best || time_of(finding) < time_of(cause)) {
            cause = finding;
            best = kind;
        }
    }
    return cause;
}

static bool follows(const struct job *job, const struct finding *effect,
                    const struct finding *cause)
{
    enum kind kind = kind_of(job, effect), of_cause = kind_of(job, cause);
    bool exact = traces_share_clock(effect->process->trace, cause->process->trace);
    if (kind == KIND_ENDED)
        return exact ? effect->time > cause->time : of_cause == KIND_CAUSE;
    if (kind == KIND_STUCK && exact && effect->time + LONG_BEFORE_NS < cause->time)
        return false;
    return kind > of_cause;
}

static void demote(struct finding *effect, const struct finding *cause)
{
    effect->severity = SEVERITY_NOTE;
    effect->may_hide_error = false;
    g_ptr_array_set_size(effect->notes, 0);
    g_ptr_array_set_size(effect->help, 0);
    finding_note(effect, "this follows from the %s on rank %d", cause->id,
                 process_rank(cause->process));
    finding_detail(effect, "follows_from", cause->fingerprint);
}

/* The launcher's clean-up gets no finding of its own. */
static bool was_ended(const struct process *process)
{
    return process->progress.present && !process->progress.exited &&
           trace_command_failed(process->trace);
}

/* Whichever of the equal findings stands for the others must have the note. */
static void tell_fate(const struct job *job, const struct finding *cause,
                      const struct rank_set *ranks, const char *detail, const char *fate)
{
    if (!rank_set_count(ranks))
        return;
    const char *names = rank_set_describe(ranks);
    FOR_EACH (struct finding, finding, job->errors)
        if (strcmp(finding->fingerprint, cause->fingerprint) == 0) {
            finding_note(finding, "%s then %s", names, fate);
            finding_detail(finding, detail, strchr(names, ' ') + 1);
        }
}

static void blame(const struct job *job, const struct finding *cause)
{
    struct rank_set *failed = rank_set_create(job->arena), *hung = rank_set_create(job->arena),
                    *ended = rank_set_create(job->arena);
    rank_set_add(failed, process_rank(cause->process));
    FOR_EACH (const struct finding, finding, job->errors)
        if (!follows(job, finding, cause))
            rank_set_add(failed, process_rank(finding->process));
    FOR_EACH (struct finding, finding, job->errors) {
        int rank = process_rank(finding->process);
        if (rank_set_has(failed, rank))
            continue;
        rank_set_add(g_hash_table_contains(job->hung, finding->process) ? hung : ended, rank);
        demote(finding, cause);
    }
    FOR_EACH (const struct process, process, job->processes) {
        int rank = process_rank(process);
        if (was_ended(process) && !rank_set_has(failed, rank) && !rank_set_has(hung, rank))
            rank_set_add(ended, rank);
    }
    FOR_EACH (struct finding, finding, job->cut_off)
        if (was_ended(finding->process) && !rank_set_has(failed, process_rank(finding->process)))
            demote(finding, cause);
    tell_fate(job, cause, hung, "ranks_hung", "hung");
    tell_fate(job, cause, ended, "ranks_ended",
              rank_set_count(ended) == 1 ? "was ended" : "were ended");
}

/* With no cause in CUDA, the ranks that do not hang are where to look. */
static void point_at_absentees(const struct job *job)
{
    struct rank_set *hung = rank_set_create(job->arena), *left = rank_set_create(job->arena),
                    *idle = rank_set_create(job->arena);
    FOR_EACH (const struct process, process, job->processes)
        if (g_hash_table_contains(job->hung, process))
            rank_set_add(hung, process_rank(process));
    FOR_EACH (const struct process, process, job->processes)
        if (!rank_set_has(hung, process_rank(process)) && !process->progress.exited)
            rank_set_add(idle, process_rank(process));
    FOR_EACH (const struct process, process, job->processes) {
        int rank = process_rank(process);
        if (!rank_set_has(hung, rank) && !rank_set_has(idle, rank))
            rank_set_add(left, rank);
    }
    const char *gone = rank_set_count(left) ? rank_set_describe(left) : NULL;
    const char *elsewhere = rank_set_count(idle) ? rank_set_describe(idle) : NULL;
    FOR_EACH (struct finding, finding, job->errors) {
        /* A verdict on NCCL's calls stands for all the ranks that waited, and names them itself. */
        if (finding->collective || finding_has_detail(finding, "finished_after_seconds"))
            continue;
        if (gone && finding_is(finding, FINDING_HANG))
            finding_note(finding, "%s exited without hanging; this work may be waiting for %s",
                         gone, rank_set_count(left) == 1 ? "it" : "them");
        if (elsewhere && finding_is(finding, FINDING_HANG) && kind_of(job, finding) == KIND_WAITING)
            finding_note(finding, "%s had no stuck GPU work, and may never have joined in",
                         elsewhere);
    }
}

static struct job *job_of(struct arena *arena, GHashTable *jobs, const struct process *process)
{
    struct membership membership;
    if (!process_membership(process, &membership) || membership.size < 2)
        return NULL;
    g_autofree char *name = membership_key(&membership);
    g_autofree char *key = g_strdup_printf("%s %d", name, membership.restarts);
    struct job *job = g_hash_table_lookup(jobs, key);
    if (!job) {
        job = ARENA_NEW(arena, struct job);
        *job = (struct job){arena,
                            membership,
                            arena_list(arena),
                            arena_list(arena),
                            arena_list(arena),
                            arena_table(arena, NULL, NULL)};
        g_hash_table_insert(jobs, (void *)arena_text(arena, key), job);
    }
    return job;
}

static void mention_restart(const struct job *job, GHashTable *jobs)
{
    int restarts = job->membership.restarts;
    g_autofree char *name = membership_key(&job->membership);
    g_autofree char *next = g_strdup_printf("%s %d", name, restarts + 1);
    FOR_EACH (struct finding, finding, job->errors) {
        if (finding->severity != SEVERITY_ERROR)
            continue;
        if (restarts)
            finding_note(finding, "this was after %d restart%s of the job", restarts,
                         plural(restarts));
        if (g_hash_table_contains(jobs, next))
            finding_note(finding, "%s then restarted the job", job->membership.launcher);
    }
}

/* Inside a launcher, the command that cutrace ran is only one rank's. */
static void mention_launcher(struct finding *finding)
{
    struct membership own;
    bool suggested = false;
    FOR_EACH (const char, help, finding->help)
        suggested |= finding->sanitizer_command && strstr(help, finding->sanitizer_command);
    if (suggested && trace_membership(finding->process->trace, &own))
        finding_help(finding, "start that command with %s, in place of cutrace's",
                     membership_is_by(&own, LAUNCHER_OTHER) ? "the job's launcher" : own.launcher);
}

/* Whether that rank's exit left another waiting, and no trouble came before it. */
static bool exit_explains(const struct report *report, const struct job *job,
                          const struct rank_exit *exit)
{
    const struct trace *trace = exit->process->trace;
    int rank = process_rank(exit->process);
    uint64_t time = job_time(trace, exit->time);
    bool waited = false;
    FOR_EACH (const struct finding, finding, report->suppressed)
        if (finding->process == exit->process && finding->severity == SEVERITY_ERROR)
            return false;
    FOR_EACH (const struct finding, finding, job->errors) {
        enum kind kind = kind_of(job, finding);
        uint64_t doubt = traces_share_clock(trace, finding->process->trace) ? 0 : LONG_BEFORE_NS;
        if (process_rank(finding->process) == rank ||
            (kind == KIND_CAUSE && stopped_its_rank(job, finding)) ||
            (kind == KIND_ENDED && time_of(finding) < time + doubt) ||
            (kind == KIND_STUCK && time_of(finding) + LONG_BEFORE_NS < time))
            return false;
        waited |= g_hash_table_contains(job->hung, finding->process) &&
                  !finding_has_detail(finding, "finished_after_seconds");
    }
    FOR_EACH (const struct finding, note, job->cut_off)
        waited |= was_ended(note->process) && process_rank(note->process) != rank &&
                  unfinished_work_stood_still(note);
    return waited;
}

/* Only the first rank to exit can be the cause. */
static void add_exits(struct report *report, GHashTable *jobs)
{
    g_autoptr(GHashTable) first = g_hash_table_new(NULL, NULL);
    const GPtrArray *exits = rank_exits_find(report);
    FOR_EACH (struct rank_exit, exit, exits) {
        struct job *job = job_of(report->arena, jobs, exit->process);
        const struct rank_exit *other = g_hash_table_lookup(first, job);
        if (job && (!other || job_time(exit->process->trace, exit->time) <
                                  job_time(other->process->trace, other->time)))
            g_hash_table_insert(first, job, exit);
    }
    FOR_EACH (const struct rank_exit, exit, exits) {
        struct job *job = job_of(report->arena, jobs, exit->process);
        if (g_hash_table_lookup(first, job) != exit || !exit_explains(report, job, exit))
            continue;
        struct finding *finding =
            rank_exit_describe(report->arena, exit, process_rank(exit->process));
        bool silenced = suppressions_cover(report, finding);
        g_ptr_array_add(silenced ? report->suppressed : report->findings, finding);
        if (!silenced)
            g_ptr_array_add(job->errors, finding);
    }
}

static void examine(void *key, void *value, void *jobs)
{
    (void)key;
    const struct job *job = value;
    const struct finding *cause = find_cause(job);
    if (cause && cause->collective) {
        mention_restart(job, jobs);
        return;
    }
    if (job->errors->len && (!cause || finding_is(cause, FINDING_HANG)))
        point_at_absentees(job);
    if (cause)
        blame(job, cause);
    mention_restart(job, jobs);
}

void rule_ranks(struct report *report)
{
    GHashTable *jobs = arena_table(report->arena, g_str_hash, g_str_equal);
    bool troubled = false;
    FOR_EACH (const struct trace, trace, report->traces)
        FOR_EACH (struct process, process, trace->processes) {
            struct job *job = job_of(report->arena, jobs, process);
            if (job)
                g_ptr_array_add(job->processes, process);
        }
    FOR_EACH (struct finding, finding, report->findings) {
        struct job *job = job_of(report->arena, jobs, finding->process);
        troubled |= job != NULL;
        if (job && finding->severity == SEVERITY_NOTE &&
            finding_is(finding, FINDING_UNFINISHED_WORK))
            g_ptr_array_add(job->cut_off, finding);
        if (!job || finding->severity != SEVERITY_ERROR)
            continue;
        mention_launcher(finding);
        g_ptr_array_add(job->errors, finding);
        if (finding_is(finding, FINDING_HANG))
            g_hash_table_add(job->hung, (void *)finding->process);
    }
    if (troubled)
        add_exits(report, jobs);
    g_hash_table_foreach(jobs, examine, jobs);
}
