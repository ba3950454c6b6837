/*
 * One faulty launch among 200, the seventh of ten launches of its kernel where there is room.
 * The second option adds a busy, idle or waiting stream, or a copy behind the launches.
 */
#include "tests/programs/core/support.h"

#define LAUNCHES 200

static int run(enum kernel kernel, long bad)
{
    long position = strtol(option(0, "107"), NULL, 10);
    expect(position >= 1 && position <= LAUNCHES, "a position from 1 to 200");
    const char *with = option(1, "");
    gpu_open();
    CUstream other = *with ? new_stream() : NULL;
    CUevent event = *with ? new_event() : NULL;
    if (strcmp(with, "busy") == 0)
        busy_work(other, 3000);
    for (long i = 1; i <= LAUNCHES; i++) {
        long distance = i - position;
        if (distance == 0) {
            if (strcmp(with, "idle") == 0) {
                launch(kernel, other, gpu.data, 0);
                sleep_ms(200);
            }
            launch(kernel, gpu.stream, gpu.data, bad);
            planted();
        } else if (distance % 3 == 0 && distance >= -18 && distance <= 9) {
            launch(kernel, gpu.stream, gpu.data, 4 * (i % 32));
        } else if (i % 2) {
            launch(FILL, gpu.stream, gpu.data, i);
        } else {
            healthy_work(gpu.stream, 1);
        }
    }
    if (strcmp(with, "copy") == 0)
        CHECK(cuMemcpyDtoDAsync(gpu.data, gpu.counter, sizeof(int), gpu.stream));
    if (strcmp(with, "waiting") == 0) {
        CHECK(cuEventRecord(event, gpu.stream));
        CHECK(cuStreamWaitEvent(other, event, 0));
        healthy_work(other, 1);
    }
    CHECK(cuStreamSynchronize(gpu.stream));
    return 0;
}

#define KIND(name, kernel, bad)                                                                    \
    static int name(void)                                                                          \
    {                                                                                              \
        return run(kernel, bad);                                                                   \
    }

KIND(wild_load, GATHER, WILD_INDEX)
KIND(wild_store, SCATTER, WILD_INDEX)
KIND(wild_atomic, TALLY, WILD_INDEX)
KIND(failed_assert, CHECK_INDEX, 4096)
KIND(trap, GUARD, 4096)
KIND(misaligned, UNPACK, 5)
KIND(shared_overrun, STAGE, 1 << 20)

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"load", wild_load},        {"store", wild_store}, {"atomic", wild_atomic},
        {"assert", failed_assert},  {"trap", trap},        {"misaligned", misaligned},
        {"shared", shared_overrun}, {NULL, NULL},
    };
    return run_scenario(argc, argv, scenarios);
}
