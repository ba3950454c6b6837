#include "analyzer/report.h"

#include <sys/stat.h>

#include "analyzer/rules/rules.h"
#include "analyzer/trace/load.h"

struct finding *report_add(struct report *report, const char *id, const struct process *process,
                           uint64_t time)
{
    struct finding *finding = finding_create(report->arena, id, process, time);
    g_ptr_array_add(report->findings, finding);
    return finding;
}

static uint64_t time_of_day(const struct finding *finding)
{
    return finding->time + (uint64_t)finding->process->trace->clock_offset;
}

static int compare_findings(const void *left, const void *right)
{
    const struct finding *a = *(void *const *)left, *b = *(void *const *)right;
    if (a->severity != b->severity)
        return a->severity < b->severity ? -1 : 1;
    return (time_of_day(a) > time_of_day(b)) - (time_of_day(a) < time_of_day(b));
}

/* The most severe and earliest finding with a fingerprint stands for the others. */
static void merge_findings(struct report *report)
{
    g_ptr_array_sort(report->findings, compare_findings);
    g_autoptr(GHashTable) firsts = g_hash_table_new(g_str_hash, g_str_equal);
    GPtrArray *merged = arena_list(report->arena);
    FOR_EACH (struct finding, finding, report->findings) {
        struct finding *first = g_hash_table_lookup(firsts, finding->fingerprint);
        if (!first) {
            g_hash_table_insert(firsts, (void *)finding->fingerprint, finding);
            g_ptr_array_add(merged, finding);
            continue;
        }
        first->count += finding->count;
        first->follow_on += finding->follow_on;
        first->may_hide_error |= finding->may_hide_error;
        if (!g_ptr_array_find(first->processes, finding->process, NULL))
            g_ptr_array_add(first->processes, (void *)finding->process);
    }
    report->findings = merged;
}

static void destroy_trace(void *trace)
{
    trace_destroy(trace);
}

struct report *report_from_traces(struct trace *const *traces, size_t count)
{
    struct arena *arena = arena_create();
    struct report *report = ARENA_NEW(arena, struct report);
    *report = (struct report){arena, arena_list(arena), arena_list(arena), arena_list(arena)};
    for (size_t i = 0; i < count; i++)
        g_ptr_array_add(report->traces, arena_adopt(arena, traces[i], destroy_trace));
    rules_apply(report);
    merge_findings(report);
    return report;
}

static bool was_named_before(const char *const *paths, size_t index)
{
    struct stat folder, other;
    if (stat(paths[index], &folder) != 0)
        return false;
    for (size_t i = 0; i < index; i++)
        if (stat(paths[i], &other) == 0 && other.st_dev == folder.st_dev &&
            other.st_ino == folder.st_ino)
            return true;
    return false;
}

struct report *report_create(const char *const *paths, size_t count, char **error)
{
    g_autoptr(GPtrArray) traces = g_ptr_array_new_with_free_func(destroy_trace);
    for (size_t i = 0; i < count; i++) {
        if (was_named_before(paths, i))
            continue;
        struct trace *trace = trace_load(paths[i], error);
        if (!trace)
            return NULL;
        g_ptr_array_add(traces, trace);
    }
    g_ptr_array_set_free_func(traces, NULL);
    return report_from_traces((struct trace *const *)traces->pdata, traces->len);
}

void report_destroy(struct report *report)
{
    if (report)
        arena_destroy(report->arena);
}

enum verdict report_verdict(const struct report *report)
{
    bool doubt = false;
    FOR_EACH (const struct finding, finding, report->findings) {
        if (finding->severity == SEVERITY_ERROR)
            return VERDICT_FAILED;
        doubt |= finding->may_hide_error;
    }
    FOR_EACH (const struct trace, trace, report->traces)
        doubt |= trace_has_gap(trace, GAP_STATE);
    return doubt ? VERDICT_UNKNOWN : VERDICT_HEALTHY;
}

bool report_is_complete(const struct report *report)
{
    FOR_EACH (const struct trace, trace, report->traces)
        if (trace->gaps->len)
            return false;
    return true;
}

const struct trace *report_failed_command(const struct report *report)
{
    FOR_EACH (const struct trace, trace, report->traces)
        if (trace_command_failed(trace))
            return trace;
    return NULL;
}

bool report_has_news(const struct report *report)
{
    return report_verdict(report) != VERDICT_HEALTHY ||
           (report->findings->len && report_failed_command(report));
}
