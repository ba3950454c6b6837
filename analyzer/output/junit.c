/* The report for a CI service's test tab: a case for each error, or else one for the verdict. */
#include <string.h>

#include "analyzer/model/frames.h"
#include "analyzer/output/formats.h"
#include "analyzer/output/text.h"
#include "common/text.h"

/* GitLab cuts names at 255 characters. */
enum { SUBJECT_WIDTH = 200, MESSAGE_WIDTH = 500 };

static void put_attribute(FILE *out, const char *name, const char *value)
{
    g_autofree char *safe = printable(value), *escaped = g_markup_escape_text(safe, -1);
    fprintf(out, " %s=\"%s\"", name, escaped);
}

/* Ends an open tag. The lines are the text report's, and so hold only what XML allows. */
static void put_content(FILE *out, const char *element, const char *lines)
{
    g_autofree char *escaped = g_markup_escape_text(lines, -1);
    fprintf(out, ">%s</%s>\n", escaped, element);
}

/* Services find a file by its path in the checkout, which is where a job runs. */
static void put_place(FILE *out, const struct finding *finding)
{
    const struct culprit *culprit = finding->culprits->len ? finding->culprits->pdata[0] : NULL;
    const struct frame *site =
        culprit ? stack_site(culprit->stack, culprit->symbol)
                : stack_site(finding->first_seen.stack, finding->first_seen.symbol);
    if (!site || !*site->file || !site->line)
        return;
    g_autofree char *folder = g_get_current_dir(), *prefix = g_strconcat(folder, "/", NULL);
    put_attribute(out, "file",
                  site->file + (g_str_has_prefix(site->file, prefix) ? strlen(prefix) : 0));
    fprintf(out, " line=\"%u\"", site->line);
}

/* Services follow a case from run to run by its name, and drop a second with the same name. */
static void open_case(FILE *out, const struct finding *finding, const char *group)
{
    g_autofree char *kernel = finding->kernel ? shorten(finding->kernel) : NULL;
    const char *subject = finding->test ? finding->test
                          : kernel      ? kernel
                                        : finding->first_seen.call;
    g_autofree char *clipped = clip(subject ? subject : finding->id, SUBJECT_WIDTH);
    g_autofree char *name = g_strdup_printf("%s (%s)", clipped, finding->fingerprint);
    g_autofree char *class = g_strconcat(group, ".", finding->id, NULL);
    fputs("    <testcase", out);
    put_attribute(out, "classname", class);
    put_attribute(out, "name", name);
    put_place(out, finding);
    fputs(" time=\"0\">\n", out);
}

static void put_failure(FILE *out, const struct report *report, const struct finding *finding)
{
    g_autofree char *text = text_of_finding(report, finding);
    g_autofree char *message = clip(finding->title, MESSAGE_WIDTH);
    open_case(out, finding, "cutrace");
    fputs("      <failure", out);
    put_attribute(out, "type", finding->id);
    put_attribute(out, "message", message);
    put_content(out, "failure", text);
    fputs("    </testcase>\n", out);
}

static void put_suppressed(FILE *out, const struct report *report, const struct finding *finding)
{
    g_autofree char *text = text_of_finding(report, finding), *message = g_strdup("suppressed");
    FOR_EACH (const struct detail, detail, finding->details) {
        if (strcmp(detail->name, "suppressed_by") == 0) {
            g_free(message);
            message = g_strconcat("suppressed by ", detail->value, NULL);
        }
    }
    open_case(out, finding, "cutrace.suppressed");
    fputs("      <skipped", out);
    put_attribute(out, "message", message);
    fputs("/>\n      <system-out", out);
    put_content(out, "system-out", text);
    fputs("    </testcase>\n", out);
}

static void put_verdict(FILE *out, enum verdict verdict, const char *text)
{
    fputs("    <testcase classname=\"cutrace.verdict\" name=\"no CUDA failure\" time=\"0\"", out);
    if (verdict == VERDICT_HEALTHY) {
        fputs("/>\n", out);
        return;
    }
    fputs(">\n      <error type=\"unknown\" "
          "message=\"no CUDA failure was seen, but one could have been missed\"",
          out);
    put_content(out, "error", text);
    fputs("    </testcase>\n", out);
}

void report_write_junit(const struct report *report, FILE *out)
{
    g_autoptr(GString) text = g_string_new(NULL);
    FILE *stream = text_open(text);
    report_write_text(report, stream);
    fclose(stream);

    enum verdict verdict = report_verdict(report);
    unsigned failures = 0, skipped = report->suppressed->len;
    FOR_EACH (const struct finding, finding, report->findings)
        failures += finding->severity == SEVERITY_ERROR;
    g_autofree char *counts =
        g_strdup_printf("name=\"cutrace\" tests=\"%u\" failures=\"%u\" errors=\"%d\"",
                        MAX(failures, 1) + skipped, failures, verdict == VERDICT_UNKNOWN);
    fprintf(out,
            "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites %s time=\"0\">\n"
            "  <testsuite %s skipped=\"%u\" time=\"0\">\n",
            counts, counts, skipped);
    FOR_EACH (const struct finding, finding, report->findings)
        if (finding->severity == SEVERITY_ERROR)
            put_failure(out, report, finding);
    if (!failures)
        put_verdict(out, verdict, text->str);
    FOR_EACH (const struct finding, finding, report->suppressed)
        put_suppressed(out, report, finding);
    fputs("    <system-out", out);
    put_content(out, "system-out", text->str);
    fputs("  </testsuite>\n</testsuites>\n", out);
}
