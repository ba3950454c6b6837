/* Finds the ranks of which nothing was recorded. */
#ifndef CUTRACE_ANALYZER_RULES_JOB_MISSING_RANKS_H
#define CUTRACE_ANALYZER_RULES_JOB_MISSING_RANKS_H

#include "analyzer/findings/report.h"

/* Adds a sentence to the report's `absences` for each job that lacks some. */
void missing_ranks_find(struct report *report);

#endif
