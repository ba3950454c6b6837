/* What other rules share with the one for plain failed calls. */
#ifndef CUTRACE_ANALYZER_RULES_CALLS_API_ERROR_H
#define CUTRACE_ANALYZER_RULES_CALLS_API_ERROR_H

#include "analyzer/findings/report.h"

/* False for a getter, or a setting that a program may well do without. */
bool error_loses_work(const struct error *error);

struct finding *report_add_api_error(struct report *report, struct error *error);

#endif
