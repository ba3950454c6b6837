/* Runs nvdisasm, if it is installed. */
#ifndef CUTRACE_ANALYZER_DEVICE_CODE_DISASSEMBLER_H
#define CUTRACE_ANALYZER_DEVICE_CODE_DISASSEMBLER_H

#include "analyzer/device_code/surroundings.h"
#include "format/image.h"

/* The listing of raw machine code, for g_free(). NULL if there is none by the monotonic deadline.
 */
char *disassemble(const struct surroundings *surroundings, const struct code *target,
                  const GByteArray *machine_code, gint64 deadline);

#endif
