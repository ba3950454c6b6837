#include "tests/programs/core/support.h"

#include <stdatomic.h>

struct gpu gpu;
static atomic_ulong launches;
/* Under CUDA_LAUNCH_BLOCKING a faulty launch returns its own error, but still has a number. */
static _Thread_local unsigned long latest_launch;

void gpu_open(void)
{
    CHECK(cuInit(0));
    CHECK(cuDeviceGet(&gpu.device, 0));
    CHECK(cuDevicePrimaryCtxRetain(&gpu.context, gpu.device));
    CHECK(cuCtxSetCurrent(gpu.context));
    gpu_load();
}

void gpu_load(void)
{
    static const char *const names[KERNELS] = {
        "_Z5countPj",  "_Z4fillPii",    "_Z6gatherPil",  "_Z7scatterPil",
        "_Z5tallyPil", "_Z5checkPil",   "_Z5guardPil",   "_Z6unpackPcl",
        "_Z5stagePil", "_Z6lookupPiPl", "_Z5apply4View", "_Z8wait_forPjm",
    };
    CHECK(cuModuleLoadData(&gpu.module, kernels_ptx()));
    for (int i = 0; i < KERNELS; i++)
        CHECK(cuModuleGetFunction(&gpu.kernels[i], gpu.module, names[i]));
    gpu.data = new_buffer(MIB);
    gpu.counter = new_buffer(sizeof(unsigned));
    gpu.never = new_buffer(2 * sizeof(unsigned));
    gpu.stream = new_stream();
}

CUstream new_stream(void)
{
    CUstream stream;
    CHECK(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    return stream;
}

CUdeviceptr new_buffer(size_t size)
{
    CUdeviceptr buffer;
    CHECK(cuMemAlloc(&buffer, size));
    CHECK(cuMemsetD8(buffer, 0, size));
    CHECK(cuStreamSynchronize(NULL));
    return buffer;
}

CUevent new_event(void)
{
    CUevent event;
    CHECK(cuEventCreate(&event, CU_EVENT_DISABLE_TIMING));
    return event;
}

CUfunction new_empty_kernel(const char *name)
{
    char ptx[256];
    CUmodule module;
    CUfunction function;
    snprintf(ptx, sizeof ptx,
             ".version 7.0\n.target sm_75\n.address_size 64\n.visible .entry %s()\n{\nret;\n}\n",
             name);
    CHECK(cuModuleLoadData(&module, ptx));
    CHECK(cuModuleGetFunction(&function, module, name));
    return function;
}

CUresult launch_with(CUfunction function, unsigned grid, unsigned block, CUstream stream,
                     void **arguments)
{
    CUresult result =
        NOTE(cuLaunchKernel(function, grid, 1, 1, block, 1, 1, 0, stream, arguments, NULL));
    latest_launch = result == CUDA_SUCCESS ? ++launches : launches + 1;
    return result;
}

CUresult launch(enum kernel kernel, CUstream stream, CUdeviceptr data, long value)
{
    bool alone = kernel == WAIT_FOR;
    return launch_with(gpu.kernels[kernel], alone ? 1 : 8, alone ? 1 : 128, stream,
                       (void *[]){&data, &value});
}

void healthy_work(CUstream stream, int count)
{
    for (int i = 0; i < count; i++)
        launch(COUNT, stream, gpu.counter, 0);
}

void busy_work(CUstream stream, long milliseconds)
{
    launch(WAIT_FOR, stream, gpu.never, milliseconds * 1000000);
}

void planted(void)
{
    printf("planted: launch %lu\n", latest_launch);
}

void plant_wild_store(CUstream stream)
{
    launch(SCATTER, stream, gpu.data, WILD_INDEX);
    planted();
}

int finish(unsigned expected)
{
    unsigned counted;
    CHECK(cuCtxSynchronize());
    CHECK(cuMemcpyDtoH(&counted, gpu.counter, sizeof counted));
    printf("counted: %u\n", counted);
    expect(counted == expected, "every launch ran once");
    return 0;
}
