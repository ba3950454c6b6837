/*
 * Analyses a run that is still going, and prints its hangs. That happens in a process of its own,
 * so that the launcher goes on passing signals, and survives whatever the trace holds.
 */
#ifndef CUTRACE_CLI_ALARM_H
#define CUTRACE_CLI_ALARM_H

#include "cli/workspace.h"

#include <glib.h>

struct alarm {
    pid_t pid; /* 0 while none is under way */
    bool has_news, kills;
    gint64 deadline;
};

/*
 * `keys` are those of the stuck processes. One that `kills` leaves the printing to the final
 * report. `symbols` also stores those, for a reader on another host.
 */
void alarm_start(struct alarm *alarm, const struct workspace *workspace, const GArray *keys,
                 bool kills, bool symbols);

/* True once, when one that `kills` is over, unless the analysis found no hang after all. */
bool alarm_asks_to_kill(struct alarm *alarm);

void alarm_cancel(struct alarm *alarm);

#endif
