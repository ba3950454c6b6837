/* The processes below the command. */
#ifndef CUTRACE_CLI_PROCESSES_MONITOR_H
#define CUTRACE_CLI_PROCESSES_MONITOR_H

#include "cli/storage/workspace.h"
#include "format/fallback_shm.h"

#include <jansson.h>

/* `box` may be NULL. */
void process_monitor_prepare(const struct workspace *workspace, const struct fallback_shm *box);

/* A signal that asks the job to end reached cutrace. With its own id, cutrace is ending the job. */
void process_monitor_note_signal(int signal, pid_t sender);

/* After the command has ended with that wait status, and while recording still goes on. */
void process_monitor_finish(const struct workspace *workspace, json_t *manifest, pid_t command,
                            int status);

#endif
