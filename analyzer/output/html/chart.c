#include "analyzer/output/html/chart.h"

#include <inttypes.h>
#include <string.h>

#include "common/text.h"

enum { BINS = 300, LANES_SHOWN = 14, LANES_KEPT = 1000, TICKS_MAX = 6, LABELLED_BINS = 12 };

static const struct {
    const char *class, *legend, *things;
} styles[STYLE_COUNT] = {
    [STYLE_PROCESS] = {"life", "process, from its first use of CUDA", "processes"},
    [STYLE_TEST] = {"test", "test", "tests"},
    [STYLE_VICTIM] = {"victim", "test that got the error", "tests"},
    [STYLE_GUILTY_TEST] = {"guilty", "test with the cause", "tests"},
    [STYLE_CALL] = {"call", "call", "calls"},
    [STYLE_WORK] = {"work", "call on a stream", "calls"},
    [STYLE_RAN] = {"ran", "kernel, as timed on the GPU", "kernels"},
    [STYLE_FAILED] = {"failed", "failure", "failures"},
    [STYLE_SUSPECT] = {"suspect", "cause or suspect", "suspects"},
};

struct piece {
    double left, right; /* in bins */
    enum chart_style style;
    const char *name; /* of the first */
    uint64_t count;
};

struct lane {
    uint64_t key, count;
    const char *label;
    bool pinned;
    GArray *wide;                    /* struct piece, for what is wider than a bin */
    struct piece *bins[STYLE_COUNT]; /* the rest; each is NULL until it is needed */
};

struct chart {
    struct arena *arena;
    uint64_t from, to, cause, symptom;
    const char *cause_label, *symptom_label;
    GHashTable *lanes;
};

struct chart *chart_create(struct arena *arena, uint64_t from, uint64_t to)
{
    struct chart *chart = ARENA_NEW(arena, struct chart);
    *chart = (struct chart){.arena = arena,
                            .from = from,
                            .to = MAX(to, from + 1),
                            .lanes = arena_table(arena, g_int64_hash, g_int64_equal)};
    return chart;
}

struct lane *chart_find_lane(const struct chart *chart, uint64_t key)
{
    return g_hash_table_lookup(chart->lanes, &key);
}

static void free_array(void *array)
{
    g_array_unref(array);
}

struct lane *chart_add_lane(struct chart *chart, uint64_t key, char *label, bool pinned)
{
    struct lane *lane = ARENA_NEW(chart->arena, struct lane);
    GArray *wide = g_array_new(FALSE, FALSE, sizeof(struct piece));
    *lane = (struct lane){.key = key,
                          .label = arena_adopt(chart->arena, label, g_free),
                          .pinned = pinned,
                          .wide = arena_adopt(chart->arena, wide, free_array)};
    g_hash_table_insert(chart->lanes, &lane->key, lane);
    return lane;
}

bool chart_covers(const struct chart *chart, uint64_t begin, uint64_t end)
{
    return end >= chart->from && begin <= chart->to;
}

static double place(const struct chart *chart, uint64_t time)
{
    time = CLAMP(time, chart->from, chart->to);
    return (double)(time - chart->from) / (double)(chart->to - chart->from) * BINS;
}

void chart_add(struct chart *chart, struct lane *lane, uint64_t begin, uint64_t end,
               enum chart_style style, const char *name)
{
    if (!chart_covers(chart, begin, end))
        return;
    lane->count++;
    struct piece piece = {place(chart, begin), place(chart, MAX(begin, end)), style, name, 1};
    if (piece.right - piece.left > 2 && lane->wide->len < BINS) {
        g_array_append_val(lane->wide, piece);
        return;
    }
    /* Past this many, a lane is unlikely to be drawn, and its bins would cost kilobytes. */
    if (!lane->bins[style] && !lane->pinned && g_hash_table_size(chart->lanes) > LANES_KEPT)
        return;
    if (!lane->bins[style])
        lane->bins[style] = arena_adopt(chart->arena, g_new0(struct piece, BINS), g_free);
    struct piece *bin = &lane->bins[style][MIN((int)piece.left, BINS - 1)];
    if (bin->count) {
        bin->count++;
        bin->left = MIN(bin->left, piece.left);
        bin->right = MAX(bin->right, piece.right);
    } else {
        *bin = piece;
    }
}

void chart_mark(struct chart *chart, uint64_t cause, const char *cause_label, uint64_t symptom,
                const char *symptom_label)
{
    chart->cause = cause;
    chart->cause_label = cause_label;
    chart->symptom = symptom;
    chart->symptom_label = symptom_label;
}

static double percent(double bins)
{
    return bins * 100 / BINS;
}

/* Tests differ at the end of their names, and a bar shows only the start of its label. */
static const char *short_label(const struct piece *piece)
{
    bool is_test = piece->style >= STYLE_TEST && piece->style <= STYLE_GUILTY_TEST;
    const char *name = piece->name;
    const char *last = is_test ? g_strrstr_len(name, (gssize)strcspn(name, "["), "::") : NULL;
    return last ? last + 2 : name;
}

static void write_piece(const struct chart *chart, const struct html *html,
                        const struct piece *piece)
{
    const char *text = piece->name;
    if (piece->count > 1)
        text = arena_printf(chart->arena, "%" PRIu64 " %s, from %s", piece->count,
                            styles[piece->style].things, piece->name);
    fprintf(html->out, "<i class=\"%s\" style=\"left:%.2f%%;width:%.2f%%\"",
            styles[piece->style].class, percent(piece->left), percent(piece->right - piece->left));
    HTML(html, " title=\"{}\">{}</i>", text,
         piece->right - piece->left >= LABELLED_BINS ? piece->count > 1 ? text : short_label(piece)
                                                     : "");
}

static void write_bins(const struct chart *chart, const struct html *html, const struct piece *bins)
{
    struct piece run = {0};
    for (const struct piece *bin = bins; bin < bins + BINS; bin++) {
        if (!bin->count)
            continue;
        if (run.count && bin->left - run.right < 1) {
            run.count += bin->count;
            run.right = MAX(run.right, bin->right);
            continue;
        }
        if (run.count)
            write_piece(chart, html, &run);
        run = *bin;
    }
    write_piece(chart, html, &run);
}

/* Gives a bit for each style that it used. */
static unsigned write_lane(const struct chart *chart, const struct html *html,
                           const struct lane *lane)
{
    unsigned used = 0;
    HTML(html, "<div class=\"lane\"><span title=\"{}\">{}</span><div>", lane->label, lane->label);
    for (unsigned style = 0; style < STYLE_COUNT; style++) {
        for (guint i = 0; i < lane->wide->len; i++) {
            const struct piece *piece = &g_array_index(lane->wide, struct piece, i);
            if (piece->style == style) {
                write_piece(chart, html, piece);
                used |= 1U << style;
            }
        }
        if (lane->bins[style]) {
            write_bins(chart, html, lane->bins[style]);
            used |= 1U << style;
        }
    }
    fputs("</div></div>\n", html->out);
    return used;
}

/* 1, 2 or 5 times a power of ten. */
static uint64_t tick_step(uint64_t span)
{
    for (uint64_t power = 1;; power *= 10)
        for (const char *factor = "125"; *factor; factor++)
            if (span / (power * (uint64_t)(*factor - '0')) < TICKS_MAX)
                return power * (uint64_t)(*factor - '0');
}

static void write_axis(const struct chart *chart, const struct html *html, uint64_t zero)
{
    static const char *const units[] = {"ns", "us", "ms", "s"};
    uint64_t step = tick_step(chart->to - chart->from), size = 1;
    size_t unit = 0;
    for (; unit + 1 < G_N_ELEMENTS(units) && step >= size * 1000; unit++)
        size *= 1000;
    zero = CLAMP(zero, chart->from, chart->to);
    fputs("<div class=\"axis\">", html->out);
    int64_t first = -(int64_t)((zero - chart->from) / step);
    for (int64_t i = first; i <= (int64_t)((chart->to - zero) / step); i++)
        fprintf(html->out, "<b style=\"left:%.2f%%\">%" PRId64 " %s</b>",
                percent(place(chart, zero + (uint64_t)i * step)), i * (int64_t)(step / size),
                units[unit]);
    fputs("</div>\n", html->out);
}

/* The label goes on the side that has more room. */
static void write_flag(const struct chart *chart, const struct html *html, uint64_t time,
                       const char *class, const char *label)
{
    double at = percent(place(chart, time));
    fprintf(html->out, "<div class=\"flags\"><div class=\"flag %s %s\" style=\"margin-%s:%.2f%%\">",
            class, at > 50 ? "before" : "after", at > 50 ? "right" : "left",
            at > 50 ? 100 - at : at);
    HTML(html, "{}</div></div>\n", label);
}

static void write_gap(const struct chart *chart, const struct html *html)
{
    double right = percent(place(chart, chart->symptom));
    double left = chart->cause ? percent(place(chart, chart->cause)) : right;
    fprintf(html->out,
            "<div class=\"over\"><div class=\"gap%s%s\" style=\"left:%.2f%%;width:%.2f%%\"></div>"
            "</div>\n",
            chart->cause ? " caused" : "", chart->symptom > chart->to ? "" : " seen", left,
            right - left);
}

static int by_weight(const void *left, const void *right)
{
    const struct lane *a = left, *b = right;
    if (a->pinned != b->pinned)
        return b->pinned - a->pinned;
    if (a->count != b->count && !a->pinned)
        return a->count > b->count ? -1 : 1;
    return (a->key > b->key) - (a->key < b->key);
}

static int by_key(const void *left, const void *right)
{
    const struct lane *a = left, *b = right;
    return (a->key > b->key) - (a->key < b->key);
}

void chart_write(const struct chart *chart, const struct html *html)
{
    g_autoptr(GList) all = g_list_sort(g_hash_table_get_values(chart->lanes), by_weight);
    g_autoptr(GList) shown = NULL;
    unsigned count = 0, used = 0;
    for (const GList *item = all; item; item = item->next)
        if (((const struct lane *)item->data)->count && ++count <= LANES_SHOWN)
            shown = g_list_insert_sorted(shown, item->data, by_key);

    fputs("<div class=\"chart\">\n", html->out);
    if (chart->cause && chart->cause_label)
        write_flag(chart, html, chart->cause, "cause", chart->cause_label);
    fputs("<div class=\"lanes\">\n", html->out);
    if (chart->symptom)
        write_gap(chart, html);
    for (const GList *item = shown; item; item = item->next)
        used |= write_lane(chart, html, item->data);
    fputs("</div>\n", html->out);
    if (chart->symptom_label)
        write_flag(chart, html, chart->symptom, "symptom", chart->symptom_label);
    uint64_t marked = chart->cause ? chart->cause : chart->symptom;
    write_axis(chart, html, marked ? marked : html->origin);
    fputs("</div>\n<p class=\"legend\">", html->out);
    for (unsigned style = 0; style < STYLE_COUNT; style++)
        if (used & 1U << style)
            fprintf(html->out, "<span><i class=\"%s\"></i>%s</span> ", styles[style].class,
                    styles[style].legend);
    if (count > LANES_SHOWN)
        fprintf(html->out, "<span>%u more lanes are left out</span>", count - LANES_SHOWN);
    fputs("</p>\n", html->out);
}
