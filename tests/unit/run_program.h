#ifndef CUTRACE_TESTS_UNIT_RUN_PROGRAM_H
#define CUTRACE_TESTS_UNIT_RUN_PROGRAM_H

#include <glib.h>
#include <stdbool.h>

/* Whether the command, found on PATH, ran and exited with 0. */
static inline bool run(const char *const *command)
{
    int status;
    return g_spawn_sync(NULL, (char **)command, NULL, G_SPAWN_SEARCH_PATH, NULL, NULL, NULL, NULL,
                        &status, NULL) &&
           status == 0;
}

#endif
