/* Finds a kernel's memory accesses in PTX. That needs no tool, and shows their origins clearly. */
#ifndef CUTRACE_ANALYZER_DEVICE_CODE_PTX_KERNEL_H
#define CUTRACE_ANALYZER_DEVICE_CODE_PTX_KERNEL_H

#include "analyzer/device_code/facts.h"
#include "analyzer/device_code/ptx_module.h"
#include "analyzer/dump/lines.h"

struct ptx_kernel {
    /* Those of the functions that it calls too. The address of each is its line in the PTX. */
    GPtrArray *accesses;
    bool has_all_accesses, asserts;
    uint32_t static_shared;
    struct source_line declaration; /* its file is NULL without .loc lines */
};

/*
 * Adds the origins that it meets to `code`. False if the module lacks that kernel. The base is
 * where the assembler put the parameters, or 0 if that is unknown.
 */
bool ptx_kernel_read(struct arena *arena, const struct ptx_module *module, uint32_t parameter_base,
                     struct kernel_code *code, struct ptx_kernel *kernel);

#endif
