/*
 * The private LTTng daemon and its session, behind two helper processes:
 *
 *   launcher ── keeper ── controller ── lttng-sessiond ── lttng-consumerd
 *
 * The controller has the daemon's identity and makes the liblttng-ctl calls. The keeper, outside
 * the terminal's session, bounds their time and the trace's size, and ends the controller's process
 * group. If the launcher is killed, it records until the command ends and then cleans up.
 */
#ifndef CUTRACE_CLI_TRACER_H
#define CUTRACE_CLI_TRACER_H

#include "cli/workspace.h"

struct tracer {
    pid_t keeper;
    int socket;
};

/* Signals must be blocked. Call _deinit after a failure too. */
bool tracer_init(struct tracer *tracer, struct workspace *workspace, char **error);
void tracer_deinit(struct tracer *tracer);

/* Ends the recording and the daemons. After a failure, the error says what the trace lacks. */
bool tracer_stop(const struct tracer *tracer, char **error);

/* After the stop: tells the keeper that a temporary trace is no longer its to remove. */
void tracer_release_trace(const struct tracer *tracer);

#endif
