/* Programs that meet a broken set-up, or hand the driver PTX that does not compile. */
#include "tests/programs/core/support.h"

static char broken_ptx[] = ".version 7.0\n.target sm_50\n.address_size 64\n"
                           ".visible .entry k() { frobnicate %r1; ret; }\n";

static int use_device(void)
{
    CHECK(cuInit(0));
    CHECK(cuDeviceGet(&gpu.device, (int)strtol(option(0, "0"), NULL, 10)));
    CHECK(cuDevicePrimaryCtxRetain(&gpu.context, gpu.device));
    return 0;
}

static int fall_back(void)
{
    puts(cuInit(0) == CUDA_SUCCESS ? "on the GPU" : "on the CPU");
    return 0;
}

static int careless(void)
{
    NOTE(cuInit(0));
    NOTE(cuDeviceGet(&gpu.device, (int)strtol(option(0, "0"), NULL, 10)));
    NOTE(cuMemAlloc(&gpu.data, MIB));
    NOTE(cuCtxSynchronize());
    return 0;
}

static int count_by_asking(void)
{
    CHECK(cuInit(0));
    CUdevice device;
    for (int ordinal = 0; cuDeviceGet(&device, ordinal) == CUDA_SUCCESS; ordinal++)
        continue;
    gpu_open();
    return 1;
}

/* As bindings do that were made for a later release than the driver's. */
static int ask_for_new_function(void)
{
    void *function;
    cuGetProcAddress("cuCtxSynchronize", &function, CUDA_VERSION, 0, NULL);
    if (strcmp(option(0, "start"), "start") == 0)
        CHECK(cuInit(0));
    return 1;
}

static int jit(void)
{
    gpu_open();
    char log[256] = "";
    CUjit_option options[] = {CU_JIT_MAX_REGISTERS, CU_JIT_ERROR_LOG_BUFFER,
                              CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
    void *values[] = {(void *)48, log, (void *)sizeof log};
    const char *route = option(0, "buffer");
    CUmodule module;
    CUlinkState link;
    if (strcmp(route, "link") == 0) {
        CHECK(cuLinkCreate(3, options, values, &link));
        NOTE(cuLinkAddData(link, CU_JIT_INPUT_PTX, broken_ptx, sizeof broken_ptx, "k.ptx", 0, NULL,
                           NULL));
        CHECK(cuLinkDestroy(link));
    } else {
        NOTE(cuModuleLoadDataEx(&module, broken_ptx, strcmp(route, "plain") ? 3 : 0, options,
                                values));
    }
    printf("log: %s\n", log);
    if (strcmp(route, "probe") != 0)
        return 1;
    CHECK(cuModuleLoadData(&module, kernels_ptx()));
    return 0;
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"device", use_device},
        {"fallback", fall_back},
        {"careless", careless},
        {"count", count_by_asking},
        {"bindings", ask_for_new_function},
        {"jit", jit},
        {0},
    };
    return run_scenario(argc, argv, scenarios);
}
