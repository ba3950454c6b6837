/* Reads one kernel out of a cubin: its functions, their lines and its machine code. */
#ifndef CUTRACE_ANALYZER_DEVICE_CODE_CUBIN_H
#define CUTRACE_ANALYZER_DEVICE_CODE_CUBIN_H

#include "analyzer/device_code/facts.h"
#include "analyzer/dump/lines.h"

struct cubin_section {
    size_t index;
    struct cursor bytes;
};

struct cubin_kernel {
    GPtrArray *sections; /* the kernel's own, and those of the functions that it calls */
    uint32_t parameter_base;
    bool has_other_functions;       /* besides kernels and what this one calls by name */
    struct source_line declaration; /* its file is NULL without line info */
    /* With line info, a cubin has its PTX, and the line of that for each instruction. */
    struct cursor ptx;
    GPtrArray *ptx_lines; /* struct source_line */
};

/* Fills in all of `code` but accesses and parameters. False if the cubin lacks that kernel. */
bool cubin_kernel_read(struct arena *arena, const struct sections *cubin, struct kernel_code *code,
                       struct cubin_kernel *kernel);

#endif
