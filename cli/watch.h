/* Watches the progress pages for hangs while the command runs. */
#ifndef CUTRACE_CLI_WATCH_H
#define CUTRACE_CLI_WATCH_H

#include "cli/workspace.h"

#include <time.h>

struct watch *watch_create(const struct workspace *workspace, pid_t command);
void watch_destroy(struct watch *watch);

/* Does what is due, without waiting, and returns how soon to call it again. */
struct timespec watch_step(struct watch *watch);

void watch_interrupt(struct watch *watch, int signal);

/* Once the command has ended with that wait status. */
void watch_finish(struct watch *watch, int status);

#endif
