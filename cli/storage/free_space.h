/* Where a run can find room for its files. */
#ifndef CUTRACE_CLI_STORAGE_FREE_SPACE_H
#define CUTRACE_CLI_STORAGE_FREE_SPACE_H

#include "cli/storage/workspace.h"

/* Where the scratch folder may be, best first. Sockets need a short path, so TMPDIR is not one. */
#define SCRATCH_PARENTS SHARED_MEMORY, "/tmp", "/var/tmp"

enum { WORKING_MINIMUM = 4 << 20 }; /* bytes that a run needs in its scratch folder */

/* Free bytes; very many if the file system does not say. */
uint64_t free_space_in(const char *folder);

/* The first of SCRATCH_PARENTS that has room, or NULL. */
const char *free_space_for_scratch(void);

bool free_space_for_temporary_trace(const char *folder);

/* Whether the disk that would hold this folder has no room for even a small trace. */
bool free_space_is_full(const char *output);

/* The hard limit of `ulimit -f` in bytes, to which LTTng's daemons raise their soft one. */
uint64_t file_size_limit(void);

#endif
