#include "cli/leftovers.h"

#include "cli/daemon.h"
#include "cli/ended_pages.h"
#include "cli/files.h"
#include "cli/manifest.h"
#include "cli/room.h"
#include "format/run.h"

#include <fcntl.h>
#include <glib.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define SCRATCH_PREFIX "cutrace."
#define DEED "deed"
#define DEED_MAGIC "cutrace deed 1"

/* Inode numbers are reused at once, so the time of birth is part of it where there is one. */
struct folder_identity {
    uint64_t device, inode, birth;
};

struct deed {
    char magic[16];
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

static int open_deed(const char *scratch, int flags)
{
    g_autofree char *path = g_build_filename(scratch, DEED, NULL);
    return open(path, flags | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0600);
}

static void amend(const struct workspace *workspace, size_t offset, const void *value, size_t size)
{
    int fd = open_deed(workspace->scratch, O_WRONLY);
    if (fd < 0)
        return;
    /* A deed that may be wrong must not be acted on. */
    if (pwrite(fd, value, size, (off_t)offset) != (ssize_t)size)
        fchmod(fd, 0);
    close(fd);
}

void leftovers_claim(const struct workspace *workspace)
{
    struct deed deed = {.magic = DEED_MAGIC,
                        .trace = identify(workspace->trace),
                        .temporary = !workspace->options->output};
    g_strlcpy(deed.trace_path, workspace->trace, sizeof deed.trace_path);
    int fd = open_deed(workspace->scratch, O_RDWR | O_CREAT | O_EXCL);
    /* It is empty, and so no deed, until it is locked. */
    if (fd >= 0 && fchmod(fd, 0600) == 0 && flock(fd, LOCK_SH) == 0)
        amend(workspace, 0, &deed, sizeof deed);
}

void leftovers_hold(const struct workspace *workspace)
{
    int fd = open_deed(workspace->scratch, O_RDONLY);
    if (fd >= 0)
        flock(fd, LOCK_SH | LOCK_NB);
}

void leftovers_note_sockets(const struct workspace *workspace)
{
    struct folder_identity sockets = identify(SYSTEM_SOCKETS);
    amend(workspace, offsetof(struct deed, sockets), &sockets, sizeof sockets);
}

void leftovers_release_trace(const struct workspace *workspace)
{
    amend(workspace, offsetof(struct deed, temporary), &(uint64_t){0}, sizeof(uint64_t));
}

void leftovers_finish_trace(const struct workspace *workspace, const char *gap)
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

static void sweep_run(char *scratch, struct deed *deed)
{
    if (is_still(deed->trace_path, deed->trace)) {
        g_autofree char *pages = g_build_filename(scratch, TRACE_PAGES, NULL);
        g_autofree char *ctf = g_build_filename(deed->trace_path, TRACE_CTF, NULL);
        struct options options = options_default();
        struct workspace workspace = {.options = &options,
                                      .scratch = scratch,
                                      .pages = pages,
                                      .trace = deed->trace_path,
                                      .ctf = ctf};
        tree_claim(ctf);
        if (deed->temporary)
            tree_remove(deed->trace_path);
        else
            leftovers_finish_trace(&workspace, "recording was killed, so events may be missing");
    }
    tree_claim(scratch);
    tree_remove(scratch);
}

/* Where there is no time of birth, a system daemon's folder might have got the same inode. */
static void sweep_sockets(const struct deed *deed)
{
    if (!is_still(SYSTEM_SOCKETS, deed->sockets))
        return;
    int lock = open(SYSTEM_SOCKETS "/lttng-sessiond.lck", O_RDWR | O_NOFOLLOW | O_CLOEXEC);
    struct flock holder = {.l_type = F_WRLCK};
    if (lock < 0 || (fcntl(lock, F_GETLK, &holder) == 0 && holder.l_type == F_UNLCK))
        tree_remove(SYSTEM_SOCKETS);
    if (lock >= 0)
        close(lock);
}

static void sweep_folder(const char *parent)
{
    g_autoptr(GDir) dir = g_dir_open(parent, 0, NULL);
    for (const char *name; dir && (name = g_dir_read_name(dir));) {
        g_autofree char *scratch = g_build_filename(parent, name, NULL);
        struct stat info;
        if (!g_str_has_prefix(name, SCRATCH_PREFIX) || lstat(scratch, &info) != 0 ||
            info.st_uid != geteuid() || (info.st_mode & (S_IFMT | 0077)) != S_IFDIR)
            continue;
        int fd = open_deed(scratch, O_RDONLY);
        if (fd < 0)
            continue;
        struct deed deed;
        if (read(fd, &deed, sizeof deed) == sizeof deed &&
            memcmp(deed.magic, DEED_MAGIC, sizeof DEED_MAGIC) == 0 &&
            flock(fd, LOCK_EX | LOCK_NB) == 0 && fstat(fd, &info) == 0 && info.st_nlink > 0 &&
            info.st_mode & S_IRUSR) {
            deed.trace_path[sizeof deed.trace_path - 1] = 0;
            sweep_sockets(&deed);
            sweep_run(scratch, &deed);
        }
        close(fd);
    }
}

void leftovers_sweep(void)
{
    static const char *const parents[] = {SCRATCH_PARENTS};
    for (size_t i = 0; i < G_N_ELEMENTS(parents); i++)
        sweep_folder(parents[i]);
}
