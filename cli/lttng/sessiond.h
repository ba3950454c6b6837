/* Starts a private lttng-sessiond. */
#ifndef CUTRACE_CLI_LTTNG_SESSIOND_H
#define CUTRACE_CLI_LTTNG_SESSIOND_H

#include "cli/storage/workspace.h"
#include "format/session_state.h"

/* The trace's CTF folder, as the daemon reaches it. */
#define DAEMON_OUTPUT "/proc/self/cwd"

/* With LTTng 2.13, root tries the last three in order. Otherwise everybody stays as they are. */
enum identity { IDENTITY_USER, IDENTITY_UNUSED_UID, IDENTITY_USER_NAMESPACE, IDENTITY_ROOT };

struct daemon {
    pid_t pid;
    int socket; /* holds the file of the socket for clients; or -1 */
};

/*
 * Gives this process the identity for good, starts the daemon as its child, and points liblttng-ctl
 * at it. Signals must be blocked. The daemon dies with this process.
 */
bool daemon_start(const struct workspace *workspace, enum identity identity, struct daemon *daemon,
                  char **error);

/* Joins the daemon as a program, and leaves. */
void daemon_visit(void);

/* If the daemon's socket has been removed, gives liblttng-ctl another way to it. */
void daemon_reconnect(const struct daemon *daemon);
/* Removes what that has put into the trace. */
void daemon_disconnect(void);

bool daemon_is_running(const struct daemon *daemon);

/* After a failed start: whether it got as far as running the daemon. */
bool daemon_was_launched(const struct workspace *workspace);

/* The sentence, followed by the first error that the daemon has logged, if any. */
char *daemon_explain(const struct workspace *workspace, const char *sentence);

#endif
