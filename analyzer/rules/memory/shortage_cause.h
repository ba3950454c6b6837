/* Tells apart the ways in which a GPU runs out of memory, each of which has its own fix. */
#ifndef CUTRACE_ANALYZER_RULES_MEMORY_SHORTAGE_CAUSE_H
#define CUTRACE_ANALYZER_RULES_MEMORY_SHORTAGE_CAUSE_H

#include "analyzer/findings/finding.h"

/* Adds the cause to the title and the details, and gives help. The holders must have been set. */
void shortage_explain(struct finding *finding, const struct error *error,
                      const struct event_memory_usage *usage);

/* PyTorch's allocator failed by itself, without asking the driver. */
bool error_is_torch_limit(const struct error *error);

#endif
