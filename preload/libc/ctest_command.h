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
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Notes share this many files, so that a long suite cannot fill the folder. */
#define CTEST_NOTES 251

struct lineage {
    uint64_t pid, parent, started;
    bool is_ctest;
};

/* The working folder and then the command's words follow, each with its NUL. */
struct ctest_note {
    uint64_t pid, started;
};

static inline bool ctest_note_path(char path[PATH_MAX], const char *pages, uint64_t pid)
{
    return snprintf(path, PATH_MAX, "%s/%u.ctest", pages, (unsigned)(pid % CTEST_NOTES)) < PATH_MAX;
}

static inline size_t read_file_start(const char *path, void *to, size_t size)
{
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return 0;
    ssize_t count = read(file, to, size);
    close(file);
    return count < 0 ? 0 : (size_t)count;
}

static inline bool lineage_read(uint64_t pid, struct lineage *lineage)
{
    enum { PARENT = 4, STARTED = 22 };
    char path[48], text[512];
    snprintf(path, sizeof path, "/proc/%u/stat", (unsigned)pid);
    text[read_file_start(path, text, sizeof text - 1)] = 0;
    const char *name = strchr(text, '('), *at = strrchr(text, ')');
    *lineage = (struct lineage){
        .pid = pid,
        .is_ctest = name && (!strncmp(name, "(ctest)", 7) || !strncmp(name, "(ctest3)", 8))};
    for (int field = 3; at && (at = strchr(at + 1, ' ')); field++) {
        if (field == PARENT)
            lineage->parent = strtoull(at, NULL, 10);
        if (field == STARTED) {
            lineage->started = strtoull(at, NULL, 10);
            return true;
        }
    }
    return false;
}

#endif
