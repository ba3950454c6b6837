// A signal handler throws out of a sync, and the program goes on to a fault.
extern "C" {
#include "tests/programs/core/support.h"
}

#include <csignal>

int main()
{
    gpu_open();
    busy_work(gpu.stream, 1000);
    try {
        std::signal(SIGALRM, [](int signal) { throw signal; });
        ualarm(50000, 0);
        cuStreamSynchronize(gpu.stream);
    } catch (int) {
        plant_wild_store(gpu.stream);
    }
    NOTE(cuCtxSynchronize());
}
