/* `cutrace -- COMMAND`: record, analyse, report. */
#ifndef CUTRACE_CLI_COMMANDS_RUN_H
#define CUTRACE_CLI_COMMANDS_RUN_H

#include "cli/options.h"

/* Returns the status to exit with, or dies of the signal that ended the command. */
int run_command(const struct options *options);

#endif
