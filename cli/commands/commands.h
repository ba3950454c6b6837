/* The subcommands. Each gets its own name as argv[0] and returns the exit status. */
#ifndef CUTRACE_CLI_COMMANDS_COMMANDS_H
#define CUTRACE_CLI_COMMANDS_COMMANDS_H

#include "common/option_table.h"

int report_command(int argc, char **argv);
int log_command(int argc, char **argv);
int export_command(int argc, char **argv);
int explain_command(int argc, char **argv);
int doctor_command(int argc, char **argv);
int inspect_command(int argc, char **argv);
int kernel_command(int argc, char **argv);

enum { COMMAND_GO_ON = -1 };

/*
 * Reads the options of the subcommand in argv[0], and handles --help. Returns an exit status, or
 * COMMAND_GO_ON with only the operands left in `argc` and `argv`.
 */
int command_read_options(const struct option_spec *table, const char *usage, int *argc,
                         char ***argv);

/* Returns `status`, or fails as command_fail() does if standard output could not be written. */
int command_finish_output(const char *command, int status);

/* Prints "cutrace COMMAND: message", safe for a terminal, and returns the exit status 2. */
__attribute__((format(printf, 2, 3))) int command_fail(const char *command, const char *format,
                                                       ...);

#endif
