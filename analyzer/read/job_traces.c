#include "analyzer/read/job_traces.h"

#include <string.h>
#include <sys/stat.h>

#include "analyzer/read/load.h"

static int compare_names(const void *a, const void *b)
{
    return strverscmp(*(const char *const *)a, *(const char *const *)b);
}

/* Links are followed, and may form a loop. */
static bool is_first_visit(GHashTable *visited, const char *folder)
{
    struct stat status;
    return stat(folder, &status) != 0 ||
           g_hash_table_add(visited, g_strdup_printf("%lu %lu", status.st_dev, status.st_ino));
}

static bool find_traces(const char *folder, int depth, GHashTable *visited, GPtrArray *traces,
                        char **error)
{
    if (!is_first_visit(visited, folder))
        return true;
    g_autoptr(GError) problem = NULL;
    g_autoptr(GDir) entries = g_dir_open(folder, 0, &problem);
    /* A rank that cannot be read must not pass for one that is absent. */
    if (!entries && depth && g_str_has_prefix(basename(folder), "rank-") &&
        problem->code != G_FILE_ERROR_NOTDIR && problem->code != G_FILE_ERROR_NOENT) {
        *error = g_strdup(problem->message);
        return false;
    }
    if (depth && is_trace_folder(folder)) {
        g_ptr_array_add(traces, g_strdup(folder));
        return true;
    }
    g_autoptr(GPtrArray) paths = g_ptr_array_new_with_free_func(g_free);
    for (const char *name; entries && (name = g_dir_read_name(entries));)
        if (*name != '.')
            g_ptr_array_add(paths, g_build_filename(folder, name, NULL));
    g_ptr_array_sort(paths, compare_names);
    FOR_EACH (const char, path, paths)
        if (!find_traces(path, depth + 1, visited, traces, error))
            return false;
    return true;
}

bool job_list_traces(const char *path, GPtrArray *traces, char **error)
{
    g_autoptr(GHashTable) visited = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    guint before = traces->len;
    if (!is_trace_folder(path) && !find_traces(path, 0, visited, traces, error))
        return false;
    /* If it is no trace either, loading it says why. */
    if (traces->len == before)
        g_ptr_array_add(traces, g_strdup(path));
    return true;
}
