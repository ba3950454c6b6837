/* Gets COUNT distinct errors, most of them refused launches, and faults. Usage: many_errors COUNT
 */
#include "tests/programs/core/support.h"

int main(int argc, char **argv)
{
    expect(argc == 2, "a count");
    gpu_open();
    for (long i = strtol(argv[1], NULL, 10); i > 0; i--) {
        char name[32];
        CUfunction absent;
        snprintf(name, sizeof name, "trial_%ld", i);
        CUresult result = i % 4 ? launch_with(new_empty_kernel(name), 1, 4096, gpu.stream, NULL)
                                : cuModuleGetFunction(&absent, gpu.module, name);
        expect(result != CUDA_SUCCESS, "a refusal");
    }
    plant_wild_store(gpu.stream);
    CHECK(cuStreamSynchronize(gpu.stream));
    return 0;
}
