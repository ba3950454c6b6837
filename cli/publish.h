/* Where a run's report goes. */
#ifndef CUTRACE_CLI_PUBLISH_H
#define CUTRACE_CLI_PUBLISH_H

#include "analyzer/analyzer.h"
#include "cli/options.h"

/* Checks the options' files before the command starts. */
bool publish_prepare(const struct options *options, char **error);
/* Closes the descriptors that only the command needs. */
void publish_release_descriptors(const struct options *options);
bool publish_has_files(const struct options *options);

/* report_create(), with the run's suppressions applied. */
struct report *publish_analyse(const char *const *traces, size_t count, char **error);
void publish_text(const struct report *report);
bool publish_files(const struct options *options, const struct report *report, char **error);

#endif
