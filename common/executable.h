/* What a program's file says: whether the preload can enter it, and whether that matters. */
#ifndef CUTRACE_COMMON_EXECUTABLE_H
#define CUTRACE_COMMON_EXECUTABLE_H

#include "format/process_event.h"

struct program {
    enum obstacle obstacle; /* why it ignores LD_PRELOAD */
    bool uses_cuda;         /* it has device code, or is linked to a CUDA library */
    bool interprets;        /* it runs programs of a language in which CUDA is loaded late */
    bool is_shell;
    bool bypasses_libc; /* so its exit, its signals and its waits go unseen */
};

/* A script is judged by its interpreter. All zeros if the file cannot be read. */
struct program program_examine(const char *path);

/* Whether its constants name the driver, as they do if it opens that while it runs. */
bool program_names_driver(const char *path);

/* The file that the kernel ends up running for a script, or else the same; NULL if there is none.
 */
char *program_find_binary(const char *path);

#endif
