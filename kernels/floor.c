/*
 * The least that any recorder of launches can do, for the benchmark's `floor` row: it catches the
 * launches alone, and writes the time, number, kernel and stream of each into a ring.
 */
#include <cuda.h>
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#define RING 1024
#define FIRST_VERSION_OF_V2 12000

static volatile struct {
    _Alignas(64) struct timespec time;
    uint64_t number;
    CUfunction kernel;
    CUstream stream;
} ring[RING];

static uint64_t launches;
static __typeof__(&cuLaunchKernel) real_launch;
static __typeof__(&cuLaunchKernelEx) real_launch_ex;
static __typeof__(&cuGetProcAddress_v2) real_get_address;

static void record(CUfunction kernel, CUstream stream)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    uint64_t number = __atomic_add_fetch(&launches, 1, __ATOMIC_RELAXED);
    ring[number % RING] = (__typeof__(*ring)){time, number, kernel, stream};
}

static CUresult launch(CUfunction kernel, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                       unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared,
                       CUstream stream, void **params, void **extra)
{
    record(kernel, stream);
    return real_launch(kernel, grid_x, grid_y, grid_z, block_x, block_y, block_z, shared, stream,
                       params, extra);
}

static CUresult launch_ex(const CUlaunchConfig *config, CUfunction kernel, void **params,
                          void **extra)
{
    record(kernel, config->hStream);
    return real_launch_ex(config, kernel, params, extra);
}

static CUresult get_address(const char *name, void **function, int version, cuuint64_t flags,
                            CUdriverProcAddressQueryResult *status)
{
    CUresult result = real_get_address(name, function, version, flags, status);
    if (result != CUDA_SUCCESS || (flags & CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM))
        return result;
    if (strcmp(name, "cuGetProcAddress") == 0 && version >= FIRST_VERSION_OF_V2) {
        *function = get_address;
    } else if (strcmp(name, "cuLaunchKernel") == 0) {
        real_launch = *function;
        *function = launch;
    } else if (strcmp(name, "cuLaunchKernelEx") == 0) {
        real_launch_ex = *function;
        *function = launch_ex;
    }
    return result;
}

/* Other names go on by a tail call, so that RTLD_NEXT keeps its meaning. */
__attribute__((visibility("default"))) void *dlsym(void *handle, const char *name)
{
    void *(*real)(void *, const char *) = dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.34");
    if (strcmp(name, "cuGetProcAddress_v2") != 0)
        return real(handle, name);
    void *found = real(handle, name);
    if (found)
        real_get_address = found;
    return found ? get_address : NULL;
}

/* The benchmark looks for this, as a floor that was bypassed would measure nothing. */
__attribute__((destructor)) static void tell(void)
{
    if (launches)
        fputs("floor: saw launches\n", stderr);
}
