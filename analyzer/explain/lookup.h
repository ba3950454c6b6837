/* The known error codes. */
#ifndef CUTRACE_ANALYZER_EXPLAIN_LOOKUP_H
#define CUTRACE_ANALYZER_EXPLAIN_LOOKUP_H

#include "analyzer/explain/tables.h"

/* NULL past the last. */
const struct code_text *explain_code_at(size_t index);

#endif
