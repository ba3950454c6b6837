/* The one way by which text gets into the HTML page. */
#ifndef CUTRACE_ANALYZER_OUTPUT_HTML_ESCAPE_H
#define CUTRACE_ANALYZER_OUTPUT_HTML_ESCAPE_H

#include <stdio.h>

#include "analyzer/findings/report.h"

struct html {
    const struct report *report;
    FILE *out;
    uint64_t origin; /* see traces_origin() */
};

/* Writes the markup with each {} replaced by the next string, escaped. */
G_GNUC_NULL_TERMINATED void html_fill(const struct html *html, const char *markup, ...);
#define HTML(html, ...) html_fill(html, __VA_ARGS__, NULL)

#endif
