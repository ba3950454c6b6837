#include "analyzer/output/html/memory_plot.h"

#include <inttypes.h>

#include "common/text.h"

/* The style sheet stretches the drawing, so these only set its precision. */
enum { WIDTH = 1000, HEIGHT = 400 };

struct plot {
    const struct html *html;
    const struct holders *holders;
    uint64_t top;
    uint64_t *floor; /* what the bands so far add up to, at each moment */
};

static void put_point(const struct plot *plot, size_t moment)
{
    const struct holders *holders = plot->holders;
    double last = (double)MAX(holders->moments[holders->moment_count - 1], 1);
    double share = MIN((double)plot->floor[moment] / (double)plot->top, 1);
    /* Samples are denser where memory changed, so a quick leak after a long run still has room. */
    double along = (double)holders->moments[moment] / last +
                   (double)moment / (double)(holders->moment_count - 1);
    fprintf(plot->html->out, " %d,%d", (int)(WIDTH * along / 2), HEIGHT - (int)(HEIGHT * share));
}

/* One band for the lines from `first` to before `end`. */
static void put_band(const struct plot *plot, guint first, guint end, const char *style,
                     const char *name)
{
    const struct holders *holders = plot->holders;
    HTML(plot->html, "<polygon class=\"{}\" points=\"", style);
    for (size_t moment = holders->moment_count; moment-- > 0;)
        put_point(plot, moment);
    for (size_t moment = 0; moment < holders->moment_count; moment++) {
        for (guint i = first; i < end; i++)
            plot->floor[moment] +=
                ((const struct holder *)holders->lines->pdata[i])->history[moment];
        put_point(plot, moment);
    }
    HTML(plot->html, "\"><title>{}</title></polygon>\n", name);
}

static uint64_t peak_of(const struct holders *holders)
{
    uint64_t peak = 1;
    for (size_t moment = 0; moment < holders->moment_count; moment++) {
        uint64_t total = 0;
        FOR_EACH (const struct holder, holder, holders->lines)
            total += holder->history[moment];
        peak = MAX(peak, total);
    }
    return peak;
}

void memory_plot_write(const struct html *html, const struct holders *holders)
{
    if (holders->moment_count < 2)
        return;
    uint64_t *floor = g_new0(uint64_t, holders->moment_count);
    struct plot plot = {html, holders, peak_of(holders), floor};
    g_autofree char *top = format_size(plot.top), *capacity = format_size(holders->capacity);
    guint shown = holders_shown(holders);
    HTML(html,
         "<h3>Memory by line</h3>\n<figure class=\"memory\">\n<small>{} of the GPU's {}</small>\n",
         top, capacity);
    fprintf(html->out,
            "<svg xmlns=\"http://www.w3.org/2000/svg\" viewBox=\"0 0 %d %d\" "
            "preserveAspectRatio=\"none\" role=\"img\" aria-label=\"Memory by line\">\n",
            WIDTH, HEIGHT);
    g_autoptr(GPtrArray) legend = g_ptr_array_new_with_free_func(g_free);
    for (guint i = 0; i < shown + (shown < holders->lines->len); i++) {
        char *name = i < shown ? holder_name(holders->lines->pdata[i]) : g_strdup("other lines");
        char *style = i < shown ? g_strdup_printf("band%u", i) : g_strdup("rest");
        put_band(&plot, i, i < shown ? i + 1 : holders->lines->len, style, name);
        g_ptr_array_add(legend, style);
        g_ptr_array_add(legend, name);
    }
    fprintf(html->out,
            "</svg>\n<figcaption>From the first allocation to the failure, after %" PRIu64
            " of them; stretched where memory changed fast</figcaption>\n<p class=\"legend\">",
            holders->moments[holders->moment_count - 1]);
    for (guint i = 0; i < legend->len; i += 2)
        HTML(html, "<span><i class=\"{}\"></i>{}</span>", legend->pdata[i], legend->pdata[i + 1]);
    HTML(html, "</p>\n</figure>\n");
    g_free(floor);
}
