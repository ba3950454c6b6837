/* The parts of the rule for what happens above the driver. */
#ifndef CUTRACE_ANALYZER_RULES_CALLS_RUNTIME_H
#define CUTRACE_ANALYZER_RULES_CALLS_RUNTIME_H

#include "analyzer/findings/report.h"

/* runtime_calls.c */

/* "cudaErrorInvalidDevice", or NULL; and "cudaErrorInvalidDevice (101)", which needs g_free(). */
const char *runtime_error_name(int code);
char *format_runtime_result(int code);

/* For the id of a runtime_error or cupti_error. `closely` asks for the same kernel or function. */
uint64_t counted_times(const struct process *process, uint32_t id);
bool counted_was_retried(const struct process *process, uint32_t id, bool closely);

/* A finding that points at the call of such an event. */
struct finding *report_add_for_call(struct report *report, enum finding_kind kind,
                                    const struct process *process, const struct event *event);

/* profiler_conflict.c */
void report_cupti_errors(struct report *report, const struct process *process);

/* runtime_untraced.c */
void report_tracer_notes(struct report *report, const struct process *process);

#endif
