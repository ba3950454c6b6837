/*
 * Fails after a query is refused. Usage: queries descriptor|attribute|kernel|memory ENDING
 * ENDING is stops, aborts or goes-on. `memory` runs out of it twice, and then is as `kernel`.
 */
#include <sys/resource.h>

#include "tests/programs/core/support.h"

static CUresult ask(const char *query)
{
    CUtensorMap map;
    CUfunction kernel;
    int value;
    if (strcmp(query, "attribute") == 0)
        return cuDeviceGetAttribute(&value, (CUdevice_attribute)9999, 0);
    if (strcmp(query, "memory") == 0) {
        cuMemAlloc(&(CUdeviceptr){0}, (size_t)1 << 50);
        cuMemAlloc(&(CUdeviceptr){0}, (size_t)1 << 51);
    }
    if (strcmp(query, "descriptor") != 0)
        return cuModuleGetFunction(&kernel, gpu.module, "misspelt");
    return cuTensorMapEncodeTiled(&map, CU_TENSOR_MAP_DATA_TYPE_FLOAT16, 2, (void *)gpu.data,
                                  (cuuint64_t[]){45, 8}, (cuuint64_t[]){90}, (cuuint32_t[]){8, 8},
                                  (cuuint32_t[]){1, 1}, CU_TENSOR_MAP_INTERLEAVE_NONE,
                                  CU_TENSOR_MAP_SWIZZLE_NONE, CU_TENSOR_MAP_L2_PROMOTION_NONE,
                                  CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
}

int main(int argc, char **argv)
{
    expect(argc == 3, "a query and an ending");
    gpu_open();
    healthy_work(gpu.stream, 3);
    expect(ask(argv[1]) != CUDA_SUCCESS, "a refusal");
    if (strcmp(argv[2], "goes-on") == 0)
        healthy_work(gpu.stream, 3);
    CHECK(cuStreamSynchronize(gpu.stream));
    CHECK(cuMemFree(gpu.data));
    if (strcmp(argv[2], "aborts") == 0 && setrlimit(RLIMIT_CORE, &(struct rlimit){0}) == 0)
        abort();
    return 1;
}
