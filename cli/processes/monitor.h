/* Follows the processes below the command, and writes the process log. */
#ifndef CUTRACE_CLI_PROCESSES_MONITOR_H
#define CUTRACE_CLI_PROCESSES_MONITOR_H

#include "cli/storage/workspace.h"

/* Adds to the command's environment. */
void process_monitor_prepare(const struct workspace *workspace, char ***environment);

/* The command's process is about to run that program. */
void process_monitor_note_command(pid_t pid, const char *program);

/* A signal that asks the job to end reached cutrace. With its own id, cutrace is ending the job. */
void process_monitor_note_signal(int signal, pid_t sender);

/* cutrace has collected an orphan's wait status. */
void process_monitor_note_orphan(pid_t pid, int status);

/* After the command has ended with that wait status, and while recording still goes on. */
void process_monitor_finish(pid_t command, int status);

/* Puts the log into the collected trace, and releases everything. */
bool process_monitor_store(const struct workspace *workspace, char **error);

#endif
