/* The processes below the command. */
#ifndef CUTRACE_CLI_DESCENDANTS_H
#define CUTRACE_CLI_DESCENDANTS_H

#include "cli/workspace.h"
#include "format/gap_box.h"

#include <jansson.h>

/* `box` may be NULL. */
void descendants_prepare(const struct workspace *workspace, const struct gap_box *box);

/* A signal that asks the job to end reached cutrace. With its own id, cutrace is ending the job. */
void descendants_note_signal(int signal, pid_t sender);

/* After the command has ended with that wait status, and while recording still goes on. */
void descendants_finish(const struct workspace *workspace, json_t *manifest, pid_t command,
                        int status);

#endif
