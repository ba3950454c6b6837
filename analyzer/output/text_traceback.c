/* A stack, for people: the outermost line first, as Python prints it. */
#include <string.h>

#include "analyzer/model/traceback.h"
#include "analyzer/output/text.h"
#include "common/text.h"

/* A longer place pushes its own source text along, and not that of the others. */
enum { PLACE_COLUMN_MAX = 56 };
enum { ROW_WIDTH = 114, SOURCE_WIDTH_MIN = 40 }; /* after the indent */
enum { OPERATORS_SHOWN = 4, COMPILED_LINES_SHOWN = 3 };

struct row {
    char *place;
    const char *source; /* or NULL */
    bool is_whole;      /* it matters too much to be cut to the screen's width */
};

static void clear_row(void *row)
{
    g_free(((struct row *)row)->place);
}

static void add_remark(GArray *rows, char *text)
{
    g_array_append_val(rows, ((struct row){.place = text}));
}

/* "GPT2Model.forward", without the functions that the class is nested in. */
static char *function_name(const struct frame *frame)
{
    const char *name = frame->qualified && *frame->qualified ? frame->qualified : frame->function;
    const char *nested = g_strrstr(name, "<locals>.");
    return shorten(nested ? nested + strlen("<locals>.") : name);
}

static const char *short_path(const char *file)
{
    const char *name = file_name(file);
    if (name == file || strcmp(name, "__init__.py") != 0)
        return name;
    const char *slash = g_strrstr_len(file, name - 1 - file, "/");
    return slash ? slash + 1 : file;
}

static char *place_of(const struct frame *frame, bool whole_path)
{
    g_autofree char *function = function_name(frame);
    const char *path = whole_path ? frame->file : short_path(frame->file);
    g_autofree char *place =
        *frame->file ? g_strdup_printf("%s:%u", path, frame->line) : frame_place(frame);
    return g_strconcat(place, *function ? " in " : "", function, NULL);
}

static void add_frame(GArray *rows, const struct stack *stack, const struct frame *frame,
                      bool is_whole)
{
    g_array_append_val(
        rows, ((struct row){place_of(frame, false), stack_source(stack, frame), is_whole}));
}

/* The innermost lines, and the user's own if that is further out. */
static void add_folded(GArray *rows, const struct stack *stack, const struct traceback *traceback,
                       guint limit)
{
    const GPtrArray *frames = traceback->frames;
    guint first = frames->len - MIN(frames->len, limit), site = 0;
    if (g_ptr_array_find(traceback->frames, traceback->site, &site) && site < first) {
        add_frame(rows, stack, traceback->site, false);
        first = MIN(first + 2, frames->len - 1);
        first -= first == site + 2; /* a remark would take that line's room */
        if (first > site + 1)
            add_remark(rows, g_strdup_printf("... %u more", first - site - 1));
    }
    for (guint i = first; i < frames->len; i++)
        add_frame(rows, stack, frames->pdata[i], i + 1 == frames->len);
}

static void add_whole(GArray *rows, const struct stack *stack, const char *kernel)
{
    g_autoptr(GPtrArray) frames = stack_frames(stack, kernel);
    for (guint i = frames->len; i-- > 0;)
        g_array_append_val(rows, ((struct row){place_of(frames->pdata[i], true),
                                               stack_source(stack, frames->pdata[i]), true}));
}

static void add_frames(GArray *rows, const struct stack *stack, const char *kernel, guint limit)
{
    const struct traceback *traceback = stack_traceback(stack, kernel);
    const struct frame *site = stack_site(stack, kernel);
    if (limit == TRACEBACK_WHOLE)
        add_whole(rows, stack, kernel);
    else if (traceback->frames->len)
        add_folded(rows, stack, traceback, limit);
    else if (site)
        add_frame(rows, stack, site, true);
    if (traceback->of_main)
        add_remark(rows, g_strdup("(where the main thread was)"));
}

static void add_work(GArray *rows, const struct traceback *traceback)
{
    const char *operation = traceback->compiled ? NULL : traceback->operation,
               *node = traceback->node;
    const char *origin = !traceback->forward           ? ""
                         : traceback->forward_is_later ? ", the backward of a line just before:"
                                                       : ", the backward of:";
    if (operation || node)
        add_remark(rows, g_strconcat(operation ? operation : "", operation && node ? " in " : "",
                                     node ? node : "", origin, NULL));
}

static void add_compiled(GArray *rows, const struct stack *stack, const struct compiled_from *from,
                         guint limit)
{
    GString *text = g_string_new("torch.compile's code");
    const GPtrArray *operators = from->operators, *frames = from->frames;
    guint named = MIN(operators->len, MAX(limit, OPERATORS_SHOWN)), shown = MIN(frames->len, limit);
    for (guint i = 0; i < named; i++)
        g_string_append_printf(text, "%s%s", i ? ", " : " for ", (char *)operators->pdata[i]);
    if (named < operators->len)
        g_string_append_printf(text, " and %u more", operators->len - named);
    if (shown < frames->len)
        g_string_append_printf(text, ", from %u lines, among them:", frames->len);
    else if (shown)
        g_string_append(text, ", from:");
    add_remark(rows, g_string_free(text, FALSE));
    for (guint i = 0; i < shown; i++)
        add_frame(rows, stack, frames->pdata[i], i == 0);
}

static glong width_of(const char *text)
{
    g_autofree char *shown = printable(text);
    glong width = 0;
    for (const char *at = shown; *at; at = g_utf8_next_char(at))
        width += 1 + g_unichar_iswide(g_utf8_get_char(at));
    return width;
}

static char *fit_source(const struct row *row, glong column)
{
    glong room = MAX(ROW_WIDTH - column, SOURCE_WIDTH_MIN);
    if (row->is_whole || g_utf8_strlen(row->source, -1) <= room)
        return g_strdup(row->source);
    g_autofree char *start = g_utf8_substring(row->source, 0, room - width_of("..."));
    return g_strconcat(start, "...", NULL);
}

static void put_rows(FILE *out, const GArray *rows)
{
    glong column = 0;
    for (guint i = 0; i < rows->len; i++) {
        const struct row *row = &g_array_index(rows, struct row, i);
        if (row->source && width_of(row->place) <= PLACE_COLUMN_MAX)
            column = MAX(column, width_of(row->place));
    }
    for (guint i = 0; i < rows->len; i++) {
        const struct row *row = &g_array_index(rows, struct row, i);
        glong gap = row->source ? MAX(column - width_of(row->place), 0) + 2 : 0;
        g_autofree char *source = row->source ? fit_source(row, width_of(row->place) + gap) : NULL;
        text_put(out, NULL, TRACEBACK_INDENT "%s%*s%s", row->place, (int)gap, "",
                 source ? source : "");
    }
}

void text_put_traceback(FILE *out, const struct report *report, const struct stack *stack,
                        const char *kernel, unsigned limit)
{
    g_autoptr(GArray) rows = g_array_new(FALSE, FALSE, sizeof(struct row));
    g_array_set_clear_func(rows, clear_row);
    const struct traceback *traceback = stack_traceback(stack, kernel);
    bool whole = report->whole_stacks || limit == TRACEBACK_WHOLE;
    /* In backward, the lines that say most are those of the forward. */
    guint compiled = traceback->compiled ? MIN(limit / 2, COMPILED_LINES_SHOWN) : 0;
    limit -= MIN(compiled, traceback->compiled ? traceback->compiled->frames->len : 0);
    guint own = traceback->forward ? MAX(limit / 3, 1) : limit;
    guint rest = MAX(limit - MIN(own, traceback->frames->len), 2);
    add_frames(rows, stack, kernel, whole ? TRACEBACK_WHOLE : own);
    add_work(rows, traceback);
    if (traceback->forward)
        add_frames(rows, traceback->forward, NULL, whole ? TRACEBACK_WHOLE : rest);
    if (traceback->compiled)
        add_compiled(rows, stack, traceback->compiled, whole ? TRACEBACK_WHOLE : compiled);
    put_rows(out, rows);
}

bool text_has_traceback(const struct report *report, const struct stack *stack, const char *kernel)
{
    if (!stack || report->whole_stacks)
        return stack;
    const struct traceback *traceback = stack_traceback(stack, kernel);
    FOR_EACH (const struct frame, frame, traceback->frames)
        if (frame_language(frame))
            return true;
    /* One line of C++ is said as well by its name. */
    return traceback->operation || traceback->node ||
           (traceback->frames->len > 1 && stack_source(stack, traceback->site));
}
