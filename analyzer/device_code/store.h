/* At the end of a run: turns the code that processes saved at their faults into a file of facts. */
#ifndef CUTRACE_ANALYZER_DEVICE_CODE_STORE_H
#define CUTRACE_ANALYZER_DEVICE_CODE_STORE_H

#include <jansson.h>
#include <stdbool.h>

#include "common/cursor.h"

/*
 * From the files in `folder`; see format/saved_code.h. Without any, it writes nothing. `in_haste`
 * leaves out the machine code, whose disassembler takes half a second to start.
 */
bool device_code_store(const char *folder, const char *trace, bool in_haste, char **error);

/* Adds the kernels of one such file to `facts`. */
void device_code_add_saved(json_t *facts, uint64_t process, struct cursor saved, int64_t deadline);

#endif
