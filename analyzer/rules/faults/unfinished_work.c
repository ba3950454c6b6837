/* unfinished-work: the process ended before its GPU work did, so nobody knows how that ended. */
#include "analyzer/rules/faults/unfinished_work.h"

#include "analyzer/model/job.h"
#include "analyzer/rules/faults/hang_host.h"
#include "analyzer/rules/faults/suspects.h"
#include "analyzer/rules/rules.h"
#include "common/text.h"
#include "format/time_units.h"

#define GUESS "it was killed, crashed or replaced itself, or it is still running"

static struct finding *add_note(struct report *report, const struct process *process, uint64_t time)
{
    struct finding *finding = report_add(report, FINDING_UNFINISHED_WORK, process, time);
    finding->when = WHEN_UNREPORTED;
    return finding;
}

static void note_running_at_exit(struct report *report, const struct snapshot *snapshot)
{
    struct finding *finding = add_note(report, snapshot->process, snapshot->time);
    suspects_of_fault(report->arena, snapshot, finding->culprits);
    suspects_rank(finding->culprits);
    finding_weigh_culprits(finding, false);
    finding->may_hide_error = true;
    bool exited = snapshot->event->reason == SNAPSHOT_EXIT;
    finding_title(finding, "%s was still running when the process %s",
                  finding->culprits->len == 1 ? finding->kernel : "work on the GPU",
                  exited ? "exited" : "released its context");
    finding_note(finding, "a fault in that work would not have been seen");
    finding_help(finding, "synchronize before the %s, and check the result",
                 exited ? "exit" : "release");
}

/* The fault of a released context's work is told to the other contexts on its GPU. */
static bool outlasted_check(const struct snapshot *snapshot)
{
    const struct event_snapshot *event = snapshot->event;
    return !event->code &&
           (event->reason == SNAPSHOT_EXIT ||
            (event->reason == SNAPSHOT_RELEASE && !snapshot->process->progress.failed));
}

static void note_cut_off(struct report *report, const struct process *process)
{
    struct finding *finding = add_note(report, process, process->last_time);
    uint32_t streams = process->progress.busy_streams;
    finding->may_hide_error =
        process->progress.exit_unchecked || trace_command_failed(process->trace);
    finding_identify(finding, "cut off");
    finding_title(finding, "the record of a process ends with unconfirmed work on %u stream%s",
                  streams, plural(streams));
    finding_note(finding, GUESS);
    finding_note(finding, "a fault in that work would not have been seen");
    finding_help(finding, "for its last calls, run: cutrace log --pid %u --last 20 %s",
                 process->pid, finding_trace(finding));
}

/* The launcher looks four times a second, so a shorter difference means nothing. */
static bool was_progressing(const struct stall *stall)
{
    return stall->stalled < stall->usual + SECOND / 2;
}

static void note_interrupted(struct report *report, const struct hang_work *work)
{
    const struct process *process = work->snapshot->process;
    bool harmless = work->stall->signal && was_progressing(work->stall);
    struct membership membership;
    /* A launcher ends all its ranks in mid-stride, whatever ends the job. */
    if (harmless && process_membership(process, &membership) && membership.size > 1)
        return;
    struct finding *finding = add_note(report, process, work->stall->time);
    finding->may_hide_error =
        !harmless && (process->progress.exit_unchecked || trace_command_failed(process->trace));
    finding->culprits = work->culprits;
    finding_weigh_culprits(finding, false);
    const struct stall *stall = work->stall;
    finding_title(finding, "%s was in flight when the process ended%s%s",
                  finding->culprits->len == 1 ? finding->kernel : "work on the GPU",
                  stall->signal ? ", after " : "", stall->signal ? stall_signal_name(stall) : "");
    if (stall->stalled >= SECOND)
        finding_detail(finding, "stalled_seconds",
                       arena_printf(finding->arena, "%.1f", (double)stall->stalled / SECOND));
    hang_work_describe(finding, work);
    finding_note(finding, NOTE_TOO_SHORT);
}

/* What the launcher saw last, unless that work has finished since. */
static const struct hang_work *last_seen(struct arena *arena, const struct process *process)
{
    const GPtrArray *stalls = process->stalls;
    if (!stalls->len)
        return NULL;
    const struct hang_work *work = hang_work_create(arena, stalls->pdata[stalls->len - 1]);
    return work->resumed ? NULL : work;
}

void rule_unfinished_work(struct report *report, const struct process *process)
{
    const struct hang_work *work = last_seen(report->arena, process);
    if (work && (hang_work_is_hang(work) || hang_on_host(work)))
        return;
    FOR_EACH (const struct snapshot, snapshot, process->snapshots)
        if (outlasted_check(snapshot))
            note_running_at_exit(report, snapshot);
    const struct progress *progress = &process->progress;
    if (!progress->busy_streams || progress->exited || progress->failed)
        return;
    if (work && work->culprits->len &&
        (work->stall->trigger == TRIGGER_END || (work->stall->signal && process->trace->finished)))
        note_interrupted(report, work);
    else
        note_cut_off(report, process);
}

struct finding *unfinished_work_find(const struct report *report, const struct process *process)
{
    FOR_EACH (struct finding, finding, report->findings)
        if (finding->process == process && !process->progress.exited &&
            finding->severity == SEVERITY_NOTE && finding_is(finding, FINDING_UNFINISHED_WORK))
            return finding;
    return NULL;
}

void unfinished_work_explain(struct finding *note, const char *how)
{
    guint guess;
    if (g_ptr_array_find_with_equal_func(note->notes, GUESS, g_str_equal, &guess))
        note->notes->pdata[guess] = (void *)how;
    else
        finding_note(note, "%s", how);
}

bool unfinished_work_stalled(const struct finding *note)
{
    return finding_has_detail(note, "stalled_seconds");
}

bool unfinished_work_stood_still(const struct finding *note)
{
    const struct hang_work *work = last_seen(note->arena, note->process);
    return work && !was_progressing(work->stall) && work->stall->stalled >= 2 * work->stall->usual;
}

/* A busy program may always take this long. */
bool unfinished_work_is_suspect(const struct finding *note)
{
    if (!unfinished_work_stalled(note))
        return false;
    const struct hang_work *work = last_seen(note->arena, note->process);
    return work && work->stall->stalled >= 2 * work->stall->usual && hang_work_is_due(work);
}
