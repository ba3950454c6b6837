/*
 * --relay. The trace is recorded on this host as always, and a sender process copies it to the
 * relay as it grows. So nothing that happens to the relay can hold up the command or lose events.
 */
#ifndef CUTRACE_CLI_JOB_RELAY_H
#define CUTRACE_CLI_JOB_RELAY_H

#include "cli/lttng/relayd_client.h"
#include "cli/storage/workspace.h"

struct relay {
    struct relay_address address;
    pid_t sender;
    int socket;
};

/* Checks the URL, if there is one. */
bool relay_init(struct relay *relay, const struct options *options, char **error);
void relay_deinit(struct relay *relay);

/* Signals must be blocked. If we are killed, the sender sends the rest and clears up. */
bool relay_start(struct relay *relay, const struct workspace *workspace, pid_t supervisor,
                 char **error);

/* True once the relay has written the whole trace. */
bool relay_finish(struct relay *relay, char **error);

#endif
