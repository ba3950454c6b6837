/* cuda.h with every version of every function declared under its exported name. */
#ifndef CUTRACE_FORMAT_CUDA_API_H
#define CUTRACE_FORMAT_CUDA_API_H

#define __CUDA_API_VERSION_INTERNAL
#include <cuda.h>

#if CUDA_VERSION < 12000
#error "cutrace builds with the headers of CUDA 12.0 or later"
#endif

#ifndef GENERATING_API
#include "api_newer.h" /* from format/api_newer.def */
#endif

#endif
