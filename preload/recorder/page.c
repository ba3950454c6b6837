/* Makes the progress page and hands out its chunks. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "format/run.h"
#include "preload/recorder/attach.h"
#include "preload/recorder/recorder.h"

#define PAGE_BYTES_MAX (sizeof(struct page) + (size_t)PAGE_CHUNKS * CHUNK_SIZE)
#define CHUNKS_AT_ONCE 16

PER_PROCESS struct page *page;

static PER_PROCESS struct {
    pthread_mutex_t lock;
    uint32_t allocated, first_free;
    bool full;
} chunks;

/*
 * Reserves the memory now, so that a full /dev/shm is an error here and not a SIGBUS later. No
 * descriptor is kept, as the program may close it.
 */
static int open_with_size(uint64_t process, size_t size, int flags)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur < size) {
        errno = EFBIG; /* trying would raise SIGXFSZ */
        return -1;
    }
    char path[PATH_MAX + 32];
    snprintf(path, sizeof path, "%s/%016" PRIx64 PAGE_SUFFIX, preload->settings.pages, process);
    int file = open(path, O_RDWR | O_CLOEXEC | flags, 0600);
    if (file < 0)
        return -1;
    int error;
    while ((error = posix_fallocate(file, 0, (off_t)size)) == EINTR)
        continue;
    if (error == 0)
        return file;
    close(file);
    if (flags & O_CREAT)
        unlink(path);
    errno = error;
    return -1;
}

bool page_create(uint64_t process)
{
    if (BOARD_GET(board->refusing)) {
        ADD(board->refused, 1);
        return false;
    }
    int file = open_with_size(process, sizeof(struct page), O_CREAT | O_EXCL);
    void *memory = file < 0
                       ? MAP_FAILED
                       : mmap(NULL, PAGE_BYTES_MAX, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (memory == MAP_FAILED)
        preload->report_gap("cannot make its progress page", strerror(errno));
    if (file >= 0) {
        /* The lock lasts as long as the mapping, and so tells others that this process lives. */
        flock(file, LOCK_EX | LOCK_NB);
        close(file);
    }
    if (memory == MAP_FAILED)
        return false;
    page = memory;
    page->header.process = process;
    page->header.pid = (uint32_t)getpid();
    page->header.magic = PAGE_MAGIC;
    return true;
}

void page_drop(void)
{
    if (page)
        munmap(page, PAGE_BYTES_MAX);
}

static void push_free(uint32_t number)
{
    page->chunks[number - 1].next = chunks.first_free;
    chunks.first_free = number;
}

static void add_chunks(void)
{
    uint32_t total = chunks.allocated + CHUNKS_AT_ONCE;
    size_t size = sizeof(struct page) + (size_t)total * CHUNK_SIZE;
    int file = total <= PAGE_CHUNKS ? open_with_size(page->header.process, size, 0) : -1;
    chunks.full = file < 0;
    if (chunks.full)
        return;
    close(file);
    while (chunks.allocated < total)
        push_free(++chunks.allocated);
}

uint32_t page_chunk_take(void)
{
    pthread_mutex_lock(&chunks.lock);
    if (!chunks.first_free && !chunks.full)
        add_chunks();
    uint32_t number = chunks.first_free;
    if (number) {
        struct page_chunk *chunk = &page->chunks[number - 1];
        chunks.first_free = chunk->next;
        chunk->next = chunk->used = 0;
    }
    pthread_mutex_unlock(&chunks.lock);
    return number;
}

void page_chunk_give(uint32_t number)
{
    pthread_mutex_lock(&chunks.lock);
    push_free(number);
    pthread_mutex_unlock(&chunks.lock);
}
