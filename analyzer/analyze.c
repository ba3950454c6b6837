#include "analyzer/analyzer.h"

#include <sys/stat.h>
#include <sys/wait.h>

#include "analyzer/device_code/store.h"
#include "analyzer/findings/merge.h"
#include "analyzer/model/job.h"
#include "analyzer/read/job_traces.h"
#include "analyzer/read/load.h"
#include "analyzer/rules/job/missing_ranks.h"
#include "analyzer/rules/rules.h"
#include "analyzer/symbols/symbols.h"
#include "common/text.h"
#include "format/cuda_codes.h"
#include "format/trace_layout.h"

enum { FLUSH_PAUSE_US = 25 * 1000, FLUSH_PATIENCE_US = 2 * G_USEC_PER_SEC };

static struct report *create_empty(void)
{
    struct arena *arena = arena_create();
    struct report *report = ARENA_NEW(arena, struct report);
    *report = (struct report){.arena = arena,
                              .traces = arena_list(arena),
                              .findings = arena_list(arena),
                              .suppressed = arena_list(arena),
                              .paths = arena_list(arena),
                              .absences = arena_list(arena)};
    g_ptr_array_set_free_func(report->traces, trace_release);
    return report;
}

static struct report *analyse(struct report *report)
{
    job_align_clocks(report->traces);
    rules_apply(report);
    /* After the rules, whose certainty about one rank does not depend on the others. */
    missing_ranks_find(report);
    report->findings = findings_merge(report->arena, report->findings);
    report->suppressed = findings_merge(report->arena, report->suppressed);
    return report;
}

struct report *report_from_traces(struct trace *const *traces, size_t count)
{
    struct report *report = create_empty();
    for (size_t i = 0; i < count; i++)
        g_ptr_array_add(report->traces, traces[i]);
    return analyse(report);
}

/* A trace counts once, under the first of its names. */
static GPtrArray *without_repeats(struct arena *arena, const GPtrArray *paths)
{
    GHashTable *seen = arena_table(arena, g_str_hash, g_str_equal);
    GPtrArray *distinct = arena_list(arena);
    FOR_EACH (const char, path, paths) {
        struct stat folder;
        if (stat(path, &folder) != 0 ||
            g_hash_table_add(seen,
                             (void *)arena_printf(arena, "%lu %lu", folder.st_dev, folder.st_ino)))
            g_ptr_array_add(distinct, (void *)arena_text(arena, path));
    }
    return distinct;
}

static bool load(struct report *report, const char *const *paths, size_t count, char **error)
{
    g_autoptr(GPtrArray) found = g_ptr_array_new_with_free_func(g_free);
    for (size_t i = 0; i < count; i++) {
        g_ptr_array_add(report->paths, (void *)paths[i]);
        if (!job_list_traces(paths[i], found, error))
            return false;
    }
    report->paths = without_repeats(report->arena, report->paths);
    const GPtrArray *traces = without_repeats(report->arena, found);
    return trace_load_all((const char *const *)traces->pdata, traces->len, report->traces, error);
}

struct report *report_create_with(const char *const *paths, size_t count,
                                  const struct suppressions *suppressions, char **error)
{
    struct report *report = create_empty();
    report->suppressions = suppressions;
    if (load(report, paths, count, error))
        return analyse(report);
    report_destroy(report);
    return NULL;
}

struct report *report_create(const char *const *paths, size_t count, char **error)
{
    return report_create_with(paths, count, NULL, error);
}

static struct report *load_run(const char *path, const struct suppressions *suppressions,
                               char **error)
{
    struct report *report = create_empty();
    report->suppressions = suppressions;
    if (!load(report, &path, 1, error)) {
        report_destroy(report);
        return NULL;
    }
    FOR_EACH (const struct trace, trace, report->traces)
        symbols_trust_local_files(trace->symbols);
    return report;
}

struct report *report_create_for_run(const char *path, const struct suppressions *suppressions,
                                     char **error)
{
    struct report *report = load_run(path, suppressions, error);
    return report ? analyse(report) : NULL;
}

/* A busy process is always ahead, so the goal is what its page counted at the first reading. */
static bool has_caught_up(const struct report *later, const struct report *first)
{
    const struct trace *now = later->traces->pdata[0], *then = first->traces->pdata[0];
    FOR_EACH (const struct process, goal, then->processes) {
        const struct process *process = g_hash_table_lookup(now->process_keys, &goal->key);
        if (process && process->events_read < goal->progress.state_events)
            return false;
    }
    return true;
}

/* An assertion tells its own line, so it need not wait for the instructions to be read. */
static void add_device_code(struct trace *trace)
{
    bool has_assertion = false, has_other = false;
    FOR_EACH (const struct process, process, trace->processes) {
        FOR_EACH (const struct snapshot, snapshot, process->snapshots) {
            has_assertion |= snapshot->event->code == ERROR_ASSERT;
            has_other |= snapshot->event->code != ERROR_ASSERT;
        }
    }
    /* Until the end, the pages are a link into the scratch folder, which has the saved code. */
    g_autofree char *scratch = g_build_filename(trace->path, TRACE_PAGES, "..", NULL);
    g_autofree char *ignored = NULL;
    if (device_code_store(scratch, trace->path, has_assertion && !has_other, &ignored))
        trace_read_device_code(trace);
}

struct report *report_create_live(const char *path, const struct suppressions *suppressions,
                                  bool as_failed, char **error)
{
    gint64 deadline = g_get_monotonic_time() + FLUSH_PATIENCE_US;
    struct report *first = load_run(path, suppressions, error), *report = first;
    while (report && !has_caught_up(report, first) && g_get_monotonic_time() < deadline) {
        if (report != first)
            report_destroy(report);
        g_usleep(FLUSH_PAUSE_US);
        report = load_run(path, suppressions, error);
    }
    if (report != first)
        report_destroy(first);
    if (!report)
        return NULL;
    struct trace *trace = report->traces->pdata[0];
    if (!trace->finished)
        add_device_code(trace);
    if (as_failed && !trace->finished)
        trace->exit_code = EXIT_FAILURE;
    return analyse(report);
}

struct report *report_create_unknown(const char *reason, const char *path, int wait_status)
{
    struct report *report = create_empty();
    struct trace *trace = trace_create(path);
    trace_add_gap(trace, GAP_STATE, "%s", reason);
    if (wait_status != NO_WAIT_STATUS && WIFSIGNALED(wait_status))
        trace->exit_signal = WTERMSIG(wait_status);
    else if (wait_status != NO_WAIT_STATUS)
        trace->exit_code = WEXITSTATUS(wait_status);
    g_ptr_array_add(report->traces, trace);
    return report;
}

static const char *replaced(struct arena *arena, const char *text, const char *from, const char *to)
{
    /* A note is tied to its stack by its address. */
    if (!strstr(text, from))
        return text;
    GString *changed = g_string_new(text);
    g_string_replace(changed, from, to, 0);
    return arena_string(arena, changed);
}

static void replace_in(struct arena *arena, GPtrArray *texts, const char *from, const char *to)
{
    for (guint i = 0; i < texts->len; i++)
        texts->pdata[i] = (void *)replaced(arena, texts->pdata[i], from, to);
}

void report_rename_trace(struct report *report, const char *path)
{
    struct trace *trace = report->traces->pdata[0];
    g_autofree char *old_word = format_word(trace->path), *new_word = format_word(path);
    const GPtrArray *lists[] = {report->findings, report->suppressed};
    for (size_t i = 0; i < G_N_ELEMENTS(lists); i++) {
        FOR_EACH (const struct finding, finding, lists[i]) {
            replace_in(report->arena, finding->help, old_word, new_word);
            replace_in(report->arena, finding->notes, trace->path, path);
        }
    }
    FOR_EACH (struct gap, gap, trace->gaps)
        gap->text = replaced(report->arena, gap->text, trace->path, path);
    replace_in(report->arena, report->paths, trace->path, path);
    trace->path = arena_text(report->arena, path);
}

void report_destroy(struct report *report)
{
    if (report)
        arena_destroy(report->arena);
}
