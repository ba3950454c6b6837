#include <inttypes.h>
#include <jansson.h>
#include <string.h>

#include "analyzer/model/job.h"
#include "analyzer/model/test_spans.h"
#include "analyzer/output/html/timeline.h"
#include "analyzer/output/timeline/spans.h"
#include "common/text.h"
#include "format/cuda_codes.h"

enum { NEARBY = 32, ROWS_OUTSIDE = 3, ROWS_INSIDE = 4, SUSPECT_LANES_PINNED = 8, ZOOM_MIN = 8 };
enum { LONG_CALL = 1000000 };
enum lane_kind { LANE_TESTS, LANE_THREAD, LANE_STREAM, LANE_GPU };

/* The few calls that are closest to a moment, earliest first. */
struct nearby {
    struct activity calls[NEARBY + 1];
    size_t count;
};

struct view {
    const struct finding *finding;
    const struct process *process;
    struct arena *arena;
    uint64_t cause, symptom;       /* equal if the finding has no earlier cause */
    const struct culprit *culprit; /* the one at `cause`, or NULL */
    struct chart *chart;           /* NULL while its period is unknown */
    struct nearby before, head, tail, after;
    uint64_t between, last_launch;
    bool timed;
};

static void keep_nearby(struct nearby *nearby, const struct activity *call, bool latest)
{
    struct activity *calls = nearby->calls;
    size_t at = nearby->count;
    while (at && calls[at - 1].begin > call->begin)
        at--;
    memmove(&calls[at + 1], &calls[at], (nearby->count - at) * sizeof *calls);
    calls[at] = *call;
    calls[at].event = NULL;
    if (nearby->count < NEARBY)
        nearby->count++;
    else if (latest)
        memmove(calls, calls + 1, NEARBY * sizeof *calls);
}

static struct lane *lane_of(const struct view *view, enum lane_kind kind, uint64_t id, bool pinned)
{
    uint64_t key = (uint64_t)kind << 56 | id;
    struct lane *lane = chart_find_lane(view->chart, key);
    if (lane)
        return lane;
    uint32_t low = (uint32_t)id;
    char *label = kind == LANE_TESTS    ? g_strdup("tests")
                  : kind == LANE_THREAD ? g_strdup_printf("thread %u", low)
                  : kind == LANE_STREAM
                      ? stream_label(view->process, low)
                      : g_strdup_printf("GPU %u, queue %u", (unsigned)(id >> 32), low);
    return chart_add_lane(view->chart, key, label, pinned);
}

static void add(const struct view *view, struct lane *lane, const struct activity *activity,
                enum chart_style style, const char *name)
{
    const struct trace *trace = view->process->trace;
    chart_add(view->chart, lane, job_time(trace, activity->begin), job_time(trace, activity->end),
              style, name);
}

enum chart_style test_style(const struct finding *finding, const char *test)
{
    if (g_strcmp0(test, finding->test) == 0 ||
        g_ptr_array_find_with_equal_func(finding->tests, test, g_str_equal, NULL))
        return STYLE_GUILTY_TEST;
    if (g_strcmp0(test, finding->first_seen.test) == 0 ||
        g_ptr_array_find_with_equal_func(finding->victims, test, g_str_equal, NULL))
        return STYLE_VICTIM;
    return STYLE_TEST;
}

static void draw(struct view *view, const struct activity *activity)
{
    const struct trace *trace = view->process->trace;
    if (!chart_covers(view->chart, job_time(trace, activity->begin),
                      job_time(trace, activity->end)))
        return;
    if (activity->kind == ACTIVITY_TEST) {
        add(view, lane_of(view, LANE_TESTS, 0, true), activity,
            test_style(view->finding, activity->name), activity->name);
    } else if (activity->kind == ACTIVITY_KERNEL_RUN) {
        const struct event_kernel_time *ran = &activity->event->as.kernel_time;
        uint64_t id = (uint64_t)(ran->device & 0xffff) << 32 | ran->driver_stream;
        add(view, lane_of(view, LANE_GPU, id, false), activity, STYLE_RAN, activity->name);
        view->timed = true;
    } else {
        add(view, lane_of(view, LANE_THREAD, activity->thread, false), activity,
            activity->failure ? STYLE_FAILED : STYLE_CALL, activity->call);
        if (activity->stream && !activity->failure)
            add(view, lane_of(view, LANE_STREAM, activity->stream, false), activity, STYLE_WORK,
                activity->name);
    }
}

static bool is_call(const struct activity *activity)
{
    return activity->kind == ACTIVITY_LAUNCH || activity->kind == ACTIVITY_CALL;
}

/* The runtime's own clean-up gets this in every program. */
static bool is_after_shutdown(const struct activity *activity)
{
    return activity->event && activity->event->type == EVENT_call &&
           activity->event->as.call.result == ERROR_DEINITIALIZED;
}

static void collect(const struct activity *activity, void *data)
{
    struct view *view = data;
    if (activity->process != view->process || activity->kind == ACTIVITY_RANGE_EDGE ||
        (is_after_shutdown(activity) && activity->begin > view->symptom))
        return;
    if (view->chart)
        draw(view, activity);
    if (!is_call(activity))
        return;
    /* The call that queued the cause began a moment before the op's own time. */
    if (activity->end < view->cause) {
        keep_nearby(&view->before, activity, true);
    } else if (activity->begin > view->symptom) {
        keep_nearby(&view->after, activity, false);
    } else {
        view->between++;
        if (activity->launch)
            view->last_launch = MAX(view->last_launch, activity->begin);
        keep_nearby(&view->head, activity, false);
        keep_nearby(&view->tail, activity, true);
    }
}

/* CUPTI hands over kernel times in batches, perhaps only at exit. */
static bool may_have_kernel_times(const struct trace *trace)
{
    const json_t *asked = json_object_get(trace->manifest, "kernel_times");
    const char *cupti = json_string_value(json_object_get(trace->manifest, "cupti"));
    return asked ? json_is_true(asked) : cupti && strcmp(cupti, "off") != 0;
}

static bool read_period(struct view *view, struct trace *trace, uint64_t from, uint64_t to,
                        char **error)
{
    view->before.count = view->head.count = view->tail.count = view->after.count = 0;
    view->between = 0;
    if (view->chart && may_have_kernel_times(trace))
        to = UINT64_MAX;
    return activity_read(trace, from, to, collect, view, error);
}

/* The suspects come from the state channel, so they show even if their calls were dropped. */
static void draw_suspects(struct view *view)
{
    const struct finding *finding = view->finding;
    unsigned count = 0;
    if (finding->first_seen.thread)
        lane_of(view, LANE_THREAD, finding->first_seen.thread, true);
    FOR_EACH (const struct culprit, culprit, finding->culprits) {
        uint64_t time = culprit_time(finding, culprit);
        if (time)
            add(view,
                lane_of(view, LANE_STREAM, culprit->op->stream, count++ < SUSPECT_LANES_PINNED),
                &(struct activity){.begin = time, .end = time}, STYLE_SUSPECT,
                finding_keep(finding, shorten(culprit->name)));
    }
}

static bool fill_view(struct view *view, struct trace *trace, char **error)
{
    uint64_t margin = (view->symptom - view->cause) / 4;
    uint64_t from = view->cause - MIN(margin, view->cause), to = view->symptom + margin;
    if (!margin) {
        if (!read_period(view, trace, from, to, error))
            return false;
        from = view->before.count ? view->before.calls[0].begin : from;
        from = view->head.count ? MIN(from, view->head.calls[0].begin) : from;
        margin = MAX((to - from) / 4, 1000);
        from -= MIN(margin / 8, from);
        to += margin;
    }
    view->chart = chart_create(view->arena, job_time(trace, from), job_time(trace, to));
    draw_suspects(view);
    return read_period(view, trace, from, to, error);
}

static const struct culprit *culprit_of(const struct view *view, const struct activity *call)
{
    FOR_EACH (const struct culprit, culprit, view->finding->culprits) {
        uint64_t time = culprit_time(view->finding, culprit);
        if (time && culprit->op->issued_by == call->thread &&
            (call->launch ? call->launch == culprit->op->launch
                          : call->begin <= time && time <= call->end))
            return culprit;
    }
    return NULL;
}

static void write_row(const struct view *view, const struct html *html, const struct activity *call)
{
    const struct culprit *culprit = culprit_of(view, call);
    bool early = call->begin < view->cause;
    g_autofree char *since =
        format_duration(early ? view->cause - call->begin : call->begin - view->cause);
    g_autofree char *stream = call->stream ? stream_label(view->process, call->stream) : NULL;
    fprintf(html->out, "<tr%s>",
            culprit         ? " class=\"cause\""
            : call->failure ? " class=\"symptom\""
                            : "");
    bool zero = call->begin == view->cause;
    HTML(html, "<td>{}{}</td><td><code>{}</code>",
         zero    ? ""
         : early ? "−"
                 : "+",
         zero ? "0" : since, call->name);
    if (call->launch)
        fprintf(html->out, " <small>launch %" PRIu64 "</small>", call->launch);
    if (stream)
        HTML(html, " <small>{}</small>", stream);
    g_autofree char *took = format_duration(call->end - call->begin);
    if (call->end - call->begin >= LONG_CALL)
        HTML(html, " <small>took {}</small>", took);
    const char *test = process_test_at(view->process, call->begin, call->thread);
    if (test && (culprit || call->failure))
        HTML(html, " <small>in {}</small>", test);
    if (culprit)
        HTML(html, " <b>{}</b>", culprit_role(view->finding, culprit));
    if (call->failure)
        HTML(html, " <b>{}</b>", call->failure);
    fputs("</td></tr>\n", html->out);
}

static void write_rows(const struct view *view, const struct html *html,
                       const struct nearby *nearby, size_t count, bool last)
{
    count = MIN(count, nearby->count);
    for (size_t i = 0; i < count; i++)
        write_row(view, html, &nearby->calls[last ? nearby->count - count + i : i]);
}

static void write_table(const struct view *view, const struct html *html)
{
    uint64_t head = MIN(view->between, ROWS_INSIDE), rest = view->between - head;
    uint64_t tail = rest <= ROWS_INSIDE + 1 ? rest : ROWS_INSIDE;
    fputs("<table aria-label=\"The calls around the failure\">\n", html->out);
    write_rows(view, html, &view->before, view->culprit ? ROWS_OUTSIDE : 2 * ROWS_OUTSIDE, true);
    write_rows(view, html, &view->head, head, false);
    if (rest > tail)
        fprintf(html->out, "<tr><td>⋮</td><td><small>%" PRIu64 " more calls</small></td></tr>\n",
                rest - tail);
    write_rows(view, html, &view->tail, tail, true);
    write_rows(view, html, &view->after, ROWS_OUTSIDE, false);
    fputs("</table>\n", html->out);
}

static void mark_ends(const struct view *view)
{
    const struct finding *finding = view->finding;
    const struct trace *trace = view->process->trace;
    const char *cause = NULL, *symptom = finding_symptom(finding);
    if (view->culprit) {
        guint count = finding->culprits->len;
        cause = finding->certainty == CERTAINTY_CANDIDATES && count > 1
                    ? arena_printf(view->arena, "the earliest of %u suspects", count)
                    : arena_printf(view->arena, "%s: %s", culprit_role(finding, view->culprit),
                                   finding_keep(finding, shorten(view->culprit->name)));
        symptom = arena_printf(view->arena, "%s later: %s",
                               finding_keep(finding, format_duration(view->symptom - view->cause)),
                               symptom);
    }
    chart_mark(view->chart, cause ? job_time(trace, view->cause) : 0, cause,
               job_time(trace, view->symptom), symptom);
}

/* A GPU takes a tenth of a second to report a fault, in which a burst of launches is one line. */
static void write_close_up(const struct view *view, struct trace *trace, const struct html *html)
{
    uint64_t burst = view->last_launch > view->cause ? view->last_launch - view->cause : 0;
    if (!view->culprit || !burst || burst > (view->symptom - view->cause) / ZOOM_MIN)
        return;
    struct view *close = arena_copy(view->arena, view, sizeof *view);
    uint64_t from = view->cause - MIN(burst / 2, view->cause), to = view->last_launch + burst / 4;
    close->chart = chart_create(view->arena, job_time(trace, from), job_time(trace, to));
    draw_suspects(close);
    g_autofree char *error = NULL;
    if (!read_period(close, trace, from, to, &error))
        return;
    chart_mark(close->chart, job_time(trace, view->cause), "close-up of the launches",
               job_time(trace, view->symptom), NULL);
    chart_write(close->chart, html);
}

static void write_view(const struct view *view, struct trace *trace, const struct html *html)
{
    bool has_calls = view->before.count || view->between || view->after.count;
    if (!has_calls && !view->culprit)
        return;
    g_autofree char *process = process_label(view->process);
    HTML(html, "<figure class=\"timeline\">\n<h3>{}, in {}</h3>\n",
         view->culprit ? "From cause to symptom" : "Around the failure", process);
    mark_ends(view);
    chart_write(view->chart, html);
    write_close_up(view, trace, html);
    HTML(html, "<figcaption>{}{}</figcaption>\n",
         view->timed ? "The GPU lanes show when kernels ran; one that faulted has no such time. "
                       "All else is shown when the host made the call."
                     : "Times are when the host made each call, not when the GPU ran the work; "
                       "--kernel-times records that too.",
         !view->between && view->culprit ? " The trace no longer has the calls of this period."
                                         : "");
    if (has_calls && (view->between || !view->culprit))
        write_table(view, html);
    fputs("</figure>\n", html->out);
}

void timeline_write_finding(const struct html *html, const struct finding *finding)
{
    guint index;
    if (!finding->process || !finding->time ||
        !g_ptr_array_find(html->report->traces, finding->process->trace, &index))
        return;
    struct arena *arena = arena_create();
    struct view *view = ARENA_NEW(arena, struct view);
    view->finding = finding;
    view->process = finding->process;
    view->arena = arena;
    view->cause = view->symptom = finding->time;
    FOR_EACH (const struct culprit, culprit, finding->culprits) {
        uint64_t time = culprit_time(finding, culprit);
        if (time && time < view->cause &&
            (!view->culprit || finding->certainty == CERTAINTY_CANDIDATES)) {
            view->cause = time;
            view->culprit = culprit;
        }
    }
    g_autofree char *error = NULL;
    struct trace *trace = html->report->traces->pdata[index];
    if (fill_view(view, trace, &error))
        write_view(view, trace, html);
    else
        HTML(html, "<p>There is no timeline: {}</p>\n", error);
    arena_destroy(arena);
}
