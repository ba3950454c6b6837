/* `cutrace -- COMMAND`: record, analyse, report. */
#ifndef CUTRACE_CLI_COMMANDS_RUN_H
#define CUTRACE_CLI_COMMANDS_RUN_H

#include "cli/options.h"

enum { EXIT_LAUNCHER_FAILED = 125, EXIT_CANNOT_RUN = 126, EXIT_NOT_FOUND = 127 };

/* Returns the status to exit with, or dies of the signal that ended the command. */
int run_command(const struct options *options);

#endif
