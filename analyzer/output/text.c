/* The report for people: which findings fit the screen, and what follows them. */
#include "analyzer/output/text.h"

#include <inttypes.h>
#include <string.h>

#include "analyzer/findings/collective.h"
#include "analyzer/model/job.h"
#include "analyzer/output/formats.h"
#include "common/spinner.h"
#include "common/text.h"

enum { FINDING_LINES = 40, TITLES_SHOWN = 6, LESSER_FINDINGS_SHOWN = 5 };
enum { GAPS_SHOWN = 6, TRACES_SHOWN = 3, SUPPRESSED_IDS_SHOWN = 4 };
enum { LINE_WIDTH = 1000, TITLE_WIDTH = 200 };

void text_put(FILE *out, const char *kernel, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autoptr(GString) line = g_string_new(NULL);
    g_string_vprintf(line, format, arguments);
    va_end(arguments);
    if (kernel && *kernel) {
        g_autofree char *shorter = shorten(kernel);
        g_string_replace(line, kernel, shorter, 0);
    }
    /* These are there to be copied. */
    bool whole = g_str_has_prefix(format, "  help: ") || g_str_has_prefix(format, "trace: ");
    g_autofree char *clipped = clip(line->str, whole ? line->len : LINE_WIDTH);
    g_autofree char *safe = printable(clipped);
    fprintf(out, "%s\n", safe);
}

static ssize_t append_to_string(void *string, const char *bytes, size_t size)
{
    g_string_append_len(string, bytes, (gssize)size);
    return (ssize_t)size;
}

FILE *text_open(GString *string)
{
    FILE *stream = fopencookie(string, "w", (cookie_io_functions_t){.write = append_to_string});
    if (!stream)
        g_error("out of memory");
    return stream;
}

char *text_of_finding(const struct report *report, const struct finding *finding)
{
    GString *text = g_string_new(NULL);
    FILE *stream = text_open(text);
    text_write_finding(report, finding, stream);
    fclose(stream);
    return g_string_free(text, FALSE);
}

/* What has been printed of the findings. */
struct screen {
    unsigned lines, titles, left_out;
    bool full;
    GHashTable *earlier; /* see report_write_text_after() */
};

static bool put_if_it_fits(FILE *out, struct screen *screen, const struct report *report,
                           const struct finding *finding)
{
    g_autofree char *text = text_of_finding(report, finding);
    const char *earlier =
        screen->earlier ? g_hash_table_lookup(screen->earlier, finding->fingerprint) : NULL;
    if (earlier) {
        g_autofree char *whole = g_steal_pointer(&text);
        text = text_of_update(finding, whole, earlier);
    }
    unsigned lines = screen->lines;
    for (const char *at = text; *at; at++)
        lines += *at == '\n';
    if (screen->lines && lines > FINDING_LINES)
        return false;
    screen->lines = lines;
    fputs(text, out);
    return true;
}

static void put_title(FILE *out, const struct finding *finding)
{
    g_autofree char *test = finding->test ? clip(finding->test, TITLE_WIDTH) : NULL;
    text_put(out, finding->kernel, "%s[%s]: %s%s%s", severity_name(finding->severity), finding->id,
             finding->title, test ? ", in " : "", test ? test : "");
}

static void put_findings(FILE *out, const struct report *report, GHashTable *earlier)
{
    bool show_lesser = report_verdict(report) == VERDICT_FAILED || report_failed_command(report);
    struct screen screen = {.earlier = earlier};
    unsigned lesser = 0;
    FOR_EACH (const struct finding, finding, report->findings) {
        bool is_lesser = finding->severity != SEVERITY_ERROR;
        if (finding->incidental || (is_lesser && !show_lesser && !finding->may_hide_error))
            continue;
        if (is_lesser && ++lesser > LESSER_FINDINGS_SHOWN && !finding->may_hide_error) {
            screen.left_out++;
            continue;
        }
        screen.full = screen.full || !put_if_it_fits(out, &screen, report, finding);
        if (screen.full && screen.titles++ < TITLES_SHOWN)
            put_title(out, finding);
        else if (screen.full)
            screen.left_out++;
    }
    if (screen.left_out)
        text_put(out, NULL, "more: %u of %u findings are left out; cutrace report --all shows them",
                 screen.left_out, report->findings->len);
    else if (screen.full)
        text_put(out, NULL, "more: cutrace report --all shows every finding in full");
}

/* A gap's text, with the traces that have it. */
struct shared_gap {
    const char *text;
    const struct trace *first;
    unsigned others;
};

static void put_gap(FILE *out, const struct report *report, const struct shared_gap *gap)
{
    bool of_job = g_ptr_array_find_with_equal_func(report->absences, gap->text, g_str_equal, NULL);
    if (gap->others)
        text_put(out, NULL, "incomplete: %u traces: %s", gap->others + 1, gap->text);
    else if (report->traces->len > 1 && *gap->first->path && !of_job)
        text_put(out, NULL, "incomplete: %s: %s", gap->first->path, gap->text);
    else
        text_put(out, NULL, "incomplete: %s", gap->text);
}

static void put_gaps(FILE *out, const struct report *report, guint limit)
{
    g_autoptr(GHashTable) known = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GPtrArray) gaps = g_ptr_array_new_with_free_func(g_free);
    guint total = 0;
    FOR_EACH (const struct trace, trace, report->traces) {
        total += trace->gaps->len;
        FOR_EACH (const struct gap, gap, trace->gaps) {
            struct shared_gap *shared = g_hash_table_lookup(known, gap->text);
            if (shared) {
                shared->others++;
                continue;
            }
            shared = g_memdup2(&(struct shared_gap){gap->text, trace, 0}, sizeof *shared);
            g_hash_table_insert(known, (void *)gap->text, shared);
            g_ptr_array_add(gaps, shared);
        }
    }
    for (guint i = 0; i < MIN(gaps->len, limit); i++)
        put_gap(out, report, gaps->pdata[i]);
    if (gaps->len > limit)
        text_put(out, NULL, "incomplete: cutrace report --all lists all %u gaps", total);
}

void report_write_suppressed(const struct report *report, FILE *out)
{
    if (!report->suppressed->len)
        return;
    g_autoptr(GPtrArray) ids = g_ptr_array_new();
    g_autoptr(GString) line = g_string_new(NULL);
    uint64_t victims = 0;
    FOR_EACH (const struct finding, finding, report->suppressed) {
        victims += finding->victim_count;
        if (g_ptr_array_find_with_equal_func(ids, finding->id, g_str_equal, NULL))
            continue;
        if (ids->len <= SUPPRESSED_IDS_SHOWN)
            g_string_append_printf(line, "%s%s", ids->len ? ", " : "",
                                   ids->len < SUPPRESSED_IDS_SHOWN ? finding->id : "...");
        g_ptr_array_add(ids, (void *)finding->id);
    }
    g_string_append_c(line, ')');
    if (victims)
        g_string_append_printf(line, ", whose errors went on to reach %" PRIu64 " other test%s",
                               victims, plural(victims));
    text_put(out, NULL, "suppressed: %u finding%s (%s", report->suppressed->len,
             plural(report->suppressed->len), line->str);
}

static void put_healthy(FILE *out, const struct report *report)
{
    uint64_t processes, launches;
    report_count(report, &processes, &launches);
    if (!processes) {
        text_put(out, NULL, "healthy: no process used CUDA");
        return;
    }
    bool hidden = report->findings->len && !report_should_print(report);
    text_put(
        out, NULL, "healthy: no %sCUDA failure in %" PRIu64 " launch%s by %" PRIu64 " process%s%s",
        report->suppressed->len ? "other " : "", launches, launches == 1 ? "" : "es", processes,
        processes == 1 ? "" : "es", hidden ? "; the JSON report has warnings or notes" : "");
}

/* A rank can look healthy by itself and still differ from the others. */
static void put_lone_rank(FILE *out, const struct report *report)
{
    const struct trace *trace = report->traces->len == 1 ? report->traces->pdata[0] : NULL;
    struct membership job;
    if (trace && trace_used_nccl(trace) && trace_membership(trace, &job) && job.size > 1)
        text_put(out, NULL,
                 "job: this is only rank %d of %d; to compare the ranks' NCCL calls, report on "
                 "the job's folder",
                 job.rank, job.size);
}

static void put_trace(FILE *out, const struct trace *trace)
{
    if (*trace->path)
        text_put(out, NULL, "trace: %s", trace->path);
}

/* Of a large job, its folder and the trace that has the first cause. */
static void put_traces(FILE *out, const struct report *report)
{
    guint count = report->traces->len;
    if (count <= TRACES_SHOWN && report->paths->len != 1) {
        FOR_EACH (const struct trace, trace, report->traces)
            put_trace(out, trace);
        return;
    }
    const struct finding *first = report->findings->len ? report->findings->pdata[0] : NULL;
    const struct trace *trace = first ? first->process->trace : report->traces->pdata[0];
    if (count == 1) {
        put_trace(out, trace);
    } else if (report->paths->len == 1) {
        /* What comes of comparing ranks is in none of their traces alone. */
        bool is_local = first && (!first->collective || first->collective->is_consequence);
        text_put(out, NULL, "job: %u traces%s%s", count,
                 is_local ? ", with the first finding in " : "", is_local ? trace->path : "");
        text_put(out, NULL, "trace: %s", (const char *)report->paths->pdata[0]);
    } else {
        text_put(out, NULL, "job: %u traces", count);
        put_trace(out, trace);
    }
}

static void put_closing(FILE *out, const struct report *report, guint gap_limit)
{
    put_gaps(out, report, gap_limit);
    report_write_suppressed(report, out);
    if (report->redacted)
        text_put(out, NULL,
                 "redacted: folders, hosts, commands, values and most notes are left out");
    enum verdict verdict = report_verdict(report);
    if (verdict == VERDICT_UNKNOWN)
        text_put(out, NULL, "unknown: no CUDA failure was seen, but one could have been missed");
    if (verdict != VERDICT_HEALTHY || report_should_print(report)) {
        put_traces(out, report);
    } else {
        put_healthy(out, report);
        put_lone_rank(out, report);
    }
}

void text_write_closing(const struct report *report, FILE *out)
{
    put_closing(out, report, GAPS_SHOWN);
}

/* Nothing from the trace can start a line, so a line's label is always our own. */
static void append_in_colour(GString *text, const char *line)
{
    static const struct {
        const char *label, *colour;
    } colours[] = {{"error[", "1;31"},   {"warning[", "1;33"},    {"note[", "1;36"},
                   {"unknown:", "1;33"}, {"incomplete:", "1;33"}, {"healthy:", "1;32"},
                   {"  help:", "1;32"},  {"  -->", "1;34"},       {"", "1"}};
    if (g_str_has_prefix(line, TRACEBACK_INDENT)) {
        g_string_append_printf(text, "%s\n", line);
        return;
    }
    size_t i = 0;
    while (!g_str_has_prefix(line, colours[i].label))
        i++;
    size_t indent = strspn(line, " "),
           end = indent + strcspn(line + indent, line[indent] == '-' ? " " : ":");
    g_string_append_printf(text, "%.*s\033[%sm%.*s\033[0m%s\n", (int)indent, line,
                           colours[i].colour, (int)(end - indent), line + indent, line + end);
}

/* In one write, so that the reports of several ranks do not mix. */
static void write_report(const struct report *report, bool all, GHashTable *earlier, FILE *out)
{
    g_autoptr(GString) text = g_string_new(NULL);
    FILE *stream = text_open(text);
    if (all)
        FOR_EACH (const struct finding, finding, report->findings)
            text_write_finding(report, finding, stream);
    else
        put_findings(stream, report, earlier);
    put_closing(stream, report, all ? G_MAXUINT : GAPS_SHOWN);
    fclose(stream);

    const char *no_colour = g_getenv("NO_COLOR");
    if (is_capable_terminal(out) && !(no_colour && *no_colour)) {
        g_auto(GStrv) lines = g_strsplit(text->str, "\n", 0);
        g_string_truncate(text, 0);
        for (char **line = lines; *line && **line; line++)
            append_in_colour(text, *line);
    }
    fputs(text->str, out);
}

void report_write_text(const struct report *report, FILE *out)
{
    write_report(report, false, NULL, out);
}

void report_write_text_after(const struct report *report, GHashTable *earlier, FILE *out)
{
    write_report(report, false, earlier, out);
}

void report_write_full_text(const struct report *report, FILE *out)
{
    write_report(report, true, NULL, out);
}
