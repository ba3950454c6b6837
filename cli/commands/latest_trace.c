#include "cli/commands/latest_trace.h"

#include "cli/storage/job_folder.h"
#include "cli/storage/stale_runs.h"
#include "common/json.h"
#include "common/read_file.h"
#include "common/text.h"
#include "format/time_units.h"
#include "format/trace_layout.h"

#include <sys/stat.h>
#include <unistd.h>

static void consider(struct latest_trace *latest, const char *path, const char *dated, bool running)
{
    struct stat info;
    if (stat(dated, &info) != 0)
        return;
    int64_t time = info.st_mtim.tv_sec * (int64_t)SECOND + info.st_mtim.tv_nsec;
    if (latest->path && time <= latest->time)
        return;
    g_free(latest->path);
    *latest = (struct latest_trace){g_strdup(path), time, .running = running};
}

/* Other tools have manifests too. With `origin`, the run must have been started in that folder. */
static void consider_trace(struct latest_trace *latest, const char *path, const char *origin,
                           bool running)
{
    g_autofree char *file = g_build_filename(path, TRACE_MANIFEST, NULL);
    json_auto_t *manifest = read_json(file, NULL);
    /* A rank stands for its whole job, if that is in this folder. */
    if (running && json_object_get(manifest, "job") && latest->path && !latest->running &&
        job_folder_is_one(latest->path))
        return;
    if (json_object_get(manifest, "cutrace") &&
        (!origin || g_str_equal(json_text_at(manifest, "cwd"), origin)))
        consider(latest, path, file, running);
}

static bool is_ours(const char *path)
{
    struct stat info;
    return lstat(path, &info) == 0 && info.st_uid == geteuid();
}

static char *enclosing_trace(void)
{
    const char *pages = g_getenv(ENV_PAGES);
    g_autofree char *scratch = pages ? g_path_get_dirname(pages) : NULL;
    return scratch ? stale_runs_trace_of(scratch) : NULL;
}

static char *link_path(void)
{
    return g_build_filename(g_get_user_cache_dir(), "cutrace", "latest", NULL);
}

void latest_trace_remember(const char *trace)
{
    g_autofree char *link = link_path(), *folder = g_path_get_dirname(link);
    g_mkdir_with_parents(folder, 0700);
    unlink(link);
    G_GNUC_UNUSED int ignored = symlink(trace, link);
}

static void consider_remembered(struct latest_trace *latest, const char *here)
{
    g_autofree char *link = link_path(), *trace = g_file_read_link(link, NULL);
    if (!trace)
        return;
    consider_trace(latest, trace, here, false);
    g_autofree char *parent = g_path_get_dirname(trace);
    if (g_strcmp0(latest->path, trace) == 0 && job_folder_is_one(parent)) {
        g_free(latest->path);
        latest->path = g_steal_pointer(&parent);
    }
}

struct latest_trace latest_trace_find(void)
{
    struct latest_trace latest = {.path = enclosing_trace()};
    if (latest.path)
        return (struct latest_trace){latest.path, .running = true, .encloses_us = true};

    struct arena *arena = arena_create();
    g_autofree char *here = g_get_current_dir();
    const GPtrArray *beside = list_folder(arena, ".");
    const GPtrArray *temporary = list_folder(arena, g_get_tmp_dir());
    g_autoptr(GPtrArray) running = stale_runs_list_traces();
    FOR_EACH (const char, path, beside) {
        if (job_folder_is_one(path))
            consider(&latest, file_name(path), path, false);
        else
            consider_trace(&latest, file_name(path), NULL, false);
    }
    /* A trace goes there if the working folder cannot be written to. */
    FOR_EACH (const char, path, temporary)
        if (g_str_has_prefix(file_name(path), "cutrace-") && is_ours(path))
            consider_trace(&latest, path, here, false);
    consider_remembered(&latest, here);
    FOR_EACH (const char, path, running)
        consider_trace(&latest, path, here, true);
    FOR_EACH (const char, path, running) {
        g_autofree char *whole = latest.path ? realpath(latest.path, NULL) : NULL;
        latest.running |= g_strcmp0(whole, path) == 0;
    }
    arena_destroy(arena);
    return latest;
}
