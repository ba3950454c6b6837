#include "analyzer/model/job.h"
#include "analyzer/model/test_spans.h"
#include "analyzer/output/html/timeline.h"
#include "analyzer/output/timeline/spans.h"
#include "common/text.h"

/* A finding that a thousand ranks share must not push out the others. */
enum { PINNED_PER_FINDING = 4 };

static uint64_t last_time(const struct process *process)
{
    uint64_t last = process->last_time;
    FOR_EACH (const struct test_span, test, process_tests(process))
        last = MAX(last, MAX(test->began, test->ended));
    return last;
}

static bool is_involved(const struct report *report, const struct process *process)
{
    FOR_EACH (const struct finding, finding, report->findings)
        for (guint i = 0; i < MIN(finding->processes->len, PINNED_PER_FINDING); i++)
            if (finding->severity == SEVERITY_ERROR && finding->processes->pdata[i] == process)
                return true;
    return false;
}

static void draw_process(const struct report *report, struct chart *chart, struct lane *lane,
                         const struct process *process)
{
    const struct trace *trace = process->trace;
    uint64_t end = job_time(trace, last_time(process));
    const GPtrArray *tests = process_tests(process);
    const char *program = process->command->len ? file_name(process->command->pdata[0]) : "";
    chart_add(chart, lane, job_time(trace, process_first_time(process)), end, STYLE_PROCESS,
              tests->len ? "" : program);
    for (guint i = 0; i < tests->len; i++) {
        /* One bar for all its phases. */
        const struct test_span *test = tests->pdata[i], *last = test;
        while (i + 1 < tests->len &&
               g_str_equal(((const struct test_span *)tests->pdata[i + 1])->name, test->name))
            last = tests->pdata[++i];
        enum chart_style style = STYLE_TEST;
        FOR_EACH (const struct finding, finding, report->findings)
            if (finding->severity == SEVERITY_ERROR)
                style = MAX(style, test_style(finding, test->name));
        chart_add(chart, lane, job_time(trace, test->began),
                  last->ended ? job_time(trace, last->ended) : end, style, test->name);
    }
    /* Of findings that were merged, only the first kept its time. */
    FOR_EACH (const struct finding, finding, report->findings) {
        if (finding->severity != SEVERITY_ERROR)
            continue;
        uint64_t time = finding->process == process ? finding->time : 0;
        if (!time && finding->code && g_ptr_array_find(finding->processes, process, NULL))
            FOR_EACH (const struct error, error, process->errors)
                if (!time && error->event->code == finding->code)
                    time = error->time;
        if (time)
            chart_add(chart, lane, job_time(trace, time), job_time(trace, time), STYLE_FAILED,
                      finding->id);
    }
}

void timeline_write_job(const struct html *html)
{
    const struct report *report = html->report;
    g_autoptr(GPtrArray) processes = g_ptr_array_new();
    uint64_t end = 0;
    bool has_tests = false;
    FOR_EACH (const struct trace, trace, report->traces) {
        FOR_EACH (const struct process, process, trace->processes) {
            if (!process_first_time(process))
                continue;
            g_ptr_array_add(processes, (void *)process);
            end = MAX(end, job_time(trace, last_time(process)));
            has_tests |= process_tests(process)->len > 0;
        }
    }
    if (processes->len < 2 && !has_tests)
        return;
    FOR_EACH (const struct finding, finding, report->findings)
        if (finding->process && finding->time)
            end = MAX(end, job_time(finding->process->trace, finding->time));

    struct arena *arena = arena_create();
    struct chart *chart = chart_create(arena, html->origin, end + (end - html->origin) / 50);
    for (guint i = 0; i < processes->len; i++) {
        const struct process *process = processes->pdata[i];
        uint64_t key = (uint64_t)(uint32_t)process_rank(process) << 32 | i;
        draw_process(
            report, chart,
            chart_add_lane(chart, key, process_label(process), is_involved(report, process)),
            process);
    }
    HTML(html, "<section id=\"job\"><h2>The whole run</h2>\n<figure>\n");
    chart_write(chart, html);
    HTML(html, "<figcaption>Time since the first use of CUDA.{}{}</figcaption>\n",
         has_tests ? " Tests that had nothing to do with a failure may be left out." : "",
         report->traces->len > 1 ? " Hosts line up only as well as their clocks agree." : "");
    HTML(html, "</figure></section>\n");
    arena_destroy(arena);
}
