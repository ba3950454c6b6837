/* cutrace report: analyses stored traces. */
#include <glib.h>
#include <inttypes.h>
#include <string.h>

#include "analyzer/analyzer.h"
#include "analyzer/output/html/html.h"
#include "analyzer/output/text.h"
#include "analyzer/symbols/symbols.h"
#include "cli/commands/commands.h"
#include "cli/commands/latest_trace.h"
#include "common/spinner.h"
#include "common/text.h"
#include "format/time_units.h"
#include "format/trace_layout.h"

static const int exit_statuses[] = {
    [VERDICT_HEALTHY] = 0, [VERDICT_FAILED] = 1, [VERDICT_UNKNOWN] = 3};

static const struct format {
    const char *name;
    void (*write)(const struct report *report, FILE *out);
} formats[] = {{"text", report_write_text},
               {"json", report_write_json},
               {"junit", report_write_junit},
               {"html", report_write_html}};

static const char usage[] =
    "Usage: cutrace report [options] [TRACE...]\n"
    "Analyse stored traces as one job, and print the report. Without a TRACE, take\n"
    "the latest of this folder, even if its run is still going; or inside a run, its own.\n"
    "\n"
    "  --format FORMAT  text (the default), json, junit or html\n"
    "  --suppress FILE  only count the findings that FILE lists; may be repeated\n"
    "  --redact         leave out what does not belong in a public bug report\n"
    "  --all            in text, show every finding and gap instead of one screen,\n"
    "                   with the errors that the program went past\n"
    "  --stacks         in text, show every frame of each stack\n"
    "  --as-failed      in a live run, weigh errors as if the command had just failed\n"
    "  -h, --help       show this help\n"
    "\n"
    "Exit status: 0 healthy, 1 failed, 3 unknown, 2 if a trace or FILE cannot be read.\n";

static bool add_file(const struct option_spec *spec, const char *value, char **error)
{
    (void)error;
    g_ptr_array_add(spec->target, (void *)value);
    return true;
}

static int print(struct report *report, const char *format_name, bool redact, bool all, bool stacks)
{
    const struct format *format = formats;
    while (strcmp(format->name, format_name) != 0)
        format++;
    struct report *redacted = redact ? report_redact(report) : NULL;
    struct report *shown = redacted ? redacted : report;
    shown->whole_stacks = stacks;
    if (all && format->write == report_write_text)
        report_write_full_text(shown, stdout);
    else
        format->write(shown, stdout);
    report_destroy(redacted);
    return command_finish_output("report", exit_statuses[report_verdict(report)]);
}

static struct report *analyse(const char *const *traces, size_t count,
                              const struct suppressions *suppressions, char **error)
{
    progress_start();
    return report_create_with(traces, count, suppressions, error);
}

static char *format_age(int64_t time)
{
    static const struct {
        const char *name;
        int64_t seconds;
    } units[] = {{"day", 86400}, {"hour", 3600}, {"minute", 60}, {"second", 1}};
    int64_t age = MAX(g_get_real_time() / G_USEC_PER_SEC - time / (int64_t)SECOND, 0);
    size_t i = 0;
    while (i + 1 < G_N_ELEMENTS(units) && age < 2 * units[i].seconds)
        i++;
    uint64_t count = (uint64_t)(age / units[i].seconds);
    return g_strdup_printf("%" PRIu64 " %s%s ago", count, units[i].name, plural(count));
}

static char *describe_run(const char *command, bool redact)
{
    enum { COMMAND_WIDTH = 60 };
    g_autofree char *clipped = clip(command, COMMAND_WIDTH);
    return redact || !*command ? g_strdup("a command") : g_strdup_printf("`%s`", clipped);
}

/* A healthy run keeps no trace, so the latest may be older than the user thinks. */
static void name_latest(const struct latest_trace *latest, const struct trace *trace, bool redact)
{
    g_autofree char *path = printable(latest->path), *age = format_age(latest->time);
    g_autofree char *command = format_command(trace->command), *run = describe_run(command, redact);
    progress_stop();
    fprintf(stderr, "cutrace report: reading %s, of %s, which %s %s\n", path, run,
            trace->finished ? "ended" : "began", age);
    struct later_run later = latest_trace_later_run(latest);
    if (!later.command)
        return;
    g_autofree char *later_run = describe_run(later.command, redact);
    g_autofree char *later_age = format_age(later.time);
    fprintf(stderr,
            "cutrace report: that is not the last run here: %s began %s, and has no trace; a "
            "healthy run leaves none\n",
            later_run, later_age);
    g_free(later.command);
}

/* A notebook's cells are files only for a moment. */
static void store_sources(const struct report *report)
{
    const struct trace *trace = report->traces->pdata[0];
    FOR_EACH (const struct finding, finding, report->findings)
        g_free(text_of_finding(report, finding));
    g_autofree char *path = g_build_filename(trace->path, TRACE_SOURCES, NULL), *ignored = NULL;
    if (!trace->finished)
        sources_save(symbols_sources(trace->symbols), path, &ignored);
}

static struct report *analyse_latest(const struct suppressions *suppressions, bool as_failed,
                                     bool redact, char **error)
{
    struct latest_trace latest = latest_trace_find();
    if (!latest.path) {
        *error = g_strdup(
            "this folder has no trace that you can read; name one, or see cutrace report --help");
        return NULL;
    }
    struct report *report =
        latest.running ? report_create_live(latest.path, suppressions, as_failed, error)
                       : analyse((const char *const *)&latest.path, 1, suppressions, error);
    if (report && latest.encloses_us)
        store_sources(report);
    else if (report)
        name_latest(&latest, report->traces->pdata[0], redact);
    if (report)
        arena_adopt(report->arena, latest.path, g_free);
    else
        g_free(latest.path);
    return report;
}

int report_command(int argc, char **argv)
{
    g_autoptr(GPtrArray) files = g_ptr_array_new();
    const char *format = "text";
    bool redact = false, all = false, stacks = false, as_failed = false;
    const struct option_spec table[] = {
        {"format", option_choice, &format, CHOICES("text", "json", "junit", "html")},
        {"suppress", add_file, .target = files},
        {"redact", .target = &redact},
        {"all", .target = &all},
        {"stacks", .target = &stacks},
        {"as-failed", .target = &as_failed},
        {0},
    };
    int status = command_read_options(table, usage, &argc, &argv);
    if (status != COMMAND_GO_ON)
        return status;
    if (argc && as_failed)
        return command_fail("report", "--as-failed is for the current run, so it takes no trace");
    g_ptr_array_add(files, NULL);

    g_autofree char *error = NULL;
    struct suppressions *suppressions =
        suppressions_create((const char *const *)files->pdata, &error);
    if (!suppressions)
        return command_fail("report", "%s", error);
    struct report *report = argc ? analyse((const char *const *)argv, argc, suppressions, &error)
                                 : analyse_latest(suppressions, as_failed, redact, &error);
    progress_stop();
    status =
        report ? print(report, format, redact, all, stacks) : command_fail("report", "%s", error);
    report_destroy(report);
    suppressions_destroy(suppressions);
    return status;
}
