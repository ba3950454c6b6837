/* One finding, for people. */
#include <inttypes.h>
#include <string.h>

#include "analyzer/findings/collective.h"
#include "analyzer/findings/holders.h"
#include "analyzer/model/arguments.h"
#include "analyzer/model/frames.h"
#include "analyzer/model/test_spans.h"
#include "analyzer/output/affected.h"
#include "analyzer/output/text.h"
#include "common/text.h"

enum { CANDIDATES_SHOWN = 5, GROUPS_SHOWN = 4, NOTES_SHOWN = 20 };
enum { ARGUMENT_LINES_SHOWN = 2, ARGUMENTS_WIDTH = 200 };
/* Lines of a traceback: of the likeliest place, and of any other. */
enum { MAIN_FRAMES = 8, OTHER_FRAMES = 4 };

/* A "-->" line, and the traceback under it. */
struct place {
    const char *what, *kernel; /* as for text_put() */
    const struct stack *stack;
    const char *symbol;
    const char *test; /* or NULL */
    unsigned frames;  /* 0 for no traceback */
};

static void put_place(FILE *out, const struct report *report, struct place place)
{
    bool traceback = (place.frames || report->whole_stacks) &&
                     text_has_traceback(report, place.stack, place.symbol);
    /* In C++ the innermost line is the place, and a few callers are enough. */
    bool is_native = !place.stack || (!place.stack->script && !place.stack->jit_frames);
    g_autofree char *site =
        traceback && !is_native ? NULL : stack_describe_site(place.stack, place.symbol);
    text_put(out, place.kernel, "  --> %s%s%s%s%s", place.what, site ? ", from " : "",
             site ? site : "", place.test ? ", in " : "", place.test ? place.test : "");
    if (traceback)
        text_put_traceback(out, report, place.stack, place.symbol,
                           is_native ? OTHER_FRAMES : place.frames);
}

static void put_range(FILE *out, const char *range)
{
    if (range && *range)
        text_put(out, NULL, "  range: %s", range);
}

static void append_stream(GString *line, const struct culprit *culprit)
{
    enum stream_kind kind = culprit->stream ? culprit->stream->kind : STREAM_CREATED;
    if (kind == STREAM_LEGACY)
        g_string_append(line, "default stream");
    else if (kind == STREAM_PER_THREAD)
        g_string_append_printf(line, "default stream of thread %u", culprit->op->issued_by);
    else if (kind == STREAM_UNKNOWN)
        g_string_append(line, "unknown stream");
    else
        g_string_append_printf(line, "stream %u", culprit->op->stream);
}

/* Launches of one kernel from one place on one stream. */
struct run {
    const struct culprit *first;
    uint64_t count, last_launch;
};

static void append_launches(GString *line, const struct finding *finding, const struct run *run)
{
    const struct event_snapshot_op *op = run->first->op;
    if (run->count > 1 && op->launch)
        g_string_append_printf(line, "%" PRIu64 " launches from %" PRIu64 " to %" PRIu64 ", ",
                               run->count, op->launch, run->last_launch);
    else if (run->count > 1)
        g_string_append_printf(line, "%" PRIu64 " times, ", run->count);
    else if (op->launch)
        g_string_append_printf(line, "launch %" PRIu64 " of %" PRIu64 ", ", op->launch,
                               MAX(op->launch, finding->process->launches));
    append_stream(line, run->first);
}

static void put_replay(FILE *out, const struct report *report, const struct finding *finding,
                       const struct run *run)
{
    g_autoptr(GString) line = g_string_new("a graph, ");
    append_launches(line, finding, &(struct run){run->first, 1, 0});
    put_place(out, report, (struct place){line->str, .stack = run->first->replay_stack});
}

static void put_arguments(FILE *out, const struct culprit *culprit)
{
    if (culprit->op->kind != OP_KERNEL || !culprit->arguments->len)
        return;
    g_autoptr(GString) line = g_string_new(NULL);
    guint shown = 0;
    for (; shown < culprit->arguments->len && line->len < ARGUMENTS_WIDTH; shown++) {
        const struct argument *argument = culprit->arguments->pdata[shown];
        if (argument->parameter.hidden)
            continue;
        g_string_append(line, line->len ? ", " : "");
        argument_append_text(line, argument);
    }
    if (shown < culprit->arguments->len)
        g_string_append_printf(line, " and %u more", culprit->arguments->len - shown);
    text_put(out, NULL, "  args: %s", line->str);
}

static void put_run(FILE *out, const struct report *report, const struct finding *finding,
                    const struct run *run, unsigned frames)
{
    const struct event_snapshot_op *op = run->first->op;
    g_autoptr(GString) line = g_string_new(NULL);
    if (finding->culprits->len > 1 || g_strcmp0(finding->kernel, run->first->name) != 0)
        g_string_append_printf(line, "%s, ", run->first->name);
    if (!run->first->node)
        append_launches(line, finding, run);
    else if (run->count > 1)
        g_string_append_printf(line, "its node %u and %" PRIu64 " more", run->first->node,
                               run->count - 1);
    else
        g_string_append_printf(line, "its node %u of %u", run->first->node,
                               run->first->graph->nodes);
    g_autofree char *shape = NULL;
    if (op->kind == OP_KERNEL && op->grid_x && run->count == 1)
        shape = FORMAT_GEOMETRY(op);
    else if (op->kind == OP_COPY && op->size && run->count == 1)
        shape = format_size(op->size);
    if (shape)
        g_string_append_printf(line, ", %s", shape);
    if (shape && op->kind == OP_COPY && (op->destination || op->source))
        g_string_append_printf(line, " to %#" PRIx64, op->destination);
    const char *test = process_test_at(finding->process, op->time, op->issued_by);
    bool is_other_test = finding->culprits->len > 1 && g_strcmp0(test, finding->test) != 0;
    put_place(out, report,
              (struct place){line->str, run->first->name, run->first->stack, run->first->symbol,
                             is_other_test ? test : NULL, frames});
}

static bool is_same_replay(const struct culprit *a, const struct culprit *b)
{
    return a->node && b->node && a->op->stream == b->op->stream && a->op->index == b->op->index;
}

static bool is_alike(const struct culprit *a, const struct culprit *b)
{
    return a->op->stream == b->op->stream && a->stack == b->stack &&
           strcmp(a->name, b->name) == 0 && a->evidence == b->evidence && a->misfit == b->misfit &&
           a->in_dump == b->in_dump && (is_same_replay(a, b) || (!a->node && !b->node));
}

static void put_culprits(FILE *out, const struct report *report, const struct finding *finding)
{
    struct run runs[CANDIDATES_SHOWN];
    size_t count = 0;
    unsigned left_out = 0, unlikely = 0;
    bool has_remainder = false;
    FOR_EACH (const struct culprit, culprit, finding->culprits) {
        if (count && culprit->is_remainder) {
            has_remainder = true;
            continue;
        }
        if (count && culprit->misfit >= DECISIVE_MISFIT) {
            unlikely++;
            continue;
        }
        size_t i = 0;
        while (i < count && !is_alike(runs[i].first, culprit))
            i++;
        if (i == CANDIDATES_SHOWN) {
            left_out++;
            continue;
        }
        if (i == count)
            runs[count++] = (struct run){.first = culprit};
        runs[i].count++;
        runs[i].last_launch = MAX(runs[i].last_launch, culprit->op->launch);
    }
    for (size_t i = 0; i < count; i++) {
        const struct culprit *culprit = runs[i].first;
        if (culprit->node && !(i && is_same_replay(runs[i - 1].first, culprit)))
            put_replay(out, report, finding, &runs[i]);
        put_run(out, report, finding, &runs[i],
                i == 0       ? MAIN_FRAMES
                : count == 2 ? OTHER_FRAMES
                             : 0);
        if (i == 0)
            put_range(out, culprit->op->range);
        if (runs[i].count == 1 && i < ARGUMENT_LINES_SHOWN && !culprit->misfit)
            put_arguments(out, culprit);
    }
    if (left_out)
        text_put(out, NULL, "  --> and %u more, which the JSON report lists", left_out + unlikely);
    else if (unlikely)
        text_put(out, NULL, "  --> and %u more in flight, which fit%s the fault far less well",
                 unlikely, unlikely == 1 ? "s" : "");
    if (has_remainder)
        text_put(out, NULL, "  --> or, less likely, another node of the graph");
}

static void put_call(FILE *out, const struct report *report, const struct finding *finding)
{
    g_autoptr(GString) line = g_string_new(finding->first_seen.subject);
    const char *runtime_call = finding_runtime_call(finding);
    if (runtime_call)
        g_string_append_printf(line, ", in %s", runtime_call);
    bool is_main = !finding->culprits->len && finding->severity == SEVERITY_ERROR;
    put_place(out, report,
              (struct place){line->str, finding->kernel, finding->first_seen.stack,
                             finding->first_seen.symbol, .frames = is_main ? MAIN_FRAMES : 0});
    put_range(out, finding->first_seen.range);
}

static void put_holders(FILE *out, const struct holders *holders)
{
    for (guint i = 0, count = holders ? holders_shown(holders) : 0; i < count; i++) {
        g_autofree char *text = holder_describe(holders->lines->pdata[i]);
        text_put(out, NULL, "  held: %s", text);
    }
    uint64_t rest = holders ? holders_bytes_not_shown(holders) : 0;
    g_autofree char *size = format_size(rest);
    if (rest)
        text_put(out, NULL, "  held: %s from other lines, which the JSON report lists", size);
}

static void put_rank_groups(FILE *out, const struct report *report, const GPtrArray *groups)
{
    for (guint i = 0; i < MIN(groups->len, GROUPS_SHOWN); i++) {
        const struct rank_group *group = groups->pdata[i];
        g_autofree char *line =
            g_strconcat(rank_set_describe(group->ranks), " ", group->text, NULL);
        put_place(out, report,
                  (struct place){line, .stack = group->stack,
                                 .frames = i < 2 && !group->is_at_first_place ? OTHER_FRAMES : 0});
    }
    if (groups->len > GROUPS_SHOWN)
        text_put(out, NULL, "  --> and %u more, which the JSON report lists",
                 groups->len - GROUPS_SHOWN);
}

static void put_affected(FILE *out, const struct report *report, const struct finding *finding)
{
    g_autoptr(GPtrArray) lines = affected_describe(report, finding);
    FOR_EACH (const char, line, lines)
        text_put(out, NULL, "  %s", line);
}

static void put_follow_on(FILE *out, const struct finding *finding)
{
    uint64_t errors = finding->follow_on, tests = finding->victim_count;
    /* The test that got the first error counts too, so there can be more tests than later errors.
     */
    g_autofree char *count = g_strdup_printf("%" PRIu64 " test%s", tests, plural(tests));
    g_autofree char *within = g_strconcat(" in ", count, NULL);
    g_autofree char *reach = g_strconcat(", which reached ", count, NULL);
    if (errors)
        text_put(out, NULL, "  note: %" PRIu64 " later error%s%s follow%s from this one%s", errors,
                 plural(errors), tests && tests <= errors ? within : "", errors == 1 ? "s" : "",
                 tests > errors ? reach : "");
}

static void put_note(FILE *out, const struct report *report, const struct finding *finding,
                     const char *note)
{
    text_put(out, finding->kernel, "  note: %s", note);
    FOR_EACH (const struct note_stack, shown, finding->note_stacks)
        if (shown->note == note)
            text_put_traceback(out, report, shown->stack, NULL, OTHER_FRAMES);
}

void text_write_finding(const struct report *report, const struct finding *finding, FILE *out)
{
    text_put(out, finding->kernel, "%s[%s]: %s", severity_name(finding->severity), finding->id,
             finding->title);
    put_culprits(out, report, finding);
    if (finding->first_seen.subject)
        put_call(out, report, finding);
    else if (report->whole_stacks && finding->first_seen.stack)
        put_place(out, report,
                  (struct place){"the first call that reported it",
                                 .stack = finding->first_seen.stack,
                                 .symbol = finding->first_seen.symbol});
    if (finding->collective && !finding->collective->is_consequence)
        put_rank_groups(out, report, finding->collective->groups);
    if (finding->device_place)
        text_put(out, NULL, "  %s: %s",
                 finding_has_trait(finding, TRAIT_STALL) ? "running" : "fault",
                 finding->device_place);
    put_holders(out, finding->holders);
    put_affected(out, report, finding);
    guint notes = finding->notes->len;
    for (guint i = 0; i < MIN(notes, NOTES_SHOWN); i++)
        put_note(out, report, finding, finding->notes->pdata[i]);
    if (notes > NOTES_SHOWN)
        text_put(out, NULL, "  note: the JSON report has all %u notes", notes);
    if (finding->count > finding->processes->len)
        text_put(out, NULL, "  note: this happened %" PRIu64 " times", finding->count);
    put_follow_on(out, finding);
    FOR_EACH (const char, help, finding->help) {
        /* A command must keep the kernel's name whole. */
        bool command = finding->sanitizer_command && strstr(help, finding->sanitizer_command);
        text_put(out, command ? NULL : finding->kernel, "  help: %s", help);
    }
}
