#include "cli/storage/page_archive.h"

#include "common/file_tree.h"
#include "format/limits.h"
#include "format/page_reader.h"
#include "format/trace_layout.h"

#include <fcntl.h>
#include <glib.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

enum { BLOCK = 512, HOLE = 4096 };

/* A process locks its page before it writes the magic number, and for as long as it maps it. */
static bool page_has_ended(const char *path)
{
    int fd = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        return false;
    uint64_t magic;
    bool ended = read(fd, &magic, sizeof magic) == sizeof magic && magic == PAGE_MAGIC &&
                 flock(fd, LOCK_SH | LOCK_NB) == 0;
    close(fd);
    return ended;
}

static bool has_unwritten_launches(int file, const struct page *page)
{
    struct page_chunk batch;
    for (size_t slot = 0; slot < PAGE_THREADS; slot++)
        if (page_read_batch(file, page, slot, &batch))
            return true;
    return false;
}

/* After an uneventful exit the chunks hold nothing of use, and they are most of a page. */
static off_t size_worth_keeping(int file, off_t size)
{
    g_autofree struct page *page = g_new(struct page, 1);
    bool uneventful = page_read(file, page) && page->header.exited && !page->header.failed &&
                      !page->header.nccl.directory && !page_has_unfinished_work(page) &&
                      !has_unwritten_launches(file, page);
    return uneventful ? (off_t)sizeof *page : size;
}

/* Blocks of zeros become holes. */
static bool copy_blocks(int from, int to)
{
    static const char zeros[HOLE];
    char block[HOLE];
    off_t size = page_file_used(from), kept = size_worth_keeping(from, size);
    for (off_t at = 0; at < kept; at += HOLE) {
        ssize_t count = pread(from, block, sizeof block, at);
        if (count <= 0 ||
            (memcmp(block, zeros, count) != 0 && pwrite(to, block, count, at) != count))
            return false;
    }
    return ftruncate(to, size) == 0;
}

static bool copy_page(const char *path, const char *copy)
{
    int from = open(path, O_RDONLY | O_CLOEXEC);
    if (from < 0)
        return false;
    int to = open(copy, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    bool ok = to >= 0 && fchmod(to, 0600) == 0 && copy_blocks(from, to);
    close(from);
    return to >= 0 && close(to) == 0 && ok;
}

uint64_t ended_page_move(const struct workspace *workspace, const char *path)
{
    if (!page_has_ended(path))
        return 0;
    g_autofree char *folder = g_build_filename(workspace->trace, TRACE_ENDED, NULL);
    g_autofree char *copy = g_build_filename(folder, basename(path), NULL);
    g_autofree char *link = g_build_filename(workspace->scratch, "link", NULL);
    if (mkdir(folder, 0700) == 0)
        chmod(folder, 0700);
    struct stat info;
    if (copy_page(path, copy) && stat(copy, &info) == 0 && symlink(copy, link) == 0 &&
        rename(link, path) == 0)
        return (uint64_t)info.st_blocks * BLOCK;
    unlink(link);
    unlink(copy);
    return 0;
}

void ended_pages_gather(const char *trace)
{
    g_autofree char *ended = g_build_filename(trace, TRACE_ENDED, NULL);
    g_autofree char *pages = g_build_filename(trace, TRACE_PAGES, NULL);
    if (access(ended, F_OK) != 0)
        return;
    unlink(pages);
    if (rename(ended, pages) != 0)
        tree_move(ended, pages, NULL);
}
