/* Runs a command that cannot be recorded. */
#ifndef CUTRACE_CLI_RUN_UNRECORDED_H
#define CUTRACE_CLI_RUN_UNRECORDED_H

#include "cli/options.h"

/*
 * Drops -o if its disk is full, and returns 0. If there is no room anywhere, says so and runs the
 * command, which matters more than its trace. Then it returns the status to exit with, never 0.
 */
int run_unrecorded_if_no_space(struct options *options);

#endif
