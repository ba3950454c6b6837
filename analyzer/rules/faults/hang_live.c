#include "analyzer/rules/faults/hang_live.h"

#include "analyzer/rules/faults/hang_host.h"

static const struct process *process_at(const struct report *report, const GArray *keys, guint i)
{
    const struct trace *trace = report->traces->pdata[0];
    return g_hash_table_lookup(trace->process_keys, &g_array_index(keys, uint64_t, i));
}

bool report_has_caught_up(const struct report *report, const GArray *keys)
{
    for (guint i = 0; i < keys->len; i++) {
        const struct process *process = process_at(report, keys, i);
        if (process && process->events_read < process->progress.state_events)
            return false;
    }
    return true;
}

static bool is_stuck(struct arena *arena, const struct process *process)
{
    for (guint i = process->stalls->len; i-- > 0;) {
        const struct stall *stall = process->stalls->pdata[i];
        if (stall->trigger == TRIGGER_LIVE)
            continue;
        const struct hang_work *work = hang_work_create(arena, stall);
        return (hang_work_is_hang(work) || hang_on_host(work) ||
                (stall->stuck && stall->in_nccl)) &&
               !work->resumed;
    }
    return false;
}

static bool is_hang_of(const struct finding *finding, const struct process *process)
{
    return finding_has_detail(finding, "trigger") &&
           (g_ptr_array_find(finding->processes, process, NULL) ||
            (finding->collective && process->collectives));
}

static bool is_suppressed(const struct report *report, const struct process *process)
{
    FOR_EACH (const struct finding, finding, report->suppressed)
        if (is_hang_of(finding, process))
            return true;
    return false;
}

/* A hang that follows from another rank's failure has no finding: that failure stands for it. */
static GPtrArray *findings_of(const struct report *report, const GPtrArray *stuck)
{
    GPtrArray *hangs = arena_list(report->arena), *errors = arena_list(report->arena);
    FOR_EACH (struct finding, finding, report->findings) {
        bool wanted = false;
        FOR_EACH (const struct process, process, stuck)
            wanted |= is_hang_of(finding, process);
        if (wanted || finding->severity == SEVERITY_ERROR)
            g_ptr_array_add(wanted ? hangs : errors, finding);
    }
    return hangs->len ? hangs : errors;
}

const struct report *report_of_hangs(const struct report *report, const GArray *keys,
                                     const char *path)
{
    struct arena *arena = report->arena;
    GPtrArray *stuck = arena_list(arena);
    for (guint i = 0; i < keys->len; i++) {
        const struct process *process = process_at(report, keys, i);
        if (process && is_stuck(arena, process) && !is_suppressed(report, process))
            g_ptr_array_add(stuck, (void *)process);
    }
    if (!stuck->len)
        return NULL;
    const struct report *view = report_of_findings(report, findings_of(report, stuck));
    ((struct trace *)view->traces->pdata[0])->path = path;
    return view;
}
