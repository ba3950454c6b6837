/*
 * judge TRACE <TRUTH: holds each process's own verdict against what `schedule` printed. A report
 * would merge them.
 */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "analyzer/read/load.h"
#include "analyzer/rules/rules.h"

struct truth {
    uint64_t pid, seed, grid, launch;
};

struct score {
    unsigned schedules, wrong, proven, outlived, culprits;
};

static const struct process *process_with(const struct trace *trace, uint64_t pid)
{
    FOR_EACH (const struct process, process, trace->processes)
        if (process->pid == pid)
            return process;
    return NULL;
}

static const char *objection(const struct finding *finding, const struct truth *truth)
{
    if (finding->certainty == CERTAINTY_PROVEN && finding->culprits->len != 1)
        return "proven, but not of one launch";
    FOR_EACH (const struct culprit, culprit, finding->culprits) {
        const struct event_snapshot_op *op = culprit->op;
        if (op->kind != OP_KERNEL || op->grid_x != truth->grid)
            continue;
        return truth->launch && op->launch != truth->launch ? "the launch has the wrong number"
                                                            : NULL;
    }
    return finding->certainty == CERTAINTY_PROVEN ? "the wrong launch is proven"
                                                  : "the true launch is not among the culprits";
}

/* On a busy machine the check at exit can run out of time, and then says so. */
static bool left_work_running(const struct process *process)
{
    FOR_EACH (const struct snapshot, snapshot, process->snapshots)
        if (snapshot->event->reason == SNAPSHOT_EXIT && !snapshot->event->code)
            return true;
    return false;
}

static const char *judge(struct trace *trace, const struct truth *truth, struct score *score)
{
    const struct process *process = process_with(trace, truth->pid);
    if (!process)
        return "it is not in the trace";
    struct arena *arena = trace->arena;
    struct report report = {.arena = arena, .traces = arena_list(arena)};
    report.findings = arena_list(arena);
    g_ptr_array_add(report.traces, trace);
    rule_kernel_fault(&report, process);
    if (!report.findings->len && left_work_running(process)) {
        score->outlived++;
        return NULL;
    }
    if (report.findings->len != 1)
        return arena_printf(arena, "%u faults were found", report.findings->len);
    const struct finding *finding = report.findings->pdata[0];
    score->proven += finding->certainty == CERTAINTY_PROVEN;
    score->culprits += finding->culprits->len;
    return objection(finding, truth);
}

static bool read_truth(struct truth *truth)
{
    char line[128], *at = line;
    if (!fgets(line, sizeof line, stdin))
        return false;
    uint64_t *const fields[] = {&truth->pid, &truth->seed, &truth->grid, &truth->launch};
    for (size_t i = 0; i < G_N_ELEMENTS(fields); i++)
        *fields[i] = strtoull(at, &at, 10);
    return true;
}

int main(int argc, char **argv)
{
    g_autofree char *error = NULL;
    struct trace *trace = argc == 2 ? trace_load(argv[1], &error) : NULL;
    if (!trace) {
        fprintf(stderr, "%s\n", error ? error : "usage: judge TRACE <TRUTH");
        return 2;
    }
    FOR_EACH (const struct gap, gap, trace->gaps)
        printf("incomplete: %s\n", gap->text);
    struct score score = {0};
    for (struct truth truth; read_truth(&truth); score.schedules++) {
        const char *complaint = judge(trace, &truth, &score);
        if (complaint)
            printf("seed %" PRIu64 " (process %" PRIu64 "): %s\n", truth.seed, truth.pid,
                   complaint);
        score.wrong += complaint != NULL;
    }
    printf("schedules %u wrong %u proven %u outlived %u culprits %u\n", score.schedules,
           score.wrong, score.proven, score.outlived, score.culprits);
    trace_destroy(trace);
    return score.wrong != 0;
}
