/* The part of a report that is worth printing while the command still runs. */
#ifndef CUTRACE_ANALYZER_RULES_FAULTS_HANG_LIVE_H
#define CUTRACE_ANALYZER_RULES_FAULTS_HANG_LIVE_H

#include "analyzer/findings/report.h"

/* Whether the trace has every event that these processes, given by their keys, have written. */
bool report_has_caught_up(const struct report *report, const GArray *keys);

/*
 * A view of a one-trace report with only what explains why those processes are stuck, and without
 * the gaps that any unfinished run has. It calls the trace `path`, and belongs to the original.
 * NULL if none of them has a hang that goes on and is not suppressed.
 */
const struct report *report_of_hangs(const struct report *report, const GArray *keys,
                                     const char *path);

#endif
