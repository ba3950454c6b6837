/* A stack, for people: the outermost line first, as Python prints it. */
#include <string.h>

#include "analyzer/model/traceback.h"
#include "analyzer/output/text.h"
#include "common/text.h"

/* A longer place pushes its own source text along, and not that of the others. */
enum { PLACE_COLUMN_MAX = 64 };

struct row {
    char *place;
    const char *source; /* or NULL */
};

static void clear_row(void *row)
{
    g_free(((struct row *)row)->place);
}

static void add_row(GArray *rows, char *place, const char *source)
{
    g_array_append_val(rows, ((struct row){place, source}));
}

/* "GPT2Model.forward", without the functions that the class is nested in. */
static char *function_name(const struct frame *frame)
{
    const char *name = frame->qualified && *frame->qualified ? frame->qualified : frame->function;
    const char *nested = g_strrstr(name, "<locals>.");
    return shorten(nested ? nested + strlen("<locals>.") : name);
}

/* "train.py", or "transformers/.../modeling_gpt2.py" */
static char *short_path(const char *file)
{
    const char *package = python_package(file), *name = file_name(file);
    size_t length = package ? strcspn(package, "/") : 0;
    if (!package || package + length + 1 >= name)
        return g_strdup(package ? package : name);
    return g_strdup_printf("%.*s/.../%s", (int)length, package, name);
}

static char *place_of(const struct frame *frame, bool whole_path)
{
    g_autofree char *function = function_name(frame);
    g_autofree char *path = whole_path ? g_strdup(frame->file) : short_path(frame->file);
    g_autofree char *place =
        *frame->file ? g_strdup_printf("%s:%u", path, frame->line) : frame_place(frame);
    return g_strconcat(place, *function ? " in " : "", function, NULL);
}

/* The innermost lines, and the user's own if that is further out. */
static void add_folded(GArray *rows, const struct stack *stack, const struct traceback *traceback,
                       guint limit)
{
    const GPtrArray *frames = traceback->frames;
    guint first = frames->len - MIN(frames->len, limit), site = 0;
    if (g_ptr_array_find(traceback->frames, traceback->site, &site) && site < first) {
        add_row(rows, place_of(traceback->site, false), stack_source(stack, traceback->site));
        first = MIN(first + 2, frames->len - 1);
        if (first > site + 1)
            add_row(rows, g_strdup_printf("... %u more", first - site - 1), NULL);
    }
    for (guint i = first; i < frames->len; i++)
        add_row(rows, place_of(frames->pdata[i], false), stack_source(stack, frames->pdata[i]));
}

static void add_whole(GArray *rows, const struct stack *stack, const char *kernel)
{
    g_autoptr(GPtrArray) frames = stack_frames(stack, kernel);
    for (guint i = frames->len; i-- > 0;)
        add_row(rows, place_of(frames->pdata[i], true), stack_source(stack, frames->pdata[i]));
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
        add_row(rows, place_of(site, false), NULL);
    if (traceback->of_main)
        add_row(rows, g_strdup("(where the main thread was)"), NULL);
}

static void add_work(GArray *rows, const struct traceback *traceback)
{
    const char *operation = traceback->operation, *node = traceback->node;
    const char *origin = !traceback->forward           ? ""
                         : traceback->forward_is_later ? ", the backward of a line just before:"
                                                       : ", the backward of:";
    if (operation || node)
        add_row(rows,
                g_strconcat(operation ? operation : "", operation && node ? " in " : "",
                            node ? node : "", origin, NULL),
                NULL);
}

static void put_rows(FILE *out, const GArray *rows)
{
    glong column = 0;
    for (guint i = 0; i < rows->len; i++) {
        const struct row *row = &g_array_index(rows, struct row, i);
        glong width = g_utf8_strlen(row->place, (gssize)strlen(row->place));
        if (row->source && width <= PLACE_COLUMN_MAX)
            column = MAX(column, width);
    }
    for (guint i = 0; i < rows->len; i++) {
        const struct row *row = &g_array_index(rows, struct row, i);
        glong width = g_utf8_strlen(row->place, (gssize)strlen(row->place));
        text_put(out, NULL, TRACEBACK_INDENT "%s%*s%s", row->place,
                 row->source ? (int)MAX(column - width, 0) + 2 : 0, "",
                 row->source ? row->source : "");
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
    guint own = traceback->forward ? MAX(limit / 3, 1) : limit;
    guint rest = MAX(limit - MIN(own, traceback->frames->len), 2);
    add_frames(rows, stack, kernel, whole ? TRACEBACK_WHOLE : own);
    add_work(rows, traceback);
    if (traceback->forward)
        add_frames(rows, traceback->forward, NULL, whole ? TRACEBACK_WHOLE : rest);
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
