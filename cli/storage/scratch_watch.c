#include "cli/storage/scratch_watch.h"

#include "cli/storage/stale_runs.h"
#include "common/file_tree.h"
#include "format/event_ring.h"
#include "format/page.h"
#include "format/session_state.h"
#include "format/trace_layout.h"

#include <fcntl.h>
#include <glib.h>
#include <limits.h>
#include <string.h>
#include <sys/inotify.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

enum { SPARE_DESCRIPTORS = 64 }; /* for the supervisor's other work */

struct scratch_watch {
    const struct workspace *workspace;
    char *sockets;
    GHashTable *held; /* path -> descriptor */
    guint held_max;
    int notices, pages_watch; /* inotify's */
};

static void close_held(void *file)
{
    close(GPOINTER_TO_INT(file));
}

/* Takes the path. */
static void hold(struct scratch_watch *watch, char *path)
{
    struct stat info;
    bool wanted = g_hash_table_size(watch->held) < watch->held_max && lstat(path, &info) == 0 &&
                  (S_ISREG(info.st_mode) || S_ISSOCK(info.st_mode));
    int file = wanted ? open(path, O_PATH | O_CLOEXEC) : -1;
    if (file >= 0)
        g_hash_table_replace(watch->held, path, GINT_TO_POINTER(file));
    else
        g_free(path);
}

static char *link_target(void *file)
{
    return g_strdup_printf("/proc/%d/fd/%d", getpid(), GPOINTER_TO_INT(file));
}

static bool is_put_back(const char *path, void *file)
{
    g_autofree char *target = g_file_read_link(path, NULL), *ours = link_target(file);
    return g_strcmp0(target, ours) == 0;
}

/* A page that was archived must not keep its memory, nor one that its process gave up come back. */
static gboolean is_no_longer_needed(void *path, void *file, void *unused)
{
    (void)unused;
    if (!g_str_has_suffix(path, PAGE_SUFFIX))
        return false;
    struct stat info;
    if (lstat(path, &info) == 0)
        return S_ISLNK(info.st_mode) && !is_put_back(path, file);
    g_autofree char *target = link_target(file);
    uint64_t magic = 0;
    int page = open(target, O_RDONLY | O_CLOEXEC);
    bool was_used = read(page, &magic, sizeof magic) > 0 && magic == PAGE_MAGIC;
    close(page);
    return !was_used;
}

static void put_back_file(void *path, void *file, void *unused)
{
    (void)unused;
    g_autofree char *target = link_target(file);
    if (symlink(target, path) != 0)
        return;
}

static void watch_pages(struct scratch_watch *watch)
{
    watch->pages_watch = inotify_add_watch(watch->notices, watch->workspace->pages, IN_CREATE);
}

static void put_back(struct scratch_watch *watch)
{
    const struct workspace *workspace = watch->workspace;
    /* The name was free for a moment, and may now be another user's. */
    struct stat info;
    bool is_new = folder_create(workspace->scratch);
    if (lstat(workspace->scratch, &info) != 0 || !S_ISDIR(info.st_mode) || info.st_uid != geteuid())
        return;
    folder_create(workspace->lttng_home);
    folder_create(watch->sockets);
    folder_create(workspace->pages);
    watch_pages(watch);
    g_hash_table_foreach(watch->held, put_back_file, NULL);
    if (is_new)
        stale_runs_claim(workspace);
}

struct scratch_watch *scratch_watch_create(const struct workspace *workspace)
{
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    limit.rlim_cur = limit.rlim_max;
    setrlimit(RLIMIT_NOFILE, &limit);

    struct scratch_watch *watch = g_new(struct scratch_watch, 1);
    *watch = (struct scratch_watch){
        .workspace = workspace,
        .sockets = g_build_filename(workspace->lttng_home, DAEMON_SOCKETS, NULL),
        .held = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, close_held),
        .held_max = CLAMP(limit.rlim_max, SPARE_DESCRIPTORS, INT_MAX) - SPARE_DESCRIPTORS,
        .notices = inotify_init1(IN_NONBLOCK | IN_CLOEXEC)};
    g_autofree char *parent = g_path_get_dirname(workspace->scratch);
    inotify_add_watch(watch->notices, parent, IN_DELETE);
    watch_pages(watch);
    hold(watch, g_build_filename(workspace->lttng_home, SESSION_FILE, NULL));
    g_autoptr(GDir) sockets = g_dir_open(watch->sockets, 0, NULL);
    for (const char *name; sockets && (name = g_dir_read_name(sockets));)
        hold(watch, g_build_filename(watch->sockets, name, NULL));
    return watch;
}

int scratch_watch_descriptor(const struct scratch_watch *watch)
{
    return watch->notices;
}

static void hold_new_files(struct scratch_watch *watch)
{
    _Alignas(struct inotify_event) char block[4096];
    for (ssize_t size; (size = read(watch->notices, block, sizeof block)) > 0;) {
        const struct inotify_event *notice;
        for (const char *at = block; at < block + size; at += sizeof *notice + notice->len) {
            notice = (const struct inotify_event *)at;
            if (notice->wd == watch->pages_watch && notice->len &&
                (g_str_has_suffix(notice->name, PAGE_SUFFIX) ||
                 g_str_has_suffix(notice->name, EVENT_RING_FILE)))
                hold(watch, g_build_filename(watch->workspace->pages, notice->name, NULL));
        }
    }
}

void scratch_watch_step(struct scratch_watch *watch)
{
    hold_new_files(watch);
    /* Not sooner: whoever is removing the folder would fail if it filled again. */
    if (access(watch->workspace->scratch, F_OK) != 0)
        put_back(watch);
}

void scratch_watch_tidy(struct scratch_watch *watch)
{
    g_hash_table_foreach_remove(watch->held, is_no_longer_needed, NULL);
}

static void make_real(void *path, void *file, void *unused)
{
    (void)unused;
    g_autofree char *target = link_target(file);
    if (g_str_has_suffix(path, PAGE_SUFFIX) && is_put_back(path, file) && unlink(path) == 0)
        file_copy(target, path, NULL);
}

void scratch_watch_finish(struct scratch_watch *watch)
{
    hold_new_files(watch);
    scratch_watch_tidy(watch);
    put_back(watch);
    g_hash_table_foreach(watch->held, make_real, NULL);
    g_hash_table_unref(watch->held);
    if (watch->notices >= 0)
        close(watch->notices);
    g_free(watch->sockets);
    g_free(watch);
}
