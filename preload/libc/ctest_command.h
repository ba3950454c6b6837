/*
 * CTest tells a test nothing of its name, so that is found from the command that CTest ran. An exec
 * replaces the command line, so each child of CTest first leaves it in a note.
 */
#ifndef CUTRACE_PRELOAD_LIBC_CTEST_COMMAND_H
#define CUTRACE_PRELOAD_LIBC_CTEST_COMMAND_H

#include <fcntl.h>
#include <limits.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "format/proc_stat.h"

/* Notes share this many files, so that a long suite cannot fill the folder. */
#define CTEST_NOTES 251

/* The working folder and then the command's words follow, each with its NUL. */
struct ctest_note {
    uint64_t pid, born;
};

static inline bool ctest_note_path(char path[PATH_MAX], const char *pages, uint64_t pid)
{
    return snprintf(path, PATH_MAX, "%s/%u.ctest", pages, (unsigned)(pid % CTEST_NOTES)) < PATH_MAX;
}

static inline bool is_ctest(const struct process_stat *process)
{
    return strcmp(process->name, "ctest") == 0 || strcmp(process->name, "ctest3") == 0;
}

#endif
