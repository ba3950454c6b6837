/* Does without an allocation that is refused, works on, and then ends as it is told. */
#include "tests/programs/core/support.h"

static void work_without_memory(void)
{
    CUdeviceptr wanted;
    gpu_open();
    expect(cuMemAlloc(&wanted, (size_t)1 << 50) == CUDA_ERROR_OUT_OF_MEMORY, "a refusal");
    healthy_work(gpu.stream, 10);
    CHECK(cuStreamSynchronize(gpu.stream));
}

static int waits(void)
{
    work_without_memory();
    FILE *file = fopen("ready", "w");
    expect(file && fclose(file) == 0, "the file is made");
    sleep_ms(100L * 1000);
    return 0;
}

static int fails(void)
{
    work_without_memory();
    return 1;
}

static int stops(void)
{
    CUdeviceptr wanted;
    gpu_open();
    healthy_work(gpu.stream, 10);
    return cuMemAlloc(&wanted, (size_t)1 << 50) != CUDA_SUCCESS;
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"waits", waits}, {"fails", fails}, {"stops", stops}, {0}};
    return run_scenario(argc, argv, scenarios);
}
