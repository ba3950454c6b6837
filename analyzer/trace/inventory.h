/* The manifest's list of a trace's files, which shows later that one is missing or has changed. */
#ifndef CUTRACE_ANALYZER_TRACE_INVENTORY_H
#define CUTRACE_ANALYZER_TRACE_INVENTORY_H

#include <jansson.h>

#include "analyzer/model.h"

/* Path -> [size, CRC-32], or [size] for the large files that hold only detail. */
json_t *inventory_create(const char *folder);

void inventory_check(struct trace *trace, json_t *inventory);

#endif
