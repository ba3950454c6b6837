#include "cli/storage/stale_runs.h"

#include "cli/storage/free_space.h"
#include "cli/storage/manifest.h"
#include "cli/storage/page_archive.h"
#include "common/file_tree.h"
#include "format/session_state.h"
#include "format/trace_layout.h"

#include <fcntl.h>
#include <glib.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define SCRATCH_PREFIX "cutrace."
#define RUN_LOCK_MAGIC "cutrace lock 2"

/* Inode numbers are reused at once, so the time of birth is part of it where there is one. */
struct folder_identity {
    uint64_t device, inode, birth;
};

struct run_lock {
    char magic[16];
    char host[HOST_NAME_MAX + 1]; /* locks may not reach the other hosts that share a disk */
    struct folder_identity trace, sockets;
    uint64_t temporary;
    char trace_path[PATH_MAX];
};

/* All zeros unless it is a folder of ours. */
static struct folder_identity identify(const char *path)
{
    struct stat info;
    if (lstat(path, &info) != 0 || !S_ISDIR(info.st_mode) || info.st_uid != geteuid())
        return (struct folder_identity){0};
    struct folder_identity identity = {info.st_dev, info.st_ino, 0};
    struct statx more;
    if (statx(AT_FDCWD, path, AT_SYMLINK_NOFOLLOW, STATX_BTIME, &more) == 0 &&
        more.stx_mask & STATX_BTIME)
        identity.birth = (uint64_t)more.stx_btime.tv_sec * 1000000000 + more.stx_btime.tv_nsec;
    return identity;
}

static bool is_still(const char *path, struct folder_identity then)
{
    struct folder_identity now = identify(path);
    return then.inode && memcmp(&now, &then, sizeof now) == 0;
}

static int open_run_lock(const char *folder, int flags)
{
    g_autofree char *path = g_build_filename(folder, RUN_LOCK, NULL);
    return open(path, flags | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0600);
}

static void amend(const char *folder, size_t offset, const void *value, size_t size)
{
    int fd = open_run_lock(folder, O_WRONLY);
    if (fd < 0)
        return;
    /* A lock file that may be wrong must not be acted on. */
    if (pwrite(fd, value, size, (off_t)offset) != (ssize_t)size)
        fchmod(fd, 0);
    close(fd);
}

static void create_lock(const char *folder, const struct run_lock *run_lock)
{
    int fd = open_run_lock(folder, O_RDWR | O_CREAT | O_EXCL);
    /* It stays empty until it is locked, so that no sweep acts on it. */
    if (fd >= 0 && fchmod(fd, 0600) == 0 && flock(fd, LOCK_SH) == 0)
        amend(folder, 0, run_lock, sizeof *run_lock);
}

void stale_runs_claim(const struct workspace *workspace)
{
    const struct options *options = workspace->options;
    struct run_lock run_lock = {.magic = RUN_LOCK_MAGIC,
                                .trace = identify(workspace->trace),
                                .temporary = !options->output};
    g_strlcpy(run_lock.host, g_get_host_name(), sizeof run_lock.host);
    g_strlcpy(run_lock.trace_path, workspace->trace, sizeof run_lock.trace_path);
    create_lock(workspace->scratch, &run_lock);
    /* A relay's sender may outlive us, and must keep a trace that did not arrive. */
    if (!options->output && !options->relay)
        create_lock(workspace->trace, &run_lock);
}

void stale_runs_hold(const struct workspace *workspace)
{
    const char *folders[] = {workspace->scratch, workspace->trace};
    for (size_t i = 0; i < G_N_ELEMENTS(folders); i++) {
        int fd = open_run_lock(folders[i], O_RDONLY);
        if (fd >= 0)
            flock(fd, LOCK_SH | LOCK_NB);
    }
}

void stale_runs_note_sockets(const struct workspace *workspace)
{
    struct folder_identity sockets = identify(SYSTEM_SOCKETS);
    amend(workspace->scratch, offsetof(struct run_lock, sockets), &sockets, sizeof sockets);
}

void stale_runs_release_trace(const struct workspace *workspace)
{
    amend(workspace->scratch, offsetof(struct run_lock, temporary), &(uint64_t){0},
          sizeof(uint64_t));
}

void stale_runs_finish_trace(const struct workspace *workspace, const char *gap)
{
    g_autofree char *path = g_build_filename(workspace->trace, TRACE_MANIFEST, NULL);
    json_t *manifest = json_load_file(path, 0, NULL);
    if (json_is_false(json_object_get(manifest, "finished"))) {
        char *error = NULL;
        ended_pages_gather(workspace->trace);
        workspace_collect(workspace, &error);
        manifest_add_gap(manifest, g_strdup(gap));
        manifest_add_gap(manifest, error);
        manifest_write(manifest, workspace->trace, NULL);
    }
    manifest_destroy(manifest);
}

static void sweep_run(char *scratch, struct run_lock *run_lock)
{
    if (is_still(run_lock->trace_path, run_lock->trace)) {
        g_autofree char *pages = g_build_filename(scratch, TRACE_PAGES, NULL);
        g_autofree char *ctf = g_build_filename(run_lock->trace_path, TRACE_CTF, NULL);
        struct options options = options_default();
        struct workspace workspace = {.options = &options,
                                      .scratch = scratch,
                                      .pages = pages,
                                      .trace = run_lock->trace_path,
                                      .ctf = ctf};
        tree_claim(ctf);
        if (run_lock->temporary)
            tree_remove(run_lock->trace_path);
        else
            stale_runs_finish_trace(&workspace, "recording was killed, so events may be missing");
    }
    tree_claim(scratch);
    tree_remove(scratch);
}

/* Where there is no time of birth, a system daemon's folder might have got the same inode. */
static void sweep_sockets(const struct run_lock *run_lock)
{
    if (!is_still(SYSTEM_SOCKETS, run_lock->sockets))
        return;
    int lock = open(SYSTEM_SOCKETS "/lttng-sessiond.lck", O_RDWR | O_NOFOLLOW | O_CLOEXEC);
    struct flock holder = {.l_type = F_WRLCK};
    if (lock < 0 || (fcntl(lock, F_GETLK, &holder) == 0 && holder.l_type == F_UNLCK))
        tree_remove(SYSTEM_SOCKETS);
    if (lock >= 0)
        close(lock);
}

/* Opens and reads the lock file, if this is the folder of one of this user's runs; or gives -1. */
static int open_own_run(const char *scratch, struct run_lock *run_lock)
{
    struct stat info;
    if (!g_str_has_prefix(basename(scratch), SCRATCH_PREFIX) || lstat(scratch, &info) != 0 ||
        info.st_uid != geteuid() || (info.st_mode & (S_IFMT | 0077)) != S_IFDIR)
        return -1;
    int fd = open_run_lock(scratch, O_RDONLY);
    if (fd < 0)
        return -1;
    if (read(fd, run_lock, sizeof *run_lock) == sizeof *run_lock &&
        memcmp(run_lock->magic, RUN_LOCK_MAGIC, sizeof RUN_LOCK_MAGIC) == 0 &&
        strncmp(run_lock->host, g_get_host_name(), sizeof run_lock->host) == 0) {
        run_lock->trace_path[sizeof run_lock->trace_path - 1] = 0;
        return fd;
    }
    close(fd);
    return -1;
}

static void for_each_folder(void (*visit)(char *folder, void *data), void *data)
{
    static const char *const parents[] = {SCRATCH_PARENTS};
    for (size_t i = 0; i < G_N_ELEMENTS(parents); i++) {
        g_autoptr(GDir) dir = g_dir_open(parents[i], 0, NULL);
        for (const char *name; dir && (name = g_dir_read_name(dir));) {
            g_autofree char *folder = g_build_filename(parents[i], name, NULL);
            visit(folder, data);
        }
    }
}

static void sweep_if_dead(char *scratch, void *unused)
{
    (void)unused;
    struct run_lock run_lock;
    struct stat info;
    int fd = open_own_run(scratch, &run_lock);
    if (fd < 0)
        return;
    if (flock(fd, LOCK_EX | LOCK_NB) == 0 && fstat(fd, &info) == 0 && info.st_nlink > 0 &&
        info.st_mode & S_IRUSR) {
        sweep_sockets(&run_lock);
        sweep_run(scratch, &run_lock);
    }
    close(fd);
}

void stale_runs_sweep(void)
{
    for_each_folder(sweep_if_dead, NULL);
}

char *stale_runs_trace_of(const char *scratch)
{
    struct run_lock run_lock;
    int fd = open_own_run(scratch, &run_lock);
    if (fd < 0)
        return NULL;
    close(fd);
    return is_still(run_lock.trace_path, run_lock.trace) ? g_strdup(run_lock.trace_path) : NULL;
}

static void add_trace(char *scratch, void *traces)
{
    char *trace = stale_runs_trace_of(scratch);
    if (trace)
        g_ptr_array_add(traces, trace);
}

GPtrArray *stale_runs_list_traces(void)
{
    GPtrArray *traces = g_ptr_array_new_with_free_func(g_free);
    for_each_folder(add_trace, traces);
    return traces;
}
