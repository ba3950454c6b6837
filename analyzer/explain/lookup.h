/* The known finding ids and error codes. */
#ifndef CUTRACE_ANALYZER_EXPLAIN_LOOKUP_H
#define CUTRACE_ANALYZER_EXPLAIN_LOOKUP_H

#include "analyzer/explain/tables.h"

/* NULL past the last. */
const struct finding_text *explain_finding_at(size_t index);
const struct code_text *explain_code_at(size_t index);

#endif
