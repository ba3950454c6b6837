/* What a program's file says: whether the preload can enter it, and whether that matters. */
#ifndef CUTRACE_COMMON_EXECUTABLE_H
#define CUTRACE_COMMON_EXECUTABLE_H

#include <stdbool.h>

struct program {
    const char *obstacle; /* why it ignores LD_PRELOAD, as in "is statically linked"; or NULL */
    bool privileged;      /* so /proc hides it too */
    bool uses_cuda;       /* it has device code, or is linked to a CUDA library */
    bool interprets;      /* it runs programs of a language in which CUDA is loaded late */
    bool is_shell;
    bool bypasses_libc; /* so its exit, its signals and its waits go unseen */
};

/* A script is judged by its interpreter. All zeros if the file cannot be read. */
struct program program_examine(const char *path);

/* A sentence on why the command's own calls will go unrecorded, or NULL. */
char *program_find_gap(const char *command);

#endif
