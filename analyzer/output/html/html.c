#include "analyzer/output/html/html.h"

#include <inttypes.h>
#include <string.h>

#include "analyzer/model/frames.h"
#include "analyzer/output/html/collective_grid.h"
#include "analyzer/output/html/memory_plot.h"
#include "analyzer/output/html/timeline.h"
#include "analyzer/output/text.h"
#include "analyzer/output/timeline/spans.h"
#include "common/text.h"

enum { FINDINGS_SHOWN = 50, TIMELINES_SHOWN = 5, STACKS_SHOWN = 3 };
enum { LINES_SHOWN = 80 };

__asm__(".section .rodata\n"
        "style_sheet: .incbin \"analyzer/output/html/html.css\"\n"
        ".byte 0\n"
        ".previous");
extern const char style_sheet[];

/* The page has the text report's words, so that the two cannot drift apart. */
static char **text_lines(const struct report *report, const struct finding *finding)
{
    g_autoptr(GString) text = g_string_new(NULL);
    FILE *memory = text_open(text);
    if (finding)
        text_write_finding(report, finding, memory);
    else
        text_write_closing(report, memory);
    fclose(memory);
    return g_strsplit(g_strchomp(text->str), "\n", -1);
}

/* Returns how many of the lines it took. */
static guint write_traceback(const struct html *html, char **lines)
{
    guint count = 0;
    HTML(html, "<pre>");
    for (; lines[count] && g_str_has_prefix(lines[count], TRACEBACK_INDENT); count++)
        HTML(html, "{}\n", lines[count] + strlen(TRACEBACK_INDENT));
    HTML(html, "</pre>");
    return count;
}

/* Each is "label: text", "--> text" or a part of a traceback. */
static void write_lines(const struct html *html, char **lines)
{
    HTML(html, "<dl>\n");
    guint count = g_strv_length(lines);
    for (guint i = 0; i < MIN(count, LINES_SHOWN); i++) {
        if (g_str_has_prefix(lines[i], TRACEBACK_INDENT)) {
            HTML(html, "<dt></dt><dd>");
            i += write_traceback(html, lines + i) - 1;
            HTML(html, "</dd>\n");
            continue;
        }
        char *line = g_strchug(lines[i]), *colon = strstr(line, ": ");
        size_t words = strspn(line, "abcdefghijklmnopqrstuvwxyz ");
        if (g_str_has_prefix(line, "--> ")) {
            HTML(html, "<dt>where</dt><dd>{}</dd>\n", line + strlen("--> "));
        } else if (colon == line + words) {
            *colon = 0;
            HTML(html, "<dt>{}</dt><dd>{}</dd>\n", line, colon + 2);
        } else {
            HTML(html, "<dt></dt><dd>{}</dd>\n", line);
        }
    }
    if (count > LINES_SHOWN)
        fprintf(html->out, "<dt></dt><dd>the text report has %u more lines</dd>\n",
                count - LINES_SHOWN);
    HTML(html, "</dl>\n");
}

static void write_stack(const struct html *html, const char *role, const char *name,
                        const struct stack *stack, const char *symbol)
{
    g_autoptr(GPtrArray) frames = stack_frames(stack, symbol);
    if (!frames->len)
        return;
    g_autofree char *shorter = shorten(name);
    g_autoptr(GString) text = g_string_new(NULL);
    FILE *memory = text_open(text);
    text_put_traceback(memory, html->report, stack, symbol, TRACEBACK_WHOLE);
    fclose(memory);
    g_auto(GStrv) lines = g_strsplit(g_strchomp(text->str), "\n", -1);
    HTML(html, "<details><summary>Stack of the {}, <code>{}</code></summary>\n", role, shorter);
    write_traceback(html, lines);
    HTML(html, "</details>\n");
}

static void write_finding(const struct html *html, const struct finding *finding, bool timeline)
{
    g_auto(GStrv) lines = text_lines(html->report, finding);
    const char *title = strstr(lines[0], "]: "), *severity = severity_name(finding->severity);
    HTML(html, "<section class=\"{}\">\n<h2><span class=\"id\">{}[{}]</span> {}</h2>\n", severity,
         severity, finding->id, title ? title + strlen("]: ") : finding->title);
    HTML(html, "<p class=\"facts\">certainty: {} · class: {} · fingerprint: {}</p>\n",
         certainty_name(finding->certainty), class_name(finding->class), finding->fingerprint);
    write_lines(html, lines + 1);
    if (finding->holders)
        memory_plot_write(html, finding->holders);
    for (guint i = 0; i < MIN(finding->culprits->len, STACKS_SHOWN); i++) {
        const struct culprit *culprit = finding->culprits->pdata[i];
        write_stack(html, culprit_role(finding, culprit), culprit->name, culprit->stack,
                    culprit->symbol);
    }
    if (finding->first_seen.call)
        write_stack(html, finding->code ? "call that got the error" : "call",
                    finding->first_seen.call, finding->first_seen.stack,
                    finding->first_seen.symbol);
    for (guint i = 0;
         finding->collective && i < MIN(finding->collective->groups->len, STACKS_SHOWN); i++) {
        const struct rank_group *group = finding->collective->groups->pdata[i];
        write_stack(html, "call", rank_set_describe(group->ranks), group->stack, NULL);
    }
    if (finding->collective)
        collective_grid_write(html, finding->collective);
    if (timeline)
        timeline_write_finding(html, finding);
    HTML(html, "</section>\n");
}

static void write_header(const struct html *html)
{
    static const char *const verdicts[] = {
        [VERDICT_HEALTHY] = "healthy", [VERDICT_FAILED] = "failed", [VERDICT_UNKNOWN] = "unknown"};
    const struct report *report = html->report;
    const char *verdict = verdicts[report_verdict(report)];
    HTML(html,
         "<!DOCTYPE html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\"/>\n"
         "<meta http-equiv=\"Content-Security-Policy\" "
         "content=\"default-src 'none'; style-src 'unsafe-inline'\"/>\n"
         "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\"/>\n"
         "<title>cutrace: {}</title>\n",
         verdict);
    fprintf(html->out, "<style>\n%s</style>\n</head>\n<body>\n", style_sheet);
    HTML(html, "<header>\n<h1>cutrace: <span class=\"{}\">{}</span></h1>\n", verdict, verdict);

    const struct trace *shown = report_failed_command(report);
    if (!shown && report->traces->len)
        shown = report->traces->pdata[0];
    if (shown) {
        g_autofree char *command = format_command(shown->command);
        HTML(html, "<p><code>{}</code></p>\n", command);
    }
    uint64_t processes, launches;
    report_count(report, &processes, &launches);
    fprintf(html->out, "<p><small>%" PRIu64 " launch%s by %" PRIu64 " process%s", launches,
            launches == 1 ? "" : "es", processes, processes == 1 ? "" : "es");
    if (report->traces->len > 1)
        fprintf(html->out, " in %u traces", report->traces->len);
    if (shown && shown->exit_signal)
        fprintf(html->out, " · ended by signal %d", shown->exit_signal);
    else if (shown && shown->exit_code >= 0)
        fprintf(html->out, " · exit status %d", shown->exit_code);
    HTML(html, "{}</small></p>\n</header>\n",
         report_is_complete(report) ? "" : " · the evidence is incomplete; see the end");
}

void report_write_html(const struct report *report, FILE *out)
{
    const struct html html = {report, out, traces_origin(report->traces)};
    write_header(&html);
    HTML(&html, "<main>\n");
    guint count = report->findings->len, shown = 0;
    FOR_EACH (const struct finding, finding, report->findings) {
        if (finding->incidental || shown == FINDINGS_SHOWN)
            continue;
        write_finding(&html, finding,
                      !report->redacted && finding->severity == SEVERITY_ERROR &&
                          shown < TIMELINES_SHOWN);
        shown++;
    }
    if (count > shown)
        fprintf(out, "<p>The JSON report lists all %u findings.</p>\n", count);
    if (report->redacted)
        HTML(&html, "<p>A redacted report has no timeline.</p>\n");
    else
        timeline_write_job(&html);
    g_auto(GStrv) closing = text_lines(report, NULL);
    if (*closing) {
        HTML(&html, "<section id=\"evidence\">\n");
        write_lines(&html, closing);
        HTML(&html, "</section>\n");
    }
    HTML(&html, "</main>\n<footer>cutrace " CUTRACE_VERSION
                ". <code>cutrace export</code> gives the whole timeline, for Perfetto.</footer>\n"
                "</body>\n</html>\n");
}
