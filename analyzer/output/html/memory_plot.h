/* A stacked plot of the memory that each line held, up to the failure. */
#ifndef CUTRACE_ANALYZER_OUTPUT_HTML_MEMORY_PLOT_H
#define CUTRACE_ANALYZER_OUTPUT_HTML_MEMORY_PLOT_H

#include "analyzer/findings/holders.h"
#include "analyzer/output/html/escape.h"

void memory_plot_write(const struct html *html, const struct holders *holders);

#endif
