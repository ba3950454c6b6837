/* Finds the ranks of which nothing was recorded. */
#ifndef CUTRACE_ANALYZER_ROLL_CALL_H
#define CUTRACE_ANALYZER_ROLL_CALL_H

#include "analyzer/report.h"

/* Adds a sentence to the report's `absences` for each job that lacks some. */
void roll_call(struct report *report);

#endif
