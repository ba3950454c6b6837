/* What the command needs from the analyzer. A failing function sets *error; free() it. */
#ifndef CUTRACE_ANALYZER_ANALYZER_H
#define CUTRACE_ANALYZER_ANALYZER_H

#include <stdbool.h>
#include <stddef.h>

#include "analyzer/findings/redact.h"
#include "analyzer/findings/suppressions.h"
#include "analyzer/libraries/record.h"
#include "analyzer/output/formats.h"
#include "analyzer/read/store_symbols.h"

/* Analyses the traces as one job. Returns NULL if one cannot be read. */
struct report *report_create(const char *const *traces, size_t count, char **error);
/* The suppressions may be NULL. They must outlive the report. */
struct report *report_create_with(const char *const *traces, size_t count,
                                  const struct suppressions *suppressions, char **error);
/* For the one trace that was just recorded on this machine. */
struct report *report_create_for_run(const char *path, const struct suppressions *suppressions,
                                     char **error);
/*
 * For one that is being recorded here. It waits for the events that have been written so far, and
 * stores the facts of any faulty device code. With `as_failed`, errors are weighed as if the
 * command had just exited with a failure.
 */
struct report *report_create_live(const char *path, const struct suppressions *suppressions,
                                  bool as_failed, char **error);
/* Makes such a report name the folder to which its trace has been moved. */
void report_rename_trace(struct report *report, const char *path);

enum { NO_WAIT_STATUS = -1 };
/* For a run with nothing to analyse. It opens no file and starts no process. `path` may be empty.
 */
struct report *report_create_unknown(const char *reason, const char *path, int wait_status);

/* Runs the rules. Takes the traces, but not the array. */
struct report *report_from_traces(struct trace *const *traces, size_t count);
void report_destroy(struct report *report);

#endif
