#include "analyzer/rules/job/death_cause.h"

#include "analyzer/findings/error_links.h"
#include "analyzer/model/process_index.h"
#include "analyzer/model/test_spans.h"
#include "analyzer/rules/failed_call.h"
#include "format/api.h"

static bool is_last_test_at(const struct process *process, uint64_t time)
{
    return g_strcmp0(process_test_at(process, time, 0), process_last_test(process)) == 0;
}

bool arose_in_last_test(const struct finding *finding)
{
    const struct process *process = finding->process;
    if (!process_last_test(process))
        return true;
    FOR_EACH (const struct culprit, culprit, finding->culprits)
        if (culprit->op && !is_last_test_at(process, culprit->op->time))
            return false;
    return is_last_test_at(process, finding->time);
}

static bool reached_last_test(const struct finding *finding)
{
    const struct process *process = finding->process;
    const char *test = process_last_test(process);
    if (is_last_test_at(process, finding->time))
        return true;
    g_autoptr(GPtrArray) names = g_ptr_array_new();
    FOR_EACH (const struct error_link, link, finding_error_links(finding))
        process_error_tests(process, link->error, names);
    return test && g_ptr_array_find_with_equal_func(names, test, g_str_equal, NULL);
}

static GHashTable *index_last_by_code(const struct process *process)
{
    GHashTable *errors = arena_table(process->trace->arena, NULL, NULL);
    FOR_EACH (struct error, error, process->errors)
        g_hash_table_insert(errors, GINT_TO_POINTER(error->event->code), error);
    return errors;
}

/* Of those that the finding accounts for, or that have its code; or NULL. */
static const struct error *last_error_of(const struct finding *finding)
{
    const struct error *last = g_hash_table_lookup(
        process_index(finding->process, index_last_by_code), GINT_TO_POINTER(finding->code));
    FOR_EACH (const struct error_link, link, finding_error_links(finding)) {
        const struct error *error = process_error(finding->process, link->error);
        if (error && (!last || error->time > last->time))
            last = error;
    }
    return last;
}

/* When the finding last troubled the process, or 0 if the process has done good work since. */
static uint64_t last_trouble(const struct finding *finding)
{
    const struct process *process = finding->process;
    const struct error *last = last_error_of(finding);
    if (last)
        return process->launches > last->event->launches || error_was_retried(last, false)
                   ? 0
                   : MAX(last->time, finding->time);
    FOR_EACH (const struct snapshot, snapshot, process->snapshots)
        if (snapshot->event->reason == SNAPSHOT_FLAG && snapshot->time >= finding->time)
            return process->launches > snapshot->event->launches ? 0 : snapshot->time;
    return finding->time;
}

static bool is_hang(const struct finding *finding)
{
    return finding_is(finding, FINDING_HANG);
}

struct finding *find_fatal_error(const struct report *report, const struct process *process,
                                 uint64_t time)
{
    struct finding *fault = NULL, *recent = NULL;
    FOR_EACH (struct finding, finding, report->findings) {
        if (finding->process != process || finding->severity != SEVERITY_ERROR || is_hang(finding))
            continue;
        if (!finding->api && api_error_is_sticky(finding->code) && process->progress.failed) {
            if ((!process_last_test(process) || reached_last_test(finding)) &&
                (!fault || finding->time > fault->time))
                fault = finding;
            continue;
        }
        uint64_t trouble = last_trouble(finding);
        if (trouble && trouble + AFTERMATH > time && reached_last_test(finding) &&
            (!recent || finding->time < recent->time))
            recent = finding;
    }
    return fault ? fault : recent;
}

bool abort_is_ending_of(const struct finding *cause, uint64_t time)
{
    const uint64_t at_once = UINT64_C(1000000000);
    return (!cause->api && api_error_is_sticky(cause->code)) || cause->dump ||
           last_trouble(cause) + at_once > time;
}

struct finding *find_fatal_hang(const struct report *report, const struct process *process)
{
    FOR_EACH (struct finding, finding, report->findings)
        if (finding->process == process && is_hang(finding) &&
            !finding_has_detail(finding, "finished_after_seconds"))
            return finding;
    return NULL;
}
