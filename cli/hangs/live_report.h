/*
 * Analyses a run that is still going, and prints its hangs. That happens in a process of its own,
 * so that the launcher goes on passing signals, and survives whatever the trace holds.
 */
#ifndef CUTRACE_CLI_HANGS_LIVE_REPORT_H
#define CUTRACE_CLI_HANGS_LIVE_REPORT_H

#include "cli/storage/workspace.h"

#include <glib.h>

struct live_report {
    pid_t pid; /* 0 while none is under way */
    bool should_print, kills;
    gint64 deadline;
};

/*
 * `keys` identify the stuck processes. After a timeout with --hang-kill nothing is printed, since
 * the final report follows at once. With `symbols` the trace's symbols are stored too, for a reader
 * on another host.
 */
void live_report_start(struct live_report *live_report, const struct workspace *workspace,
                       const GArray *keys, bool timed_out, bool symbols);

/* True once, when an analysis that precedes a kill ends, unless it found no hang. */
bool live_report_asks_to_kill(struct live_report *live_report);

void live_report_cancel(struct live_report *live_report);

#endif
