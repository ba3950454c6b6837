/* What /proc says of a process. Each answer is empty once it is gone, or if it is another user's.
 */
#ifndef CUTRACE_COMMON_PROCFS_H
#define CUTRACE_COMMON_PROCFS_H

#include "common/executable.h"
#include "format/proc_stat.h"
#include "format/time_units.h"

#include <glib.h>

/* CLOCK_MONOTONIC nanoseconds. */
uint64_t clock_now(void);

/* By that clock, no later than when a process with that process_stat.born began. */
uint64_t clock_of_birth(uint64_t born);

/* Never NULL. `size` may be. */
char *procfs_read(pid_t pid, const char *name, size_t *size);
char *procfs_name(pid_t pid);
struct program procfs_program(pid_t pid);

/* The variables that it was started with. Never NULL. */
char **procfs_environment(pid_t pid);

/* Whether it was started with this variable, and with this value unless that is NULL. */
bool procfs_has_variable(pid_t pid, const char *name, const char *value);

struct mappings {
    bool driver, preload, page;
};
struct mappings procfs_mappings(pid_t pid);

/* Of NVIDIA's kernel module, such as "580.95.05". Empty if there is none to be seen. */
char *procfs_module_version(void);

/* pid_t: the children of all its threads. */
void procfs_add_children(pid_t pid, GArray *children);

#endif
