/* Tells CUDA's libraries by their names. */
#ifndef CUTRACE_FORMAT_CUDA_LIBRARIES_H
#define CUTRACE_FORMAT_CUDA_LIBRARIES_H

#include <stdbool.h>
#include <string.h>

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
