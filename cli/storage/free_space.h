/* Where a run can find room for its files, and what it does where there is none. */
#ifndef CUTRACE_CLI_STORAGE_FREE_SPACE_H
#define CUTRACE_CLI_STORAGE_FREE_SPACE_H

#include "cli/storage/workspace.h"

/* Where the scratch folder may be, best first. Sockets need a short path, so TMPDIR is not one. */
#define SCRATCH_PARENTS SHARED_MEMORY, "/tmp", "/var/tmp"

/* Free bytes; very many if the file system does not say. */
uint64_t free_space_in(const char *folder);

/* The first of SCRATCH_PARENTS that has room, or NULL. */
const char *free_space_for_scratch(void);

bool free_space_for_temporary_trace(const char *folder);

/*
 * Drops -o if its disk is full, and returns 0. If there is no room anywhere, says so and runs the
 * command, which matters more than its trace. Then it returns the status to exit with, never 0.
 */
int run_unrecorded_if_no_space(struct options *options);

#endif
