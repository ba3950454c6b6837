/* Writes journals. Safe in a signal handler and a vfork child, and no cancellation point. */
#ifndef CUTRACE_PRELOAD_NOTIFY_LOAD_LOG_WRITER_H
#define CUTRACE_PRELOAD_NOTIFY_LOAD_LOG_WRITER_H

#include "format/load_log.h"

#pragma GCC visibility push(hidden)

struct load_log_path {
    char text[256];
};

/* PAGES/PID-TAGSUFFIX, or PAGES/PIDSUFFIX with a tag of 0. Empty if it is too long. */
void load_log_path_init(struct load_log_path *path, uint64_t pid, uint64_t tag, const char *suffix);

/* Gives -1 where a write could harm the program. */
int load_log_open(const struct load_log_path *path, int flags);
void load_log_close(int file);
void load_log_remove(const struct load_log_path *path);

/* Fills in the working folder, and the time if it is 0. Returns the bytes written. */
size_t load_log_write(int file, struct record record);

/* From now on, each program that starts leaves the time, by calling the second. */
void load_log_watch_starts(void);
void load_log_note_start(void);

uint64_t load_log_time(void);
uint64_t load_log_hash(const char *text);
/* Returns where the digits begin. */
const char *load_log_number(char digits[static 21], uint64_t number);

#pragma GCC visibility pop

#endif
