/*
 * The journal of a process's attempts to load CUDA libraries, in the pages folder. It is a row of
 * records, each a row of NUL-terminated texts: the kind, the time and the fields below.
 */
#ifndef CUTRACE_FORMAT_LOAD_LOG_H
#define CUTRACE_FORMAT_LOAD_LOG_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#define LOAD_LOG_SUFFIX ".libraries" /* PID-TIME.libraries */
#define START_SUFFIX ".start"        /* PID.start: a program whose preload has not begun to run */
/* Once there is a journal: the time at which a program last started, as a uint64_t. */
#define LATEST_START "0.latest"
#define WHILE_STARTING "starting" /* the `path` of an attempt by a linked library's constructor */

enum { LOAD_LOG_MAX = 256 * 1024, RECORD_TEXTS = 7 };

enum record_kind {
    RECORD_PROGRAM = 'P',  /* `path` is the executable, or else `name` is sought in PATH */
    RECORD_VARIABLE = 'V', /* `name` was `text` when the program started */
    RECORD_OPEN = 'O',     /* `requester` calls dlopen for `name`; `text` is "now" or "lazy" */
    RECORD_FAILURE = 'F',  /* the same call failed, and `text` is dlerror's */
    RECORD_LOAD = 'L',     /* `path`, of soname `text`, answered `requester`'s need for `name` */
    RECORD_SYMBOL = 'S',   /* dlsym did not find `name` in `path` */
    /* `text` is the exit status, or empty for an exec. `name` is the time of the last load, or 0
     * if an attempt was repeated since. */
    RECORD_END = 'E',
};

struct record {
    enum record_kind kind;
    uint64_t time; /* CLOCK_MONOTONIC nanoseconds */
    const char *name, *path, *requester, *cwd, *text;
};

/* The variables that steer the loader, and PATH, which finds the program. */
#define LOAD_LOG_VARIABLES "LD_LIBRARY_PATH", "LD_PRELOAD", "LD_BIND_NOW", "PATH"

/* Left out are plug-ins, such as NCCL's and the debugger's, which healthy machines lack. */
static inline bool is_cuda_stem(const char *stem)
{
    static const char *const stems[] = {"cuda.",        "cudart",
                                        "cublas",       "cudnn",
                                        "cudss",        "cufft",
                                        "cufile",       "cupti",
                                        "curand",       "cusolver",
                                        "cusparse",     "cutensor",
                                        "nccl.",        "npp",
                                        "nvJitLink",    "nvfatbin",
                                        "nvinfer",      "nvjpeg",
                                        "nvrtc",        "nvvm",
                                        "nvshmem_host", "nvidia-ml",
                                        "nvidia-nvvm",  "nvperf_",
                                        "nvToolsExt",   "nvidia-ptxjitcompiler"};
    if (stem[0] != 'c' && stem[0] != 'n')
        return false;
    for (size_t i = 0; i < sizeof stems / sizeof *stems; i++)
        if (strncmp(stem, stems[i], strlen(stems[i])) == 0)
            return true;
    return false;
}

static inline bool is_cuda_library(const char *path)
{
    const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
    return strncmp(name, "lib", 3) == 0 && is_cuda_stem(name + 3) && strstr(name, ".so");
}

#endif
