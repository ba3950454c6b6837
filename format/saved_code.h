/*
 * The device code that a process saves at a fault, for the launcher to read when the run ends. It
 * is a file beside the pages folder, and never enters the trace: a row of records, each a header
 * and `size` bytes.
 */
#ifndef CUTRACE_FORMAT_SAVED_CODE_H
#define CUTRACE_FORMAT_SAVED_CODE_H

#include <stdint.h>

#define SAVED_CODE_SUFFIX ".code" /* follows the process's key, as 16 hexadecimal digits */

/* For one process. */
#define SAVED_KERNELS_MAX 64
#define SAVED_BYTES_MAX (48 << 20)

/* Where to look for nvdisasm and for Triton's cache. */
#define SAVED_VARIABLES "PATH", "CUDA_HOME", "CUDA_PATH", "HOME", "TRITON_HOME", "TRITON_CACHE_DIR"

enum saved_kind {
    SAVED_VARIABLE, /* NAME=VALUE */
    SAVED_LIBRARY,  /* the path of a loaded one that may have come with nvdisasm */
    SAVED_FOLDER,   /* the working folder, for relative paths in line tables */
    SAVED_IMAGE,    /* starts an image, which the next two describe: its path, if any */
    SAVED_CODE,     /* a cubin or PTX that the driver may have chosen from it */
    SAVED_KERNEL,   /* the name of a suspect kernel in it */
};

struct saved_record {
    uint16_t kind;
    uint16_t compression; /* of SAVED_CODE; see format/image.h */
    uint32_t kernel;      /* the id of a SAVED_KERNEL */
    uint64_t size, unpacked_size;
    uint64_t part_offset, part_size; /* see struct image_entry */
};

#endif
