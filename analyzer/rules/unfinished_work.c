/* unfinished-work: the process ended before its GPU work did, so nobody knows how that ended. */
#include "analyzer/hang/stuck.h"
#include "analyzer/names.h"
#include "analyzer/rules/rules.h"
#include "analyzer/rules/suspects.h"

static struct finding *add_note(struct report *report, const struct process *process, uint64_t time)
{
    struct finding *finding = report_add(report, "unfinished-work", process, time);
    finding->severity = SEVERITY_NOTE;
    finding->when = WHEN_UNREPORTED;
    return finding;
}

static void note_running_at_exit(struct report *report, const struct snapshot *snapshot)
{
    struct finding *finding = add_note(report, snapshot->process, snapshot->time);
    suspects_of_fault(report->arena, snapshot, finding->culprits);
    suspects_rank(finding->culprits);
    finding_weigh_culprits(finding, false);
    finding_title(finding, "%s was still running when the process exited",
                  finding->culprits->len == 1 ? finding->kernel : "work on the GPU");
    finding_help(finding, "if its result matters, synchronize before the exit");
}

static void note_cut_off(struct report *report, const struct process *process)
{
    struct finding *finding = add_note(report, process, process->last_time);
    uint32_t streams = process->progress.busy_streams;
    finding->may_hide_error = trace_command_failed(process->trace);
    finding_identify(finding, "cut off");
    finding_title(finding, "the record of a process ends with unconfirmed work on %u stream%s",
                  streams, plural(streams));
    finding_note(finding, "it was killed, crashed or replaced itself, or it is still running; "
                          "a fault in that work would not have been seen");
    finding_help(finding, "for its last calls, run: cutrace log --pid %u --last 20 %s",
                 process->pid, finding_trace(finding));
}

static void note_interrupted(struct report *report, const struct stuck *stuck)
{
    const struct process *process = stuck->snapshot->process;
    struct finding *finding = add_note(report, process, stuck->sighting->time);
    finding->may_hide_error = trace_command_failed(process->trace);
    finding->culprits = stuck->culprits;
    finding_weigh_culprits(finding, false);
    finding_title(finding, "%s was in flight when the process ended, after %s",
                  finding->culprits->len == 1 ? finding->kernel : "work on the GPU",
                  sighting_signal_name(stuck->sighting));
    stuck_describe(finding, stuck);
    finding_note(finding, "it had not stood still for long enough to call it a hang");
}

/* What the launcher saw last, unless that work has finished since. */
static const struct stuck *last_seen(struct arena *arena, const struct process *process)
{
    const GPtrArray *sightings = sightings_read(arena, process, NULL);
    if (!sightings->len)
        return NULL;
    const struct stuck *stuck = stuck_create(arena, process, sightings->pdata[sightings->len - 1]);
    return stuck->resumed ? NULL : stuck;
}

void rule_unfinished_work(struct report *report, const struct process *process)
{
    const struct stuck *stuck = last_seen(report->arena, process);
    if (stuck && stuck_is_hang(stuck))
        return;
    FOR_EACH (const struct snapshot, snapshot, process->snapshots)
        if (snapshot->event->reason == SNAPSHOT_EXIT && snapshot->event->code == 0)
            note_running_at_exit(report, snapshot);
    const struct progress *progress = &process->progress;
    if (!progress->busy_streams || progress->exited || progress->failed)
        return;
    if (stuck && stuck->sighting->signal && stuck->culprits->len && process->trace->finished)
        note_interrupted(report, stuck);
    else
        note_cut_off(report, process);
}
