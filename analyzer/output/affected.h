/* Who a finding is about: its tests, ranks, workers and processes, in a few short lines. */
#ifndef CUTRACE_ANALYZER_OUTPUT_AFFECTED_H
#define CUTRACE_ANALYZER_OUTPUT_AFFECTED_H

#include "analyzer/findings/report.h"

/* Lines such as "test: NAME" and "ranks: 0-3, 7", not yet escaped. For g_ptr_array_unref(). */
GPtrArray *affected_describe(const struct report *report, const struct finding *finding);

#endif
