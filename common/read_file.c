#include "common/read_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/input_limits.h"

static int compare_paths(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

GPtrArray *list_folder(struct arena *arena, const char *folder)
{
    GPtrArray *paths = arena_list(arena);
    g_autoptr(GDir) entries = g_dir_open(folder, 0, NULL);
    for (const char *name; entries && (name = g_dir_read_name(entries));)
        if (!g_str_has_prefix(name, "._")) /* an archive made on a Mac has one for each file */
            g_ptr_array_add(paths,
                            arena_adopt(arena, g_strconcat(folder, "/", name, NULL), g_free));
    g_ptr_array_sort(paths, compare_paths);
    return paths;
}

int open_regular(const char *path)
{
    struct stat status;
    if (stat(path, &status) != 0)
        return -1;
    errno = S_ISDIR(status.st_mode) ? EISDIR : EINVAL;
    return S_ISREG(status.st_mode) ? open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK) : -1;
}

static char *read_open_file(int file, size_t limit, size_t *size)
{
    struct stat status;
    if (fstat(file, &status) != 0)
        return NULL;
    size_t wanted = (size_t)status.st_size;
    errno = EFBIG;
    if (wanted > limit)
        return NULL;
    g_autofree char *data = g_malloc(wanted + 1);
    ssize_t count = 0;
    *size = 0;
    while (*size < wanted && (count = read(file, data + *size, wanted - *size)) > 0)
        *size += (size_t)count;
    data[*size] = 0;
    return count < 0 ? NULL : g_steal_pointer(&data);
}

char *read_bounded(const char *path, size_t limit, size_t *size)
{
    int file = open_regular(path);
    if (file < 0)
        return NULL;
    char *data = read_open_file(file, limit, size);
    int cause = errno;
    close(file);
    errno = cause;
    return data;
}

json_t *read_json(const char *path, char **error)
{
    size_t size = 0;
    json_error_t problem;
    char *text = read_bounded(path, JSON_FILE_MAX, &size);
    int cause = text ? EINVAL : errno;
    json_t *root = text ? json_loadb(text, size, 0, &problem) : NULL;
    bool was_read = text;
    g_free(text);
    if (root)
        return root;
    if (error && was_read)
        *error = g_strdup_printf("cannot read %s: line %d: %s", path, problem.line, problem.text);
    else if (error && cause == EFBIG)
        *error = g_strdup_printf("cannot read %s: it is over the limit of %d MiB", path,
                                 JSON_FILE_MAX >> 20);
    else if (error)
        *error = g_strdup_printf("cannot read %s: %s", path,
                                 cause == EINVAL ? "it is not a regular file" : g_strerror(cause));
    errno = cause;
    return NULL;
}
