/*
 * A signal does not say whether it was sent to one process or to its whole group. The probe is an
 * idle process in our group: what reached it has reached the command too, and needs no forwarding.
 */
#ifndef CUTRACE_CLI_RUN_GROUP_SIGNAL_H
#define CUTRACE_CLI_RUN_GROUP_SIGNAL_H

#include <signal.h>
#include <stdbool.h>

struct group_signal {
    pid_t pid;
    int socket;
};

/* Signals must be blocked. If no process can be made, the probe never sees anything. */
void group_signal_init(struct group_signal *group_signal, pid_t child, char **command);
void group_signal_deinit(struct group_signal *group_signal);

bool group_signal_received(const struct group_signal *group_signal, const siginfo_t *info);

/* Has the probe send us SIGCONT if somebody continues the command alone while we are stopped. */
void group_signal_watch_stop(const struct group_signal *group_signal);

#endif
