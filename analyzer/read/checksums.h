/* The manifest's list of a trace's files, which shows later that one is missing or has changed. */
#ifndef CUTRACE_ANALYZER_READ_CHECKSUMS_H
#define CUTRACE_ANALYZER_READ_CHECKSUMS_H

#include <jansson.h>

#include "analyzer/model/model.h"

/* Path -> [size, CRC-32], or [size] for the large files that hold only detail. */
json_t *checksums_create(const char *folder);

void checksums_check(struct trace *trace, json_t *inventory);

#endif
