/* Reads the journals. The traced program could write anything into them. */
#ifndef CUTRACE_ANALYZER_LIBRARIES_LOAD_LOG_H
#define CUTRACE_ANALYZER_LIBRARIES_LOAD_LOG_H

#include "common/arena.h"
#include "format/load_log.h"

struct load_log {
    uint32_t pid;
    bool unstarted; /* only the note of whoever tried to start it */
    const struct record *program;
    const struct record *end; /* NULL if it was killed, or is still running */
    GPtrArray *records;
};

/* struct journal. One that is cut short ends at its last whole record. */
GPtrArray *load_logs_read(struct arena *arena, const char *trace);

/* 0 if no program started once there was a journal. */
uint64_t load_logs_latest_start(struct arena *arena, const char *trace);

/* "" if it was not set. */
const char *load_log_variable(const struct load_log *load_log, const char *name);

#endif
