/* Gives Julia's lines: those of code that it compiled in memory, and those that it interprets. */
#ifndef CUTRACE_PRELOAD_RECORDER_JULIA_JULIA_H
#define CUTRACE_PRELOAD_RECORDER_JULIA_JULIA_H

#include "preload/elf/loaded_object.h"
#include "preload/recorder/python/python.h"

/* Julia's own description of a frame. The caller frees the strings. */
struct julia_frame {
    char *function, *file;
    int line;
    void *method;
    int is_c, is_inlined;
};

/* From 1.12: a statement's line, and the macro expansion that it is part of. */
struct julia_location {
    int32_t line, expansion, statement;
};

struct julia_runtime {
    bool found;
    int minor;
    const uint64_t *(*gc_stack)(void); /* NULL on a thread that is not Julia's */
    const int *top_line;               /* of the top-level statement that was begun last */
    const uint64_t *top_file;
    int (*describe)(struct julia_frame **frames, uintptr_t address, int skip_c, int no_inlining);
    struct julia_location (*locate)(uint64_t locations, size_t statement);
    const char *(*file_of)(uint64_t debug_info);
};

#pragma GCC visibility push(hidden)

extern struct julia_runtime julia_runtime;

/* find.c: for each loaded object, once. */
void julia_examine(const struct object *object);

/* compiled.c: writes the frames at those return addresses that are new, and in no file. */
void julia_describe(struct words addresses);

/* interpreted.c. The second must follow the first within one call of the program's. */
void julia_read_frames(struct python_stack *stack);
void julia_resolve(const struct python_stack *stack, uint64_t *ids, uint32_t *count);

#pragma GCC visibility pop

#endif
