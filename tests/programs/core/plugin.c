/* A library that is linked to the driver, for `loader` to open with RTLD_DEEPBIND. */
#include "tests/programs/core/support.h"

__attribute__((visibility("default"))) CUresult plugin_launch(CUfunction function, void **arguments)
{
    return cuLaunchKernel(function, 8, 1, 1, 128, 1, 1, 0, NULL, arguments, NULL);
}

__attribute__((visibility("default"))) int plugin_main(void)
{
    gpu_open();
    healthy_work(gpu.stream, 40);
    plant_wild_store(gpu.stream);
    healthy_work(gpu.stream, 20);
    return NOTE(cuCtxSynchronize()) != CUDA_SUCCESS;
}
