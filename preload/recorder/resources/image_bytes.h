/* Finds the bytes of a loaded image again, though the program may have freed them since. */
#ifndef CUTRACE_PRELOAD_RECORDER_RESOURCES_IMAGE_BYTES_H
#define CUTRACE_PRELOAD_RECORDER_RESOURCES_IMAGE_BYTES_H

#include "format/image.h"

struct image_bytes {
    uint32_t image;
    const struct image_source *source;
    uint64_t start, size;
    const char *path; /* from which it was loaded, or empty */
};

#pragma GCC visibility push(hidden)

extern const struct image_source image_in_memory;
/* Close its descriptor, which is -1 if the file cannot be opened. */
struct image_source image_in_file(const char *path);

/* After a load, from `path` or else from `address`. */
void image_bytes_keep(uint32_t image, uint64_t address, const char *path);

/* Calls `visit` only if the bytes are still those that were loaded. */
void image_bytes_visit(uint32_t image, void (*visit)(const struct image_bytes *bytes, void *data),
                       void *data);

#pragma GCC visibility pop

#endif
