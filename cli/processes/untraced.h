/* Notices the programs that never start or that the preload cannot follow, and their use of CUDA.
 */
#ifndef CUTRACE_CLI_PROCESSES_UNTRACED_H
#define CUTRACE_CLI_PROCESSES_UNTRACED_H

#include "cli/processes/process_table.h"

struct untraced *untraced_create(struct event_log *log, const struct process_table *table,
                                 const char *ring_path);
void untraced_destroy(struct untraced *untraced);

void untraced_handle_event(struct untraced *untraced, const struct process_event *event);

/* Looks at those that are due, or with `last` at all. Gives the time of the next look. */
uint64_t untraced_look(struct untraced *untraced, bool last);

/* Logs a PROC_UNRECORDED, unless one for the same program has said as much. */
void untraced_log(struct untraced *untraced, const struct process_event *event);

#endif
