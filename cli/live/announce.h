/* Makes an error known as soon as it is found: on standard error, in the files, and to --on-error.
 */
#ifndef CUTRACE_CLI_LIVE_ANNOUNCE_H
#define CUTRACE_CLI_LIVE_ANNOUNCE_H

#include "analyzer/findings/report.h"
#include "cli/storage/workspace.h"

/* For findings of a run that is still going. Those that have been announced are passed over. */
void announce_fatal(const struct workspace *workspace, const struct report *report,
                    const GPtrArray *findings);

/* The same for hangs that have just been printed, and that the final report will show again. */
void announce_hangs(const struct workspace *workspace, const struct report *report,
                    const GPtrArray *findings);

/* After the final report has been delivered: runs --on-error if that has a new error. */
void announce_final(const struct options *options, const struct report *report);

#endif
