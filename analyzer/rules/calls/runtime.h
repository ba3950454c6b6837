/* The parts of the rule for what happens above the driver. */
#ifndef CUTRACE_ANALYZER_RULES_CALLS_RUNTIME_H
#define CUTRACE_ANALYZER_RULES_CALLS_RUNTIME_H

#include "analyzer/findings/report.h"

/* runtime_calls.c */

/* "cudaErrorInvalidDevice", or NULL; and "cudaErrorInvalidDevice (101)", which needs g_free(). */
const char *runtime_error_name(int code);
char *format_runtime_result(int code);

/* What became of a runtime_error or a cupti_error after it last came. */
struct error_history {
    uint64_t count;
    bool retried, retried_closely; /* by its function; for the same kernel or copy of CUPTI */
    bool passed;                   /* its thread went on to other work */
};

/* Maps the ids of a process's errors to their histories. g_hash_table_unref() it. */
GHashTable *error_histories(const struct process *process);
const struct error_history *error_history(GHashTable *histories, uint32_t id);

/* A finding that points at the call of such an event. */
struct finding *report_add_for_call(struct report *report, enum finding_kind kind,
                                    const struct process *process, const struct event *event,
                                    const struct error_history *history);

/* profiler_conflict.c */
void report_cupti_errors(struct report *report, const struct process *process,
                         GHashTable *histories);

/* runtime_untraced.c */
void report_tracer_notes(struct report *report, const struct process *process);

#endif
