/* A report without what the user may not want to publish. */
#ifndef CUTRACE_ANALYZER_FINDINGS_REDACT_H
#define CUTRACE_ANALYZER_FINDINGS_REDACT_H

#include "analyzer/findings/report.h"

/* The copy must be destroyed before the original. */
struct report *report_redact(const struct report *report);

#endif
