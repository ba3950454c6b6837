// A benchmark worker: warms up, prints "ready PID", and times a burst for each line read.
#include "kernels/common.cuh"

#include <chrono>
#include <thread>
#include <unistd.h>

constexpr int LAUNCHES = 20000;

template <typename Burst> static int serve(const char *warm_up, Burst burst)
{
    char line[64];
    for (int i = number(warm_up, 1, 100); i > 0; i--)
        burst();
    printf("ready %d\n", getpid());
    while (fgets(line, sizeof line, stdin)) {
        auto start = std::chrono::steady_clock::now();
        burst();
        std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
        printf("%.9f\n", elapsed.count());
    }
    return 0;
}

static void launch_tiny(float *data, cudaStream_t stream, int launches)
{
    for (int i = 0; i < launches; i++)
        add<<<1, 32, 0, stream>>>(data, 1);
    MUST(cudaGetLastError());
}

static int tiny(char **arguments)
{
    float *data = device_zeros<float>(COUNT);
    cudaStream_t stream = new_stream();
    return serve(arguments[0], [=] {
        launch_tiny(data, stream, LAUNCHES);
        MUST(cudaStreamSynchronize(stream));
    });
}

static int threaded(char **arguments)
{
    int count = number(arguments[0], 1, 64);
    float *data = device_zeros<float>(count * COUNT);
    std::vector<cudaStream_t> streams(count);
    for (cudaStream_t &stream : streams)
        stream = new_stream();
    return serve(arguments[1], [&] {
        std::vector<std::thread> threads;
        for (int i = 0; i < count; i++)
            threads.emplace_back([&, i] {
                launch_tiny(data + i * COUNT, streams[i], LAUNCHES / count);
                MUST(cudaStreamSynchronize(streams[i]));
            });
        for (std::thread &thread : threads)
            thread.join();
    });
}

static int replayed(char **arguments)
{
    int kernels = number(arguments[0], 1, LAUNCHES);
    float *data = device_zeros<float>(COUNT);
    cudaStream_t stream = new_stream();
    cudaGraph_t graph;
    cudaGraphExec_t replay;
    launch_tiny(data, stream, 1);
    MUST(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    launch_tiny(data, stream, kernels);
    MUST(cudaStreamEndCapture(stream, &graph));
    MUST(cudaGraphInstantiate(&replay, graph));
    return serve(arguments[1], [=] {
        for (int i = 0; i < 3 * LAUNCHES / kernels; i++)
            MUST(cudaGraphLaunch(replay, stream));
        MUST(cudaStreamSynchronize(stream));
    });
}

__global__ void idle(long long cycles)
{
    for (long long start = clock64(); clock64() - start < cycles;) {
    }
}

// A chain of nodes of about that length, with a sync after each replay or only after them all.
static int chained(char **arguments)
{
    int nodes = number(arguments[0], 1, LAUNCHES), microseconds = number(arguments[1], 0, 1000);
    bool syncs = choice(arguments[2], {"queued", "synced"});
    int kilohertz;
    MUST(cudaDeviceGetAttribute(&kilohertz, cudaDevAttrClockRate, 0));
    cudaStream_t stream = new_stream();
    cudaGraph_t graph;
    cudaGraphExec_t replay;
    MUST(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    for (int i = 0; i < nodes; i++)
        idle<<<BLOCKS, THREADS, 0, stream>>>(1LL * microseconds * kilohertz / 1000);
    MUST(cudaStreamEndCapture(stream, &graph));
    MUST(cudaGraphInstantiate(&replay, graph));
    return serve(arguments[3], [=] {
        for (int i = 0; i <= 3 * LAUNCHES / nodes / (1 + microseconds); i++) {
            MUST(cudaGraphLaunch(replay, stream));
            if (syncs)
                MUST(cudaStreamSynchronize(stream));
        }
        MUST(cudaStreamSynchronize(stream));
    });
}

int main(int argc, char **argv)
{
    const Scenario scenarios[] = {
        {"tiny", "WARM_UP", 1, tiny},
        {"threads", "COUNT WARM_UP", 2, threaded},
        {"graph", "KERNELS WARM_UP", 2, replayed},
        {"chain", "NODES MICROSECONDS queued|synced WARM_UP", 4, chained},
    };
    return run_scenario(scenarios, argc, argv);
}
