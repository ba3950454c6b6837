/* Sorts the process events that tell of libraries by the program that they belong to. */
#ifndef CUTRACE_ANALYZER_LIBRARIES_LOAD_LOG_H
#define CUTRACE_ANALYZER_LIBRARIES_LOAD_LOG_H

#include "common/arena.h"
#include "format/process_event.h"

struct load_log {
    const struct process_event *program; /* PROC_PROGRAM or PROC_NOT_STARTED */
    const struct process_event *end;     /* PROC_EXITING; NULL if it was killed, or still runs */
    GPtrArray *events;                   /* these two, and those between */
};

/* struct load_log */
GPtrArray *load_logs_find(struct arena *arena, const GPtrArray *events);

/* When any program of the command last started, or 0. */
uint64_t latest_program_start(const GPtrArray *events);

#endif
