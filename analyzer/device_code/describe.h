/* Turns a process's saved device code into facts about its suspect kernels. */
#ifndef CUTRACE_ANALYZER_DEVICE_CODE_DESCRIBE_H
#define CUTRACE_ANALYZER_DEVICE_CODE_DESCRIBE_H

#include "analyzer/device_code/facts.h"
#include "analyzer/device_code/surroundings.h"
#include "common/cursor.h"

struct saved_kernel {
    uint32_t id;
    const char *symbol;
    const char *path;         /* of its image, or empty */
    const GPtrArray *images;  /* struct cursor: the cubins or PTX texts, one of which has it */
    struct kernel_code *code; /* the result, or NULL */
};

/* Past the monotonic deadline, it does without what is slow. */
void kernels_describe(struct arena *arena, const struct surroundings *surroundings,
                      const GPtrArray *kernels, gint64 deadline);

#endif
