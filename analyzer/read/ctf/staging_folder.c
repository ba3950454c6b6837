#include "analyzer/read/ctf/staging_folder.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { ROOM = 1 << 18 };

static const char *preferred;

void staging_folder_prefer(const char *parent)
{
    preferred = parent;
}

/* A full disk can still have room for an empty folder. */
static bool has_room(const char *folder)
{
    g_autofree char *probe = g_build_filename(folder, "room", NULL);
    int file = open(probe, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (file < 0)
        return false;
    bool roomy = fallocate(file, 0, 0, ROOM) == 0 || errno == EOPNOTSUPP;
    close(file);
    unlink(probe);
    return roomy;
}

char *staging_folder_create(const char *last_resort)
{
    const char *const places[] = {preferred, g_get_tmp_dir(), "/dev/shm", last_resort};
    for (size_t i = !preferred; i < G_N_ELEMENTS(places); i++) {
        g_autofree char *folder = g_build_filename(places[i], "cutrace-read-XXXXXX", NULL);
        if (!mkdtemp(folder))
            continue;
        if (has_room(folder))
            return g_steal_pointer(&folder);
        rmdir(folder);
    }
    return NULL;
}

/* With bare system calls, since opendir() allocates. */
static void empty_at(int parent, const char *name)
{
    int folder = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (folder < 0)
        return;
    _Alignas(struct dirent64) char block[4096];
    for (long size; (size = syscall(SYS_getdents64, folder, block, sizeof block)) > 0;) {
        const struct dirent64 *entry;
        for (const char *at = block; at < block + size; at += entry->d_reclen) {
            entry = (const struct dirent64 *)at;
            if (entry->d_name[0] == '.' || unlinkat(folder, entry->d_name, 0) == 0)
                continue;
            empty_at(folder, entry->d_name);
            unlinkat(folder, entry->d_name, AT_REMOVEDIR);
        }
    }
    close(folder);
}

void staging_folder_empty(const char *folder)
{
    empty_at(AT_FDCWD, folder);
}

void staging_folder_remove(const char *folder)
{
    staging_folder_empty(folder);
    rmdir(folder);
}
