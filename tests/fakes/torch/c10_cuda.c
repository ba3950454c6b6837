/* Stands in for libc10_cuda.so. The package beside it makes its calls, and keeps the allocator. */
#include <time.h>

#include "tests/fakes/torch/c10.h"
#include "tests/programs/core/support.h"

#pragma GCC visibility push(default)
void start(void);
uint64_t take_block(uint64_t size);
void release_block(uint64_t address);
void report(uint64_t address, int64_t size, uint64_t reserved);
void report_failure(int64_t size, uint64_t reserved);
int64_t time_report(uint64_t address, int64_t size);
void run(uint64_t kernel, uint64_t data, int64_t value);
void work(void);
void begin_capture(void);
void end_capture(void);
void replay(void);
int synchronize(void);
#pragma GCC visibility pop

static CUgraphExec captured;

void start(void)
{
    gpu_open();
}

uint64_t take_block(uint64_t size)
{
    CUdeviceptr block;
    return cuMemAlloc(&block, size) == CUDA_SUCCESS ? block : 0;
}

void release_block(uint64_t address)
{
    cuMemFree(address);
}

void report(uint64_t address, int64_t size, uint64_t reserved)
{
    report_memory_usage(address, size, 0, reserved, FIRST_GPU);
}

void report_failure(int64_t size, uint64_t reserved)
{
    report_out_of_memory(size, 0, reserved, FIRST_GPU);
}

/* In nanoseconds, with one reading of the clock. */
int64_t time_report(uint64_t address, int64_t size)
{
    struct timespec before, after;
    clock_gettime(CLOCK_MONOTONIC, &before);
    report_memory_usage(address, size, 0, 0, FIRST_GPU);
    clock_gettime(CLOCK_MONOTONIC, &after);
    return (after.tv_sec - before.tv_sec) * 1000000000 + after.tv_nsec - before.tv_nsec;
}

void run(uint64_t kernel, uint64_t data, int64_t value)
{
    launch((enum kernel)kernel, gpu.stream, data, value);
}

void work(void)
{
    launch(COUNT, gpu.stream, gpu.counter, 0);
}

void begin_capture(void)
{
    CHECK(cuStreamBeginCapture(gpu.stream, CU_STREAM_CAPTURE_MODE_RELAXED));
}

void end_capture(void)
{
    CUgraph graph;
    CHECK(cuStreamEndCapture(gpu.stream, &graph));
    CHECK(cuGraphInstantiate(&captured, graph, 0));
}

void replay(void)
{
    cuGraphLaunch(captured, gpu.stream);
}

int synchronize(void)
{
    return (int)cuStreamSynchronize(gpu.stream);
}
