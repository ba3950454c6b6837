/* Runs out of GPU memory in plain CUDA. */
#include "tests/programs/core/support.h"

static CUdeviceptr allocate(size_t size)
{
    CUdeviceptr buffer;
    CHECK(cuMemAlloc(&buffer, size)); // line: allocate
    return buffer;
}

static int leak(void)
{
    size_t available, total;
    gpu_open();
    CHECK(cuMemGetInfo(&available, &total));
    allocate(available / 8); // line: table
    for (int pass = 0; pass < 100; pass++) {
        CUdeviceptr scratch = allocate(available / 20); // line: scratch
        allocate(available / 100);                      // line: lost
        healthy_work(gpu.stream, 1);
        CHECK(cuMemFree(scratch));
    }
    return 0;
}

static int pooled(void)
{
    CUdeviceptr buffer;
    gpu_open();
    allocate((size_t)60 << 30);
    while (cuMemAllocAsync(&buffer, 200 * MIB, gpu.stream) == CUDA_SUCCESS)
        healthy_work(gpu.stream, 1);
    return 1;
}

static int layers(void)
{
    gpu_open();
    for (int layer = 0; layer < 100; layer++)
        allocate((size_t)1 << 30);
    return 0;
}

int main(int argc, char **argv)
{
    return run_scenario(
        argc, argv,
        (const struct scenario[]){{"leak", leak}, {"pooled", pooled}, {"layers", layers}, {0}});
}
