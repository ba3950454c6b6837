/* A live page is a sparse file with room for all its chunks. Copies leave out the unused ones. */
#ifndef CUTRACE_FORMAT_PAGE_SIZE_H
#define CUTRACE_FORMAT_PAGE_SIZE_H

#include <unistd.h>

#include "format/page_load.h"

/* A uint64_t in the page's reserved bytes: how much of the file is in use, or 0 for all of it. */
#define PAGE_USED_OFFSET (PAGE_LOAD_OFFSET - sizeof(uint64_t))
_Static_assert(PAGE_USED_OFFSET >= sizeof(struct page_header), "the header has outgrown its room");

static inline off_t page_file_used(int file)
{
    uint64_t used = 0;
    off_t size = lseek(file, 0, SEEK_END);
    if (size < 0 || pread(file, &used, sizeof used, PAGE_USED_OFFSET) != sizeof used)
        return size;
    return used >= sizeof(struct page) && used < (uint64_t)size ? (off_t)used : size;
}

#endif
