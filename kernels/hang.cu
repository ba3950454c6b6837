// Kernels that do not end in time. Every spin is bounded, so the GPU is never left stuck.
#include "kernels/common.cuh"

#include <thread>
#include <unistd.h>

constexpr unsigned long long BOUND = 20 * SECOND;

__global__ void spin(volatile int *flag, unsigned long long bound)
{
    if (threadIdx.x >= 32)
        return;
    for (unsigned long long start = now(); !*flag && now() - start < bound;) { // line: spin
    }
}

__global__ void split_roles(unsigned long long bound)
{
    __shared__ volatile int done;
    done = 0;
    __syncthreads();
    if (threadIdx.x < 128) {
        __syncthreads(); // line: barrier
        done = 1;
        return;
    }
    for (unsigned long long start = now(); !done && now() - start < bound;) { // line: others
    }
}

__global__ void newcomer(float *data)
{
    *data += 1;
}

static float *data;
static int *never;
static cudaStream_t stream;

static void prepare()
{
    load(add, scale, spin);
    data = device_zeros<float>(COUNT);
    never = device_zeros<int>(1);
    stream = new_stream();
}

static void queue_spin(unsigned long long bound)
{
    healthy_work(data, stream, 20);
    MUST(cudaStreamSynchronize(stream));
    plant_next_launch();
    spin<<<2, 64, 0, stream>>>(never, bound); // line: launch
    launched();
    healthy_work(data, stream, 5);
}

static int stuck(char **arguments)
{
    int wait = choice(arguments[0], {"sync", "poll", "copy", "free"});
    float first;
    prepare();
    queue_spin(BOUND);
    if (wait == 1)
        while (cudaStreamQuery(stream) == cudaErrorNotReady)
            usleep(1000);
    if (wait == 2)
        MUST(cudaMemcpyAsync(&first, data, sizeof first, cudaMemcpyDeviceToHost, stream));
    if (wait == 3)
        MUST(cudaFree(data));
    MUST(cudaDeviceSynchronize()); // line: wait
    return 0;
}

static int in_graph(char **)
{
    cudaGraph_t graph;
    cudaGraphExec_t exec;
    prepare();
    MUST(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    add<<<BLOCKS, THREADS, 0, stream>>>(data, 1);
    spin<<<2, 64, 0, stream>>>(never, BOUND);
    scale<<<BLOCKS, THREADS, 0, stream>>>(data, 1);
    MUST(cudaStreamEndCapture(stream, &graph));
    MUST(cudaGraphInstantiate(&exec, graph));
    MUST(cudaGraphLaunch(exec, stream));
    MUST(cudaStreamSynchronize(stream));
    return 0;
}

static int barrier(char **)
{
    prepare();
    plant_next_launch();
    split_roles<<<1, 384, 0, stream>>>(BOUND);
    launched();
    MUST(cudaDeviceSynchronize());
    return 0;
}

// The kernel that a copy would release keeps another from being loaded, and that holds the copy up.
static int lazy_load(char **)
{
    int *one;
    prepare();
    MUST(cudaMallocHost(&one, sizeof *one));
    *one = 1;
    cudaStream_t second = new_stream(), third = new_stream();
    plant_next_launch();
    spin<<<1, 32, 0, stream>>>(never, BOUND);
    launched();
    std::thread releaser([&] {
        usleep(300000);
        MUST(cudaMemcpyAsync(never, one, sizeof *one, cudaMemcpyHostToDevice, third));
    });
    newcomer<<<1, 1, 0, second>>>(data); // line: first launch
    releaser.join();
    MUST(cudaDeviceSynchronize());
    return 0;
}

static int slow(char **arguments)
{
    prepare();
    queue_spin(number(arguments[0], 1, 20) * SECOND);
    print_sum(data);
    return 0;
}

static int idle(char **arguments)
{
    prepare();
    healthy_work(data, stream, 5);
    sleep(number(arguments[0], 1, 20));
    print_sum(data);
    return 0;
}

static int steady(char **arguments)
{
    prepare();
    for (int i = 0; i < 50 * number(arguments[0], 1, 20); i++)
        spin<<<2, 64, 0, stream>>>(never, SECOND / 50);
    print_sum(data);
    return 0;
}

int main(int argc, char **argv)
{
    const Scenario scenarios[] = {
        {"stuck", "sync|poll|copy|free", 1, stuck},
        {"graph", "", 0, in_graph},
        {"barrier", "", 0, barrier},
        {"lazy-load", "", 0, lazy_load},
        {"slow", "SECONDS", 1, slow},
        {"idle", "SECONDS", 1, idle},
        {"steady", "SECONDS", 1, steady},
    };
    return run_scenario(scenarios, argc, argv);
}
