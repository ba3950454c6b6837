/* Asks the driver about itself and its GPUs, in a child process, so that it cannot harm this one.
 */
#ifndef CUTRACE_CLI_COMMANDS_GPU_QUERY_H
#define CUTRACE_CLI_COMMANDS_GPU_QUERY_H

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>

#define GPUS_MAX 64
#define GPUS_DEADLINE_MS 30000 /* cuInit takes seconds for each GPU without persistence mode */

enum gpus_outcome {
    GPUS_LISTED,      /* `count` is every visible GPU, and may be 0 */
    GPUS_NO_DRIVER,   /* libcuda.so.1 does not load, or lacks a function */
    GPUS_INIT_FAILED, /* see `init_result`: 34 from the toolkit's stub, 100 without a GPU */
    GPUS_BROKEN,      /* the driver crashed, hung or failed a query; earlier answers stand */
};

struct gpu {
    char name[256];
    char uuid[41];   /* "GPU-…", as CUDA_VISIBLE_DEVICES takes it; empty if unknown */
    unsigned arch;   /* 90 for sm_90 */
    uint64_t memory; /* bytes; 0 if unknown */
};

struct gpus {
    enum gpus_outcome outcome;
    char problem[1024];  /* why, unless GPUS_LISTED: dlerror's text, or a phrase */
    char path[PATH_MAX]; /* of the driver, with links resolved; empty if it did not load */
    int driver_version;  /* 13000 for CUDA 13.0; 0 if unknown */
    int init_result;     /* cuInit's; -1 if it never returned */
    unsigned count;
    struct gpu gpus[GPUS_MAX];
};

void gpus_query(int deadline_ms, struct gpus *gpus);

#endif
