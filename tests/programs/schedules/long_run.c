/* long_run LAUNCHES [fault]: two kernels in turn, with changing arguments, and perhaps a fault. */
#include "tests/programs/core/support.h"

enum { LAUNCHES_PER_SYNC = 400 };

int main(int argc, char **argv)
{
    expect(argc > 1, "a number of launches");
    long count = strtol(argv[1], NULL, 10);
    gpu_open();
    for (long i = 1; i <= count; i++) {
        CHECK(launch(i % 3 ? FILL : GATHER, gpu.stream, gpu.data, i % 1000));
        if (i % LAUNCHES_PER_SYNC == 0)
            CHECK(cuStreamSynchronize(gpu.stream));
    }
    if (argc > 2)
        plant_wild_store(gpu.stream);
    CHECK(cuStreamSynchronize(gpu.stream));
    return 0;
}
