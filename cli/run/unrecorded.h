/* Runs a command that cannot be recorded. The command matters more than its trace. */
#ifndef CUTRACE_CLI_RUN_UNRECORDED_H
#define CUTRACE_CLI_RUN_UNRECORDED_H

#include "cli/storage/workspace.h"

/*
 * Says why, runs the command, and gives the verdict unknown to whoever asked for one. Returns a
 * wait status, or does not return. The workspace needs only to have been initialised.
 */
int run_unrecorded(struct workspace *workspace, const char *cause);

/* For a command that exec refused with that errno: says so, and returns a wait status. */
int run_refused_by_exec(const struct workspace *workspace, int cause);

/* How a run with no verdict ends: --error-exitcode promises that 0 means a pass. */
int status_without_verdict(const struct options *options, int wait_status);

#endif
