/* Between the fake CUDA runtime, the fake CUPTI and the program that uses them. */
#ifndef CUTRACE_TESTS_FAKES_CUPTI_FAKE_H
#define CUTRACE_TESTS_FAKES_CUPTI_FAKE_H

#include <cuda.h>
#include <stdbool.h>

#include "cupti_tracer/abi.h"

#define PUBLIC __attribute__((visibility("default")))

enum call_id { SET_DEVICE = 1, GET_DEVICE, LAUNCH, COPY, SYNC, SYMBOL_ADDRESS, CALL_IDS };

/* The real driver has one such place, which a copy of CUPTI holds until it is finalised. */
struct profiler_slot {
    void (*called)(enum call_id id, const struct callback_data *call);
};
PUBLIC extern struct profiler_slot fake_profiler_slot;

struct size {
    unsigned x, y, z;
};

enum { TO_HOST = 2, ANY_DIRECTION = 4 };

PUBLIC const char *cudaGetErrorName(int error);
PUBLIC int cudaSetDevice(int device);
PUBLIC int cudaGetDevice(int *device);
/* A null function is one whose code failed to load earlier. */
PUBLIC int cudaLaunchKernel(CUfunction function, struct size grid, struct size block, void **args,
                            size_t shared, CUstream stream);
PUBLIC int cudaMemcpy(void *to, CUdeviceptr from, size_t size, int kind);
PUBLIC int cudaDeviceSynchronize(void);
PUBLIC int cudaGetSymbolAddress(void **address, const void *symbol);

#endif
