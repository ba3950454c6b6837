/* Reads a trace's process log: see format/process_event.h. */
#ifndef CUTRACE_COMMON_PROCESS_LOG_H
#define CUTRACE_COMMON_PROCESS_LOG_H

#include "common/arena.h"
#include "format/process_event.h"

/* One block, for g_free(). Its packed form follows it, and no text of it is NULL. */
struct process_event *process_event_copy(const struct process_event *event);
#define PROCESS_EVENT_PACKED(copy) ((const void *)((copy) + 1))

/* Adds a struct process_event to the list for each that the bytes hold. False if some are damaged:
 * it goes on behind those. */
bool process_log_parse(struct arena *arena, const char *bytes, size_t size, GPtrArray *events);

/* The same for a trace, followed by what came after the launcher was killed. It may have no log. */
bool process_log_read(struct arena *arena, const char *trace, GPtrArray *events);

#endif
