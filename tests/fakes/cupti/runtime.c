/* A few functions of the CUDA runtime. Like the real one it refuses some calls by itself. */
#include <dlfcn.h>
#include <signal.h>
#include <stdlib.h>

#include "tests/fakes/cupti/fake.h"

enum { BAD_CONFIGURATION = 9, BAD_SYMBOL = 13, BAD_DIRECTION = 21, BAD_DEVICE = 101 };

struct profiler_slot fake_profiler_slot;

/* The real one's private functions have such names, and lie on both sides of the public ones. */
#define PRIVATE(name) __asm__("libcudart_static_" #name)
static int tell(enum call_id, int, const void *, const char *, int) PRIVATE(tell);
static void enter(enum call_id, const void *) PRIVATE(enter);
static int leave(enum call_id, const void *, int) PRIVATE(leave);
static void start(void) PRIVATE(start);

/* The real one imports it. */
__attribute__((used)) static __typeof__(dlvsym) *const lookup = dlvsym;

static int tell(enum call_id id, int site, const void *params, const char *symbol, int result)
{
    if (fake_profiler_slot.called)
        fake_profiler_slot.called(id, &(struct callback_data){site, "", params, &result, symbol});
    return result;
}

static void enter(enum call_id id, const void *params)
{
    start();
    tell(id, SITE_ENTER, params, NULL, 0);
}

static int leave(enum call_id id, const void *params, int result)
{
    return tell(id, !SITE_ENTER, params, NULL, result);
}

const char *cudaGetErrorName(int error)
{
    return error == BAD_DIRECTION ? "cudaErrorInvalidMemcpyDirection" : "unrecognized error code";
}

int cudaSetDevice(int device)
{
    int count = 0;
    enter(SET_DEVICE, NULL);
    cuDeviceGetCount(&count);
    return leave(SET_DEVICE, &device, device < 0 || device >= count ? BAD_DEVICE : 0);
}

int cudaGetDevice(int *device)
{
    enter(GET_DEVICE, NULL);
    *device = 0;
    return leave(GET_DEVICE, &device, 0);
}

int cudaLaunchKernel(CUfunction function, struct size grid, struct size block, void **args,
                     size_t shared, CUstream stream)
{
    struct {
        CUfunction function;
        struct size grid, block;
        void **args;
        size_t shared;
        CUstream stream;
    } params = {function, grid, block, args, shared, stream};
    const char *symbol = NULL;
    enter(LAUNCH, &params);
    /* The real one asks for the stream's context through a private call. */
    if (stream && getenv("FAKE_CUDA_STALE"))
        raise(SIGSEGV);
    if (!function)
        return leave(LAUNCH, &params, CUDA_ERROR_NO_BINARY_FOR_GPU);
    cuFuncGetName(&symbol, function);
    int result = !grid.x || block.x > 1024
                     ? BAD_CONFIGURATION
                     : (int)cuLaunchKernel(function, grid.x, grid.y, grid.z, block.x, block.y,
                                           block.z, (unsigned)shared, stream, args, NULL);
    return tell(LAUNCH, !SITE_ENTER, &params, symbol, result);
}

int cudaMemcpy(void *to, CUdeviceptr from, size_t size, int kind)
{
    enter(COPY, NULL);
    return leave(COPY, &to,
                 kind > ANY_DIRECTION ? BAD_DIRECTION : (int)cuMemcpyDtoH(to, from, size));
}

int cudaDeviceSynchronize(void)
{
    enter(SYNC, NULL);
    int result = (int)cuCtxSynchronize();
    return leave(SYNC, NULL, result);
}

int cudaGetSymbolAddress(void **address, const void *symbol)
{
    (void)symbol;
    enter(SYMBOL_ADDRESS, NULL);
    return leave(SYMBOL_ADDRESS, &address, BAD_SYMBOL);
}

static void start(void)
{
    static bool started;
    void *get_table;
    if (started)
        return;
    cuGetProcAddress("cuGetExportTable", &get_table, 3000, 0, NULL);
    started = cuInit(0) == CUDA_SUCCESS;
}
