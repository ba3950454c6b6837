/* The report as one page that needs no other file, no network and no script. */
#ifndef CUTRACE_ANALYZER_OUTPUT_HTML_HTML_H
#define CUTRACE_ANALYZER_OUTPUT_HTML_HTML_H

#include <stdio.h>

struct report;

/* Reads the traces' flow channels again, for the timelines. */
void report_write_html(const struct report *report, FILE *out);

#endif
