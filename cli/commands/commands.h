/* The subcommands. Each gets its own name as argv[0] and returns the exit status. */
#ifndef CUTRACE_CLI_COMMANDS_COMMANDS_H
#define CUTRACE_CLI_COMMANDS_COMMANDS_H

/* For getopt_long: one that worked in a release, and that a later option made ambiguous. */
#define ABBREVIATION(name, argument, value)                                                        \
    {                                                                                              \
        name, argument, NULL, value                                                                \
    }

int report_command(int argc, char **argv);
int log_command(int argc, char **argv);
int export_command(int argc, char **argv);
int explain_command(int argc, char **argv);
int doctor_command(int argc, char **argv);
int inspect_command(int argc, char **argv);

/* Prints "cutrace COMMAND: message", safe for a terminal, and returns the exit status 2. */
__attribute__((format(printf, 2, 3))) int command_fail(const char *command, const char *format,
                                                       ...);

#endif
