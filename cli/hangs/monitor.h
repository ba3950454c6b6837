/* Watches the progress pages for hangs while the command runs. */
#ifndef CUTRACE_CLI_HANGS_MONITOR_H
#define CUTRACE_CLI_HANGS_MONITOR_H

#include "cli/storage/workspace.h"

#include <time.h>

struct hang_monitor *hang_monitor_create(const struct workspace *workspace, pid_t command);
void hang_monitor_destroy(struct hang_monitor *watch);

/* Does what is due, without waiting, and returns how soon to call it again. */
struct timespec hang_monitor_step(struct hang_monitor *watch);

void hang_monitor_interrupt(struct hang_monitor *watch, int signal);

/* Once the command has ended with that wait status. */
void hang_monitor_finish(struct hang_monitor *watch, int status);

#endif
