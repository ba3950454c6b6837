/* Reads nvdisasm's listing of raw machine code. */
#ifndef CUTRACE_ANALYZER_DEVICE_CODE_SASS_H
#define CUTRACE_ANALYZER_DEVICE_CODE_SASS_H

#include "analyzer/device_code/facts.h"

struct sass_instruction {
    uint64_t offset;
    const char *text; /* "@P0 LDG.E R3, desc[UR4][R2.64]" */
};

/* Where one section of a kernel's code lies in a listing. */
struct sass_section {
    uint64_t offset, size;
    uint64_t address;         /* 0 for the kernel's own */
    uint32_t parameter_base;  /* in constant bank 0 */
    bool has_other_functions; /* the cubin has, which a call through a pointer may reach */
};

/* A list of struct sass_instruction, with rising offsets. It points into the text, which it cuts
 * up. */
GPtrArray *sass_split(struct arena *arena, char *listing);

/* Adds the section's accesses, and its functions' frame sizes. False if the listing lacks it. */
bool sass_read(struct arena *arena, const GPtrArray *listing, const struct sass_section *section,
               struct kernel_code *code);

#endif
