/* Lanes on a time axis, as HTML. Its size does not depend on how much is added to it. */
#ifndef CUTRACE_ANALYZER_OUTPUT_HTML_CHART_H
#define CUTRACE_ANALYZER_OUTPUT_HTML_CHART_H

#include "analyzer/output/html/escape.h"

/* Where two fall on one spot, the later style shows. */
enum chart_style {
    STYLE_PROCESS,
    STYLE_TEST,
    STYLE_VICTIM,
    STYLE_GUILTY_TEST,
    STYLE_CALL,
    STYLE_WORK,
    STYLE_RAN,
    STYLE_FAILED,
    STYLE_SUSPECT,
    STYLE_COUNT
};

struct chart;
struct lane;

/* Times are job_time(). The arena owns the chart, and strings must last as long. */
struct chart *chart_create(struct arena *arena, uint64_t from, uint64_t to);

/* Lanes are drawn in the order of their keys. Finding gives NULL for one that is not there. */
struct lane *chart_find_lane(const struct chart *chart, uint64_t key);
/* Takes the label. A pinned lane is drawn even if busier ones have to go. */
struct lane *chart_add_lane(struct chart *chart, uint64_t key, char *label, bool pinned);

bool chart_covers(const struct chart *chart, uint64_t begin, uint64_t end);
void chart_add(struct chart *chart, struct lane *lane, uint64_t begin, uint64_t end,
               enum chart_style style, const char *name);

/* Lines across all lanes, with the gap between them shaded. `cause` is 0 if there is none. */
void chart_mark(struct chart *chart, uint64_t cause, const char *cause_label, uint64_t symptom,
                const char *symptom_label);

void chart_write(const struct chart *chart, const struct html *html);

#endif
