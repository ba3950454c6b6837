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

struct listing {
    struct ctf_size size;
    size_t count, folder_count;
    int folders[FOLDERS_MAX]; /* LTTng makes one for each user */
    struct flow_file files[FILES_MAX];
};

static void add_file(struct listing *listing, int folder, int *kept, const char *name,
                     uint64_t size)
{
    size_t length = strlen(name);
    if (*kept < 0 && listing->folder_count < FOLDERS_MAX &&
        (*kept = fcntl(folder, F_DUPFD_CLOEXEC, 0)) >= 0)
        listing->folders[listing->folder_count++] = *kept;
    if (*kept < 0 || listing->count == FILES_MAX || length >= sizeof listing->files->name)
        return;
    struct flow_file *file = &listing->files[listing->count++];
    *file = (struct flow_file){.folder = *kept,
                               .buffer = strtoul(name + strlen(PREFIX), NULL, 10),
                               .size = size,
                               .begin = UINT64_MAX,
                               .end = UINT64_MAX};
    memcpy(file->name, name, length);
}

static void listing_folder(struct listing *listing, int parent, const char *name, int depth)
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
        *(is_flow ? &listing->size.flow : &listing->size.other) += size;
        if (is_flow && !strchr(entry->d_name, '.'))
            add_file(listing, folder, &kept, entry->d_name, size);
        else if (S_ISDIR(info.st_mode) && depth < DEPTH_MAX)
            listing_folder(listing, folder, entry->d_name, depth + 1);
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

static void sort_oldest_first(struct listing *listing)
{
    struct flow_file *files = listing->files;
    for (size_t i = 0; i < listing->count; i++)
        read_begin(&files[i]);
    qsort(files, listing->count, sizeof *files, by_stream);
    for (size_t i = 1; i < listing->count; i++)
        if (files[i].folder == files[i - 1].folder && files[i].buffer == files[i - 1].buffer)
            files[i - 1].end = files[i].begin;
    qsort(files, listing->count, sizeof *files, by_end);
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
    /* The supervisor and the consumer may be two users of one group. */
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

static void drop_oldest(struct listing *listing, int ctf, uint64_t excess)
{
    sort_oldest_first(listing);
    size_t count = 0;
    for (uint64_t freed = 0;
         freed < excess && count < listing->count && listing->files[count].end != UINT64_MAX;)
        freed += listing->files[count++].size;
    if (!count)
        return;
    /* Events that are stamped with the next file's very beginning are in that file. */
    uint64_t time = listing->files[count - 1].end - 1;
    bool noted = note_start(ctf, time);
    for (size_t i = 0; i < count; i++)
        drop(&listing->files[i]);
    if (!noted)
        note_start(ctf, time); /* a full disk has room now */
}

static struct listing *listing_create(const char *ctf)
{
    struct listing *listing = malloc(sizeof *listing);
    if (!listing)
        return NULL;
    listing->size = (struct ctf_size){0};
    listing->count = listing->folder_count = 0;
    listing_folder(listing, AT_FDCWD, ctf, 0);
    return listing;
}

static void listing_destroy(struct listing *listing)
{
    for (size_t i = 0; listing && i < listing->folder_count; i++)
        close(listing->folders[i]);
    free(listing);
}

struct ctf_size flow_files_measure(const char *ctf)
{
    struct listing *listing = listing_create(ctf);
    struct ctf_size size = listing ? listing->size : (struct ctf_size){0};
    listing_destroy(listing);
    return size;
}

void flow_files_prune(const char *ctf, uint64_t limit, uint64_t growth)
{
    int folder = open(ctf, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0)
        return;
    /* Whoever holds the lock is doing the same, and is not waited for as it may be stopped. */
    bool taken = flock(folder, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
    struct listing *listing = taken ? NULL : listing_create(ctf);
    if (listing) {
        uint64_t size = listing->size.other + listing->size.flow +
                        listing->folder_count * TRACE_BUFFERS * growth;
        if (size > limit)
            drop_oldest(listing, folder, size - limit);
    }
    listing_destroy(listing);
    close(folder);
}
