/* What a PTX text, a cubin or a fat binary holds, and whether a GPU can run it. */
#ifndef CUTRACE_TESTS_FAKES_CUDA_IMAGE_H
#define CUTRACE_TESTS_FAKES_CUDA_IMAGE_H

#include "tests/fakes/cuda/api.h"

struct image_entry {
    bool is_ptx;
    int sm;
    char variant;    /* 'a', 'f' or 0 */
    int ptx_version; /* 90 for 9.0 */
};

struct image {
    struct image_entry *entries;
    size_t count;
    bool bare_ptx;
    char *ptx; /* the first uncompressed PTX, if any */
    char *bytes;
    size_t size;
};

/* `size` is SIZE_MAX where the caller cannot know it. PTX ends with a zero byte. */
CUresult image_init(struct image *image, const void *data, size_t size);
void image_deinit(struct image *image);
CUresult image_judge(const struct image *image, int sm);

#endif
