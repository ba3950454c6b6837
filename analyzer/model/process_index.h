/* Tables that are worked out once for a process, so that no rule scans all errors for each one. */
#ifndef CUTRACE_ANALYZER_MODEL_PROCESS_INDEX_H
#define CUTRACE_ANALYZER_MODEL_PROCESS_INDEX_H

#include "analyzer/model/model.h"

/* It allocates from the trace's arena. */
typedef GHashTable *index_builder(const struct process *process);

/* What `build` gave the first time that it was asked for. Only for a trace that is whole. */
GHashTable *process_index(const struct process *process, index_builder *build);

#endif
