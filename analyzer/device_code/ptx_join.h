/* Relates a kernel's machine code to its PTX, by the cubin's table of PTX lines. */
#ifndef CUTRACE_ANALYZER_DEVICE_CODE_PTX_JOIN_H
#define CUTRACE_ANALYZER_DEVICE_CODE_PTX_JOIN_H

#include "analyzer/device_code/ptx_kernel.h"

/* Improves the accesses that `code` has, or gives it those of the PTX if there was no listing. */
void ptx_join(struct arena *arena, const struct ptx_kernel *ptx, const GPtrArray *ptx_lines,
              bool is_listed, struct kernel_code *code);

#endif
