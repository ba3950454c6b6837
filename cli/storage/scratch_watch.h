/*
 * Puts a run's scratch folder back if it is removed, as logind does to a user's files in /dev/shm
 * at logout. Removed files live on while they are open, so each that matters is held open, and is
 * put back as a link to its descriptor in /proc. That works for the daemon's sockets too.
 */
#ifndef CUTRACE_CLI_STORAGE_SCRATCH_WATCH_H
#define CUTRACE_CLI_STORAGE_SCRATCH_WATCH_H

#include "cli/storage/workspace.h"

/* Once the daemon has made its sockets. */
struct scratch_watch *scratch_watch_create(const struct workspace *workspace);

/* Readable when scratch_watch_step() is urgent; or -1. */
int scratch_watch_descriptor(const struct scratch_watch *watch);

/* To be called now and then as well. */
void scratch_watch_step(struct scratch_watch *watch);

/* Lets go of the pages that need no holding any more. */
void scratch_watch_tidy(struct scratch_watch *watch);

/* Once recording has ended: makes real files of the pages that were put back, and destroys it. */
void scratch_watch_finish(struct scratch_watch *watch);

#endif
