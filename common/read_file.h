/* Reads files that may be anything: missing, huge, a pipe or a folder. */
#ifndef CUTRACE_COMMON_READ_FILE_H
#define CUTRACE_COMMON_READ_FILE_H

#include <jansson.h>

#include "common/arena.h"

/* The paths in a folder, sorted. Empty if it cannot be read. */
GPtrArray *list_folder(struct arena *arena, const char *folder);

/* Opens a regular file, and never waits as it would for a pipe. Gives -1 and sets errno. */
int open_regular(const char *path);

/* A whole file and a NUL, for g_free(). Gives NULL and sets errno, to EFBIG past the limit. */
char *read_bounded(const char *path, size_t limit, size_t *size);

/* NULL with the reason in `error`, which may be NULL. errno is then ENOENT only if it is absent. */
json_t *read_json(const char *path, char **error);

#endif
