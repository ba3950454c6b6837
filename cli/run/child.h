/* The command's process: starting it, standing in for it, and ending as it did. */
#ifndef CUTRACE_CLI_RUN_CHILD_H
#define CUTRACE_CLI_RUN_CHILD_H

#include "cli/run/group_signal.h"
#include "cli/storage/workspace.h"

enum { EXIT_LAUNCHER_FAILED = 125, EXIT_CANNOT_RUN = 126, EXIT_NOT_FOUND = 127 };

struct child {
    pid_t pid;
    int gate;
    struct group_signal group_signal;
};

/* Blocks all signals and remembers how they were, for the command. Call it before any fork. */
void signals_hold(void);

/* Lets the user interrupt or suspend us again. */
void signals_allow_interrupt(void);

/* Makes the process, which waits for child_start. */
bool child_init(struct child *child, char **command, char **environment, char **error);
void child_deinit(struct child *child);

/* Returns 0, or the errno with which exec failed. */
int child_start(const struct child *child);

/* Runs the command in place of this process. Returns the errno with which exec failed. */
int child_exec_in_place(char **command);

/* Forwards signals and follows stops until the command ends. Returns its wait status. An unrecorded
 * command has no workspace. */
int child_wait(struct child *child, const struct workspace *workspace);

/* Dies of the command's signal, or returns the status to exit with. */
int child_imitate_exit(int wait_status);

#endif
