/* What the command needs around it in order to be recorded. */
#ifndef CUTRACE_CLI_RUN_ENVIRONMENT_H
#define CUTRACE_CLI_RUN_ENVIRONMENT_H

#include "cli/options.h"
#include "cli/storage/workspace.h"

#define ENV_COMMAND "CUTRACE_COMMAND" /* our own file, for the Python package */

/* Our own variables plus the recorder's; g_strfreev() them. NULL on failure. */
char **environment_create(const struct options *options, const struct workspace *workspace,
                          char **error);

#endif
