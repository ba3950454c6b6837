#include "cli/storage/free_space.h"

#include <errno.h>
#include <glib.h>
#include <sys/resource.h>
#include <sys/statvfs.h>
#include <unistd.h>

enum { KIB = 1024, TRACE_MINIMUM = 768 * KIB, FILES_MINIMUM = 128 };

uint64_t free_space_in(const char *folder)
{
    struct statvfs space;
    if (statvfs(folder, &space) != 0 || space.f_blocks == 0)
        return UINT64_MAX / 2;
    if (space.f_files > 0 && space.f_favail < FILES_MINIMUM)
        return 0;
    return (uint64_t)space.f_bavail * space.f_frsize;
}

bool free_space_for_temporary_trace(const char *folder)
{
    return access(folder, W_OK | X_OK) == 0 && free_space_in(folder) >= WORKING_MINIMUM;
}

const char *free_space_for_scratch(void)
{
    static const char *const parents[] = {SCRATCH_PARENTS};
    for (size_t i = 0; i < G_N_ELEMENTS(parents); i++)
        if (free_space_for_temporary_trace(parents[i]))
            return parents[i];
    return NULL;
}

bool free_space_is_full(const char *output)
{
    g_autofree char *folder = g_canonicalize_filename(output, NULL);
    while (access(folder, F_OK) != 0 && errno == ENOENT) {
        char *parent = g_path_get_dirname(folder);
        g_free(folder);
        folder = parent;
    }
    return access(folder, W_OK) == 0 && free_space_in(folder) < TRACE_MINIMUM;
}

uint64_t file_size_limit(void)
{
    struct rlimit limit;
    return getrlimit(RLIMIT_FSIZE, &limit) == 0 ? limit.rlim_max : RLIM_INFINITY;
}
