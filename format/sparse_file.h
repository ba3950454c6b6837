/* Finds the parts of a file that are not holes. */
#ifndef CUTRACE_FORMAT_SPARSE_FILE_H
#define CUTRACE_FORMAT_SPARSE_FILE_H

#include <errno.h>
#include <unistd.h>

struct extent {
    off_t start, end;
};

/* The first between the two offsets. With none, it is empty and lies at `to`. Moves the file's
 * position. */
static inline struct extent next_extent(int file, off_t from, off_t to)
{
    off_t start = lseek(file, from, SEEK_DATA);
    if (start < 0 && errno != ENXIO) /* the file system cannot tell */
        return (struct extent){from, to};
    if (start < 0 || start >= to)
        return (struct extent){to, to};
    off_t end = lseek(file, start, SEEK_HOLE);
    return (struct extent){start, end > start && end < to ? end : to};
}

#endif
