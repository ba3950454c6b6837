/* The launcher's end of format/fallback_shm.h. */
#ifndef CUTRACE_CLI_PROCESSES_FALLBACK_SHM_H
#define CUTRACE_CLI_PROCESSES_FALLBACK_SHM_H

#include "cli/storage/workspace.h"
#include "format/fallback_shm.h"

/* Names it in the command's environment. NULL where the system allows none. It ends with us. */
struct fallback_shm *fallback_shm_create(const struct workspace *workspace, char ***environment);
void fallback_shm_destroy(struct fallback_shm *box);

/* Makes a gap file of it in the collected trace. */
bool fallback_shm_store(const struct fallback_shm *box, const struct workspace *workspace,
                        char **error);

#endif
