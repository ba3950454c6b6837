/* Findings that the user expects. docs/ci.md describes the files. */
#ifndef CUTRACE_ANALYZER_FINDINGS_SUPPRESSIONS_H
#define CUTRACE_ANALYZER_FINDINGS_SUPPRESSIONS_H

#include "analyzer/findings/report.h"

/* Reads the files, whose list ends with NULL. */
struct suppressions *suppressions_create(const char *const *paths, char **error);
void suppressions_destroy(struct suppressions *suppressions);

/* Moves the findings that report->suppressions covers to report->suppressed. Before merging. */
void suppressions_apply(struct report *report);

/* For a finding that is made after suppressions_apply(). */
bool suppressions_cover(const struct report *report, struct finding *finding);

#endif
