/* The parts of the rule for what happens above the driver. */
#ifndef CUTRACE_ANALYZER_RULES_CALLS_RUNTIME_H
#define CUTRACE_ANALYZER_RULES_CALLS_RUNTIME_H

#include "analyzer/findings/report.h"
#include "analyzer/model/error_history.h"

/* runtime_calls.c */

/* "cudaErrorInvalidDevice", or NULL; and "cudaErrorInvalidDevice (101)", which needs g_free(). */
const char *runtime_error_name(int code);
char *format_runtime_result(int code);

/* A finding that points at the call of such an event. */
struct finding *report_add_for_call(struct report *report, enum finding_kind kind,
                                    const struct process *process, const struct event *event,
                                    const struct error_history *history);

/* profiler_conflict.c */
void report_cupti_errors(struct report *report, const struct process *process);

/* runtime_untraced.c */
void report_tracer_notes(struct report *report, const struct process *process);

#endif
