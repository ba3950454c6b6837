#include "cli/storage/flow_files.h"

#include "format/ctf_packet.h"
#include "format/limits.h"
#include "format/trace_layout.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define PREFIX FLOW_CHANNEL "_"
#define DRAFT "." FLOW_START_FILE

enum { DEPTH_MAX = 8, FILES_MAX = 4096, FOLDERS_MAX = 16, BLOCK = 512 };

struct flow_file {
    char name[32];
    int folder;
    unsigned long buffer;
    uint64_t size, begin;
    uint64_t end; /* when the buffer's next file begins, or UINT64_MAX if it has none */
};

struct survey {
    struct ctf_size size;
    size_t count, folder_count;
    int folders[FOLDERS_MAX]; /* LTTng makes one for each user */
    struct flow_file files[FILES_MAX];
};

static void add_file(struct survey *survey, int folder, int *kept, const char *name, uint64_t size)
{
    size_t length = strlen(name);
    if (*kept < 0 && survey->folder_count < FOLDERS_MAX &&
        (*kept = fcntl(folder, F_DUPFD_CLOEXEC, 0)) >= 0)
        survey->folders[survey->folder_count++] = *kept;
    if (*kept < 0 || survey->count == FILES_MAX || length >= sizeof survey->files->name)
        return;
    struct flow_file *file = &survey->files[survey->count++];
    *file = (struct flow_file){.folder = *kept,
                               .buffer = strtoul(name + strlen(PREFIX), NULL, 10),
                               .size = size,
                               .begin = UINT64_MAX,
                               .end = UINT64_MAX};
    memcpy(file->name, name, length);
}

static void survey_folder(struct survey *survey, int parent, const char *name, int depth)
{
    int folder = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC), kept = -1;
    DIR *entries = folder < 0 ? NULL : fdopendir(folder);
    if (!entries) {
        if (folder >= 0)
            close(folder);
        return;
    }
    for (const struct dirent *entry; (entry = readdir(entries));) {
        struct stat info;
        if (entry->d_name[0] == '.' ||
            fstatat(folder, entry->d_name, &info, AT_SYMLINK_NOFOLLOW) != 0)
            continue;
        /* A file system may count the blocks of fresh data late. */
        uint64_t size = (uint64_t)info.st_blocks * BLOCK;
        if (size < (uint64_t)info.st_size)
            size = (uint64_t)info.st_size;
        bool is_flow = S_ISREG(info.st_mode) && !strncmp(entry->d_name, PREFIX, strlen(PREFIX));
        *(is_flow ? &survey->size.flow : &survey->size.other) += size;
        if (is_flow && !strchr(entry->d_name, '.'))
            add_file(survey, folder, &kept, entry->d_name, size);
        else if (S_ISDIR(info.st_mode) && depth < DEPTH_MAX)
            survey_folder(survey, folder, entry->d_name, depth + 1);
    }
    closedir(entries);
}

static void read_begin(struct flow_file *file)
{
    struct packet_header header;
    int fd = openat(file->folder, file->name, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return;
    if (read(fd, &header, sizeof header) == sizeof header && header.magic == PACKET_MAGIC)
        file->begin = header.begin;
    close(fd);
}

static int order(uint64_t a, uint64_t b)
{
    return (a > b) - (a < b);
}

static int by_stream(const void *first, const void *second)
{
    const struct flow_file *a = first, *b = second;
    if (a->folder != b->folder)
        return a->folder - b->folder;
    return a->buffer != b->buffer ? order(a->buffer, b->buffer) : order(a->begin, b->begin);
}

static int by_end(const void *first, const void *second)
{
    return order(((const struct flow_file *)first)->end, ((const struct flow_file *)second)->end);
}

static void sort_oldest_first(struct survey *survey)
{
    struct flow_file *files = survey->files;
    for (size_t i = 0; i < survey->count; i++)
        read_begin(&files[i]);
    qsort(files, survey->count, sizeof *files, by_stream);
    for (size_t i = 1; i < survey->count; i++)
        if (files[i].folder == files[i - 1].folder && files[i].buffer == files[i - 1].buffer)
            files[i - 1].end = files[i].begin;
    qsort(files, survey->count, sizeof *files, by_end);
}

static uint64_t read_start(int ctf)
{
    char text[32] = "";
    int fd = openat(ctf, FLOW_START_FILE, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return 0;
    ssize_t count = read(fd, text, sizeof text - 1);
    close(fd);
    return count > 0 ? strtoull(text, NULL, 10) : 0;
}

static bool note_start(int ctf, uint64_t time)
{
    if (time <= read_start(ctf))
        return true;
    unlinkat(ctf, DRAFT, 0);
    int fd = openat(ctf, DRAFT, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0660);
    if (fd < 0)
        return false;
    /* The keeper and the consumer may be two users of one group. */
    bool ok = fchmod(fd, 0660) == 0 && dprintf(fd, "%" PRIu64 "\n", time) > 0;
    if (close(fd) == 0 && ok && renameat(ctf, DRAFT, ctf, FLOW_START_FILE) == 0)
        return true;
    unlinkat(ctf, DRAFT, 0);
    return false;
}

static void drop(const struct flow_file *file)
{
    char index[sizeof file->name + 16];
    snprintf(index, sizeof index, "index/%.*s.idx", (int)sizeof file->name, file->name);
    unlinkat(file->folder, index, 0);
    unlinkat(file->folder, file->name, 0);
}

static void drop_oldest(struct survey *survey, int ctf, uint64_t excess)
{
    sort_oldest_first(survey);
    size_t count = 0;
    for (uint64_t freed = 0;
         freed < excess && count < survey->count && survey->files[count].end != UINT64_MAX;)
        freed += survey->files[count++].size;
    if (!count)
        return;
    /* Events that are stamped with the next file's very beginning are in that file. */
    uint64_t time = survey->files[count - 1].end - 1;
    bool noted = note_start(ctf, time);
    for (size_t i = 0; i < count; i++)
        drop(&survey->files[i]);
    if (!noted)
        note_start(ctf, time); /* a full disk has room now */
}

static struct survey *survey_create(const char *ctf)
{
    struct survey *survey = malloc(sizeof *survey);
    if (!survey)
        return NULL;
    survey->size = (struct ctf_size){0};
    survey->count = survey->folder_count = 0;
    survey_folder(survey, AT_FDCWD, ctf, 0);
    return survey;
}

static void survey_destroy(struct survey *survey)
{
    for (size_t i = 0; survey && i < survey->folder_count; i++)
        close(survey->folders[i]);
    free(survey);
}

struct ctf_size flow_files_measure(const char *ctf)
{
    struct survey *survey = survey_create(ctf);
    struct ctf_size size = survey ? survey->size : (struct ctf_size){0};
    survey_destroy(survey);
    return size;
}

void flow_files_prune(const char *ctf, uint64_t limit, uint64_t growth)
{
    int folder = open(ctf, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0)
        return;
    /* Whoever holds the lock is doing the same, and is not waited for as it may be stopped. */
    bool taken = flock(folder, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
    struct survey *survey = taken ? NULL : survey_create(ctf);
    if (survey) {
        uint64_t size =
            survey->size.other + survey->size.flow + survey->folder_count * TRACE_BUFFERS * growth;
        if (size > limit)
            drop_oldest(survey, folder, size - limit);
    }
    survey_destroy(survey);
    close(folder);
}
