#include "common/file_tree.h"

#include "common/error.h"
#include "format/page.h"
#include "format/trace_layout.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <glib.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { COPY_BLOCK = 64 * 1024, HOLE = 4096 };

/* The paths inside a folder; none for anything else. */
static GPtrArray *children(const char *path)
{
    GPtrArray *paths = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GDir) dir = NULL;
    if (!g_file_test(path, G_FILE_TEST_IS_SYMLINK))
        dir = g_dir_open(path, 0, NULL);
    for (const char *name; dir && (name = g_dir_read_name(dir));)
        g_ptr_array_add(paths, g_build_filename(path, name, NULL));
    return paths;
}

static bool write_at(int fd, const char *data, ssize_t size, off_t offset)
{
    for (ssize_t done = 0, count; done < size; done += count)
        if ((count = pwrite(fd, data + done, size - done, offset + done)) < 0)
            return false;
    return true;
}

/* Blocks of zeros become holes. */
static bool write_sparse(int fd, const char *data, ssize_t size, off_t offset)
{
    static const char zeros[HOLE];
    for (ssize_t start = 0, end; start < size; start = end + HOLE) {
        for (end = start; end < size && memcmp(data + end, zeros, MIN(HOLE, size - end)) != 0;)
            end += HOLE;
        if (!write_at(fd, data + start, MIN(end, size) - start, offset + start))
            return false;
    }
    return true;
}

static bool copy_data(int from, int to, off_t most)
{
    char block[COPY_BLOCK];
    off_t offset = 0;
    ssize_t count;
    while ((count = pread(from, block, MIN(COPY_BLOCK, most - offset), offset)) > 0) {
        if (!write_sparse(to, block, count, offset))
            return false;
        offset += count;
    }
    return count == 0 && ftruncate(to, offset) == 0;
}

bool file_copy(const char *from, const char *to, char **error)
{
    int in = open(from, O_RDONLY | O_CLOEXEC);
    if (in < 0)
        return errno == ENOENT || FAIL_ERRNO(error, "cannot read %s", from);
    int out = open(to, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    off_t most = g_str_has_suffix(to, PAGE_SUFFIX) ? page_file_used(in) : INT64_MAX;
    bool ok = (out >= 0 && copy_data(in, out, most)) || FAIL_ERRNO(error, "cannot write %s", to);
    if (out >= 0 && close(out) != 0)
        ok = FAIL_ERRNO(error, "cannot write %s", to);
    close(in);
    return ok;
}

bool tree_copy(const char *from, const char *to, char **error)
{
    struct stat info;
    if (lstat(from, &info) != 0)
        return FAIL_ERRNO(error, "cannot read %s", from);
    if (S_ISREG(info.st_mode))
        return file_copy(from, to, error);
    if (!S_ISDIR(info.st_mode))
        return true;
    if (mkdir(to, 0700) != 0 && errno != EEXIST)
        return FAIL_ERRNO(error, "cannot create %s", to);

    g_autoptr(GPtrArray) paths = children(from);
    bool ok = true;
    for (guint i = 0; i < paths->len; i++) {
        g_autofree char *target = g_strconcat(to, strrchr(paths->pdata[i], '/'), NULL);
        ok = tree_copy(paths->pdata[i], target, error) && ok;
    }
    return ok;
}

bool tree_move(const char *from, const char *to, char **error)
{
    if (rename(from, to) == 0)
        return true;
    if (!tree_copy(from, to, error))
        return false;
    tree_remove(from);
    return true;
}

void tree_remove_contents(const char *path)
{
    g_autoptr(GPtrArray) paths = children(path);
    for (guint i = 0; i < paths->len; i++)
        tree_remove(paths->pdata[i]);
}

void tree_remove(const char *path)
{
    tree_remove_contents(path);
    remove(path);
}

void tree_claim(const char *path)
{
    struct stat info;
    if (lstat(path, &info) != 0 || S_ISLNK(info.st_mode))
        return;
    if (info.st_uid == geteuid() || lchown(path, geteuid(), -1) == 0)
        chmod(path, S_ISDIR(info.st_mode) ? 0700 : 0600);
    g_autoptr(GPtrArray) paths = children(path);
    for (guint i = 0; i < paths->len; i++)
        tree_claim(paths->pdata[i]);
}

bool tree_has_file(const char *path, const char *pattern, uint64_t size)
{
    struct stat info;
    if (lstat(path, &info) == 0 && S_ISREG(info.st_mode))
        return (uint64_t)info.st_size >= size && fnmatch(pattern, basename(path), 0) == 0;
    g_autoptr(GPtrArray) paths = children(path);
    for (guint i = 0; i < paths->len; i++)
        if (tree_has_file(paths->pdata[i], pattern, size))
            return true;
    return false;
}

static void isolate(int last_stream, int keep)
{
    int null = open("/dev/null", O_RDWR);
    for (int fd = STDIN_FILENO; fd <= last_stream; fd++)
        dup2(null, fd);
    g_autoptr(GPtrArray) paths = children("/proc/self/fd");
    for (guint i = 0; i < paths->len; i++) {
        int fd = (int)strtol(basename(paths->pdata[i]), NULL, 10);
        if (fd > STDERR_FILENO && fd != keep)
            close(fd);
    }
}

void descriptors_isolate(int keep)
{
    isolate(STDERR_FILENO, keep);
}

void descriptors_isolate_but_errors(int keep)
{
    isolate(STDOUT_FILENO, keep);
}

static bool is_among(const struct stat *file, const char *const *paths, size_t count)
{
    struct stat other;
    for (size_t i = 0; i < count; i++)
        if (paths[i] && stat(paths[i], &other) == 0 && file->st_dev == other.st_dev &&
            file->st_ino == other.st_ino)
            return true;
    return false;
}

void descriptors_release(const char *const *needed, size_t count)
{
    struct stat info;
    int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    if (null < 0)
        return;
    g_autoptr(GPtrArray) paths = children("/proc/self/fd");
    for (guint i = 0; i < paths->len; i++) {
        int fd = (int)strtol(basename(paths->pdata[i]), NULL, 10);
        /* Our own are all closed on exec. */
        if (fd == STDERR_FILENO || fcntl(fd, F_GETFD) != 0 || fstat(fd, &info) != 0)
            continue;
        if ((S_ISFIFO(info.st_mode) || S_ISSOCK(info.st_mode)) && !is_among(&info, needed, count))
            dup2(null, fd);
    }
    close(null);
}
