#include "cli/processes/survivors.h"

#include "common/procfs.h"
#include "format/trace_layout.h"

#include <stdlib.h>

#define WAIT_IF_CERTAIN (2 * SECOND)
#define WAIT_IF_POSSIBLE SECOND
/* Long enough for a tool such as setsid or nohup to start its program. */
#define WAIT_IF_RUNNING (250 * MILLISECOND)

static enum cuda_likelihood find_cuda_likelihood(pid_t pid, bool has_library)
{
    struct program program = procfs_program(pid);
    if (program.uses_cuda || (has_library && procfs_mappings(pid).page))
        return CUDA_CERTAIN;
    return has_library || program.interprets || program.is_shell ? CUDA_POSSIBLE : CUDA_UNLIKELY;
}

static void scan(const char *pages, const struct process_table *process_table, GHashTable *too_old,
                 GArray *survivors)
{
    struct process_stat self = {0}, stat;
    process_stat_of(getpid(), &self);
    g_autoptr(GDir) all = g_dir_open("/proc", 0, NULL);
    for (const char *name; all && (name = g_dir_read_name(all));) {
        pid_t pid = (pid_t)strtol(name, NULL, 10);
        if (pid <= 0 || g_hash_table_contains(too_old, GINT_TO_POINTER(pid)) ||
            !process_stat_of(pid, &stat) || stat.ended)
            continue;
        if (stat.born < self.born) {
            g_hash_table_add(too_old, GINT_TO_POINTER(pid));
            continue;
        }
        /* A program may write over its environment, and in the middle of an exec it has none. */
        bool known = process_table_saw_alive(process_table, pid) ||
                     process_table_saw_start(process_table, pid, clock_of_birth(stat.born));
        if (!known && !procfs_has_variable(pid, ENV_PAGES, pages))
            continue;
        struct survivor survivor = {
            pid, find_cuda_likelihood(pid, process_table_uses_cuda(process_table, pid)),
            stat.running};
        g_array_append_val(survivors, survivor);
    }
}

GArray *survivors_find(const char *pages, const struct process_table *process_table)
{
    GArray *survivors = g_array_new(false, false, sizeof(struct survivor));
    g_autoptr(GHashTable) too_old = g_hash_table_new(NULL, NULL);
    /* A daemon's first process may fork and end behind the back of one scan. */
    for (int scans = 0; scans < 2 && !survivors->len; scans++)
        scan(pages, process_table, too_old, survivors);
    return survivors;
}

bool survivors_worth_waiting(const GArray *survivors, uint64_t waited)
{
    for (guint i = 0; i < survivors->len; i++) {
        const struct survivor *survivor = &g_array_index(survivors, struct survivor, i);
        if (waited < (survivor->cuda_likelihood == CUDA_CERTAIN    ? WAIT_IF_CERTAIN
                      : survivor->cuda_likelihood == CUDA_POSSIBLE ? WAIT_IF_POSSIBLE
                      : survivor->running                          ? WAIT_IF_RUNNING
                                                                   : 0))
            return true;
    }
    return false;
}
