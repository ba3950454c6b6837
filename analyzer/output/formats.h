/* The formats in which a report is written. */
#ifndef CUTRACE_ANALYZER_OUTPUT_FORMATS_H
#define CUTRACE_ANALYZER_OUTPUT_FORMATS_H

#include <stdio.h>

#include "analyzer/findings/report.h"

/* About a screen, in colour on a terminal. */
void report_write_text(const struct report *report, FILE *out);
/* The same without what has been printed: `earlier` has findings' texts by their fingerprints. */
void report_write_text_after(const struct report *report, GHashTable *earlier, FILE *out);
/* The same with every finding and gap. */
void report_write_full_text(const struct report *report, FILE *out);
/* A line with their number, or nothing. */
void report_write_suppressed(const struct report *report, FILE *out);
void report_write_junit(const struct report *report, FILE *out);
void report_write_json(const struct report *report, FILE *out);

#endif
