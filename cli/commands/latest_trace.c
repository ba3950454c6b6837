#include "cli/commands/latest_trace.h"

#include "cli/storage/job_folder.h"
#include "cli/storage/manifest.h"
#include "cli/storage/stale_runs.h"
#include "common/json.h"
#include "common/read_file.h"
#include "common/text.h"
#include "common/user.h"
#include "format/time_units.h"
#include "format/trace_layout.h"

#include <sys/stat.h>
#include <unistd.h>

#define LATER_SUFFIX ".later.json"

/* -1 if there is no such file. */
static int64_t modified(const char *path)
{
    struct stat info;
    return stat(path, &info) == 0 ? info.st_mtim.tv_sec * (int64_t)SECOND + info.st_mtim.tv_nsec
                                  : -1;
}

static void consider(struct latest_trace *latest, const char *path, const char *dated, bool running)
{
    int64_t time = modified(dated);
    if (time < 0 || (latest->path && time <= latest->time))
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

/* Working folders share a few names, so that the cache does not grow. Readers check the folder. */
static char *cache_path(const char *suffix)
{
    enum { NAMES = 251 };
    g_autofree char *here = g_get_current_dir();
    const char *chosen = g_getenv("XDG_CACHE_HOME");
    g_autofree char *cache =
        chosen && *chosen ? g_strdup(chosen) : g_build_filename(user_home(), ".cache", NULL);
    return g_strdup_printf("%s/cutrace/latest/%u%s", cache, g_str_hash(here) % NAMES, suffix);
}

/* As under sudo, which would leave a cache that its owner cannot use. */
static bool is_in_anothers_home(const char *path)
{
    struct stat home;
    g_autofree char *inside = g_strconcat(user_home(), "/", NULL);
    return g_str_has_prefix(path, inside) && stat(inside, &home) == 0 && home.st_uid != geteuid();
}

void latest_trace_remember(const char *trace)
{
    g_autofree char *link = cache_path(""), *later = cache_path(LATER_SUFFIX);
    g_autofree char *folder = g_path_get_dirname(link), *whole = realpath(trace, NULL);
    if (!whole || is_in_anothers_home(link))
        return;
    g_mkdir_with_parents(folder, 0700);
    unlink(later);
    unlink(link);
    G_GNUC_UNUSED int ignored = symlink(whole, link);
}

void latest_trace_note_run(const struct options *options)
{
    g_autofree char *link = cache_path(""), *later = cache_path(LATER_SUFFIX);
    if (!is_ours(link))
        return;
    json_auto_t *manifest = manifest_create(options, 0);
    g_autofree char *ignored = NULL;
    unlink(later); /* replacing it would wait for the disk */
    json_store(manifest, JSON_COMPACT, later, "the last run", &ignored);
}

struct later_run latest_trace_later_run(const struct latest_trace *latest)
{
    g_autofree char *path = cache_path(LATER_SUFFIX), *here = g_get_current_dir();
    json_auto_t *manifest = read_json(path, NULL);
    int64_t time = modified(path);
    if (latest->running || time < latest->time || !g_str_equal(json_text_at(manifest, "cwd"), here))
        return (struct later_run){0};
    g_autoptr(GPtrArray) words = g_ptr_array_new();
    size_t i;
    const json_t *word;
    json_array_foreach (json_object_get(manifest, "command"), i, word)
        if (json_is_string(word))
            g_ptr_array_add(words, (void *)json_string_value(word));
    return (struct later_run){format_command(words), time};
}

static bool lies_here(const char *path)
{
    g_autofree char *parent = g_path_get_dirname(path), *here = realpath(".", NULL);
    return g_strcmp0(parent, here) == 0;
}

static void consider_remembered(struct latest_trace *latest, const char *here)
{
    g_autofree char *link = cache_path(""), *trace = g_file_read_link(link, NULL);
    if (!trace)
        return;
    g_autofree char *parent = g_path_get_dirname(trace);
    bool is_rank = job_folder_is_one(parent);
    if (lies_here(is_rank ? parent : trace))
        return;
    consider_trace(latest, trace, here, false);
    if (is_rank && g_strcmp0(latest->path, trace) == 0) {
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
