/* --hang-kill: asks the driver for core dumps in deep mode, and ends the command's processes. */
#ifndef CUTRACE_CLI_HANGS_HANG_KILL_H
#define CUTRACE_CLI_HANGS_HANG_KILL_H

#include "cli/storage/workspace.h"

#include <glib.h>

/* `processes` are struct process_watch, and must not change until the end. */
struct hang_kill *hang_kill_create(const struct workspace *workspace, pid_t command,
                                   const GPtrArray *processes);

/* Kills once the dumps are written, or overdue. Never waits. */
void hang_kill_step(struct hang_kill *kill);

/* Once the command has ended: waits for that step, and destroys it. */
void hang_kill_finish(struct hang_kill *kill);

#endif
