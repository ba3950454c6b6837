/* Where a run can find room for its files, and what it does where there is none. */
#ifndef CUTRACE_CLI_ROOM_H
#define CUTRACE_CLI_ROOM_H

#include "cli/workspace.h"

/* Where the scratch folder may be, best first. Sockets need a short path, so TMPDIR is not one. */
#define SCRATCH_PARENTS SHARED_MEMORY, "/tmp", "/var/tmp"

/* Free bytes; very many if the file system does not say. */
uint64_t room_in(const char *folder);

/* The first of SCRATCH_PARENTS that has room, or NULL. */
const char *room_for_scratch(void);

bool room_for_temporary_trace(const char *folder);

/*
 * Drops -o if its disk is full, and returns 0. If there is no room anywhere, says so and runs the
 * command, which matters more than its trace. Then it returns the status to exit with, never 0.
 */
int room_or_run_unrecorded(struct options *options);

#endif
