/* Where a run's report goes. */
#ifndef CUTRACE_CLI_STORAGE_DELIVER_H
#define CUTRACE_CLI_STORAGE_DELIVER_H

#include "analyzer/analyzer.h"
#include "cli/options.h"

/* Checks the options' files before the command starts. */
bool deliver_prepare(const struct options *options, char **error);
/* Closes the descriptors that only the command needs. */
void deliver_release_descriptors(const struct options *options);
bool deliver_has_files(const struct options *options);

const struct suppressions *deliver_suppressions(void);
/* report_create(), with the run's suppressions applied. */
struct report *deliver_analyse(const char *const *traces, size_t count, char **error);
/* The same for the trace that this process has just recorded. */
struct report *deliver_analyse_run(const char *trace, char **error);

/*
 * Puts a report with the verdict unknown in place of an earlier run's, which might pass for this
 * run's. A file that holds anything else is left alone, since the options may be wrong.
 */
void deliver_withdraw(const struct options *options, const char *reason);

/* Prints "cutrace: message", without secrets and safe for a terminal. */
void deliver_complaint(const char *message);
/* Of a finding that has been announced, only what is new. */
void deliver_text(const struct report *report);
bool deliver_files(const struct options *options, const struct report *report, char **error);

#endif
