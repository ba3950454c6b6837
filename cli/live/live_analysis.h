/* Analyses a run that is still going on this machine, as fully as it would be at its end. */
#ifndef CUTRACE_CLI_LIVE_LIVE_ANALYSIS_H
#define CUTRACE_CLI_LIVE_LIVE_ANALYSIS_H

#include "analyzer/analyzer.h"

/* See report_create_live(). It adds the facts of any faulty device code to the trace. */
struct report *live_analyse(const char *trace, const struct suppressions *suppressions,
                            bool as_failed, char **error);

/* Stores the source lines that the findings show. A notebook's cells are files only for a moment.
 */
void live_store_sources(const struct report *report);

#endif
