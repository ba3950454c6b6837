/* Who a finding is about: its tests, ranks, workers and processes, in a few short lines. */
#ifndef CUTRACE_ANALYZER_OUTPUTS_PARTIES_H
#define CUTRACE_ANALYZER_OUTPUTS_PARTIES_H

#include "analyzer/report.h"

/* Lines such as "test: NAME" and "ranks: 0-3, 7", not yet escaped. For g_ptr_array_unref(). */
GPtrArray *parties_describe(const struct report *report, const struct finding *finding);

#endif
