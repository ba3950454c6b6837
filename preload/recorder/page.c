/* Makes the progress page and hands out its chunks. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "format/page.h"
#include "format/trace_layout.h"
#include "preload/recorder/dispatch.h"
#include "preload/recorder/lttng/ust_attach.h"

#define PAGE_BYTES_MAX (sizeof(struct page) + (size_t)PAGE_CHUNKS * CHUNK_SIZE)
#define CHUNKS_AT_ONCE 16
#define BLOCK 4096

PER_PROCESS struct page *page;

static PER_PROCESS struct {
    pthread_mutex_t lock;
    uint32_t allocated, first_free;
    size_t file_size;
    bool full;
} chunks;

static void set_used(size_t size)
{
    STORE(page->used, size);
}

/*
 * The file has its full size at once, since the process may later be unable to open it. Memory is
 * reserved before use, so that a full /dev/shm is an error and not a SIGBUS.
 */
static void *map_file(int file)
{
    int error;
    while ((error = posix_fallocate(file, 0, sizeof *page)) == EINTR)
        continue;
    errno = error;
    if (error || ftruncate(file, (off_t)chunks.file_size) != 0)
        return MAP_FAILED;
    /* The lock lasts as long as the mapping, and so tells others that this process lives. */
    flock(file, LOCK_EX | LOCK_NB);
    return mmap(NULL, chunks.file_size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
}

bool page_create(uint64_t process)
{
    static const char failure[] = "cannot make its progress page";
    if (ADD(session_state->arrivals, 1) > SESSION_GET(session_state->arrivals_max)) {
        ADD(session_state->refused, 1);
        return false;
    }
    /* Going past this limit kills the process. */
    struct rlimit limit = {0};
    getrlimit(RLIMIT_FSIZE, &limit);
    if (limit.rlim_cur < sizeof *page) {
        preload->report_gap(failure, "its limit on the size of files (ulimit -f) is too low");
        return false;
    }
    chunks.file_size = limit.rlim_cur < PAGE_BYTES_MAX ? limit.rlim_cur : PAGE_BYTES_MAX;

    char path[PATH_MAX + 32];
    snprintf(path, sizeof path, "%s/%016" PRIx64 PAGE_SUFFIX, preload->settings.pages, process);
    int file = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    void *memory = file < 0 ? MAP_FAILED : map_file(file);
    int cause = errno;
    if (file >= 0)
        close(file);
    if (memory == MAP_FAILED) {
        if (file >= 0)
            unlink(path);
        snprintf(path, sizeof path, "%s in %.256s", failure, preload->settings.pages);
        preload->report_gap(cause == ENOMEM ? failure : path, strerror(cause));
        return false;
    }
    page = memory;
    set_used(sizeof *page);
    page->header.process = process;
    page->header.pid = (uint32_t)getpid();
    page->header.address = (uint64_t)page;
    page->header.format = TRACE_FORMAT_VERSION;
    STORE(page->header.magic, PAGE_MAGIC);
    return true;
}

void page_drop(void)
{
    if (page)
        munmap(page, chunks.file_size);
}

static void push_free(uint32_t number)
{
    page->chunks[number - 1].next = chunks.first_free;
    chunks.first_free = number;
}

/* Where our own first write would get SIGBUS, that of a system call fails, on any kernel. */
static bool reserve(char *memory, size_t size)
{
    for (size_t at = 0; at < size; at += BLOCK) {
        if (syscall(SYS_clock_gettime, CLOCK_MONOTONIC, memory + at) != 0)
            return false;
        memset(memory + at, 0, sizeof(struct timespec));
    }
    return true;
}

static void add_chunks(void)
{
    size_t left = (chunks.file_size - sizeof *page) / CHUNK_SIZE - chunks.allocated;
    size_t count = left < CHUNKS_AT_ONCE ? left : CHUNKS_AT_ONCE, total = chunks.allocated + count;
    chunks.full = !count || !reserve((char *)&page->chunks[chunks.allocated], count * CHUNK_SIZE);
    if (chunks.full)
        return;
    set_used(sizeof *page + total * CHUNK_SIZE);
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
