/* The HTML page's pictures. */
#ifndef CUTRACE_ANALYZER_OUTPUT_HTML_TIMELINE_H
#define CUTRACE_ANALYZER_OUTPUT_HTML_TIMELINE_H

#include "analyzer/output/html/chart.h"

/* One process's tests, threads and streams from a finding's cause to its symptom. */
void timeline_write_finding(const struct html *html, const struct finding *finding);

/* The whole job, a lane for each process. Writes nothing for one process without tests. */
void timeline_write_job(const struct html *html);

/* Whether the test launched the finding's cause, got its error, or neither. */
enum chart_style test_style(const struct finding *finding, const char *test);

#endif
