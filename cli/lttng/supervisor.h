/*
 * The private LTTng daemon and its session, behind two helper processes:
 *
 *   launcher ── supervisor ── controller ── lttng-sessiond ── lttng-consumerd
 *
 * The controller has the daemon's identity and makes the liblttng-ctl calls. The supervisor,
 * outside the terminal's session, bounds their time and the trace's size, and ends the controller's
 * process group. If the launcher is killed, it records until the command ends and then cleans up.
 */
#ifndef CUTRACE_CLI_LTTNG_SUPERVISOR_H
#define CUTRACE_CLI_LTTNG_SUPERVISOR_H

#include "cli/storage/workspace.h"

struct supervisor {
    pid_t pid;
    int socket;
};

/* Signals must be blocked. Call _deinit after a failure too. */
bool supervisor_init(struct supervisor *supervisor, struct workspace *workspace, char **error);
void supervisor_deinit(struct supervisor *supervisor);

/* Ends the recording and the daemons. After a failure, the error says what the trace lacks. */
bool supervisor_stop(const struct supervisor *supervisor, char **error);

/*
 * After the stop: lets it remove a temporary trace. Thousands of files can take a disk seconds, so
 * true means that it is still at it, and has been left to finish alone.
 */
bool supervisor_leave_removing(struct supervisor *supervisor);

/* After the stop: tells the supervisor that a temporary trace is no longer its to remove. */
void supervisor_release_trace(const struct supervisor *supervisor);

#endif
