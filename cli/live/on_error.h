/* The user's command for --on-error. */
#ifndef CUTRACE_CLI_LIVE_ON_ERROR_H
#define CUTRACE_CLI_LIVE_ON_ERROR_H

#include "analyzer/findings/report.h"
#include "cli/options.h"

#include <sys/types.h>

/* Before any process that may call on_error_start() is forked. */
void on_error_init(const struct options *options);

/* Does not wait for it. `command` is the traced command's process, or 0 once that has ended. */
void on_error_start(const struct options *options, const struct report *report, pid_t command);

/* Waits a little for those that still run: a container ends them along with us. */
void on_error_finish(void);

#endif
