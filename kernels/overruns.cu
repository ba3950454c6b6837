// overruns SEED: plants one random overrun and prints the truth. The offset reaches the kernel
// through device memory, so no argument gives it away.
#include "kernels/common.cuh"

#include <cmath>
#include <cuda_fp16.h>
#include <random>

constexpr int POINTERS = 4;

struct Arguments {
    float *buffers[POINTERS];
    long *offsets;
};

__global__ void blend(float *out, const float *left, const float *right, float *totals,
                      const long *offsets, unsigned long long linger)
{
    for (unsigned long long start = now(); now() - start < linger;) {
    }
    if (thread_index() != 77)
        return;
    float sum = left[offsets[1]] + right[offsets[2]];
    out[offsets[0]] = sum;
    atomicAdd(&totals[offsets[3]], sum);
}

__global__ void move_row(__half *out, const __half *in, const int *rows, int stride)
{
    out[rows[0] * stride + static_cast<int>(threadIdx.x)] =
        in[rows[1] * stride + static_cast<int>(threadIdx.x)];
}

static std::mt19937_64 generator;

static double uniform(double least, double most)
{
    return std::uniform_real_distribution<double>(least, most)(generator);
}

static int below(int limit)
{
    return static_cast<int>(uniform(0, limit));
}

static size_t any_magnitude(double least, double most)
{
    return static_cast<size_t>(std::exp(uniform(std::log(least), std::log(most))));
}

static size_t any_size()
{
    return any_magnitude(256 << 10, 512 << 20) / 256 * 256;
}

// An access to mapped memory does not fault, so it is no trial.
static bool is_mapped(const void *base, long offset)
{
    constexpr uintptr_t unit = 2 << 20;
    uintptr_t address = reinterpret_cast<uintptr_t>(base) + offset;
    cudaPointerAttributes attributes;
    MUST(cudaPointerGetAttributes(&attributes, reinterpret_cast<void *>(address / unit * unit)));
    return attributes.type != cudaMemoryTypeUnregistered;
}

template <typename T> static T *allocate(size_t bytes)
{
    void *buffer;
    for (int others = below(3); others > 0; others--)
        MUST(cudaMalloc(&buffer, any_size()));
    MUST(cudaMalloc(&buffer, bytes));
    return static_cast<T *>(buffer);
}

static Arguments allocate_arguments(size_t sizes[POINTERS])
{
    Arguments arguments;
    for (int i = 0; i < POINTERS; i++)
        arguments.buffers[i] = allocate<float>(sizes[i] = any_size());
    arguments.offsets = device_zeros<long>(POINTERS);
    return arguments;
}

static void launch_blend(const Arguments &with, cudaStream_t stream, unsigned long long linger)
{
    blend<<<1, THREADS, 0, stream>>>(with.buffers[0], with.buffers[1], with.buffers[2],
                                     with.buffers[3], with.offsets, linger);
}

// Buries the launch among healthy ones, in a graph or not, perhaps beside a busy stream.
template <typename Launch> static int run(const Arguments &innocent, Launch launch)
{
    float *data = device_zeros<float>(COUNT);
    bool graph = below(2), beside = below(2);
    cudaStream_t stream = graph || beside || below(2) ? new_stream() : nullptr;
    printf("setting: %s, %s\n", graph ? "graph" : "stream", beside ? "beside" : "alone");
    if (graph)
        MUST(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    else if (beside)
        launch_blend(innocent, new_stream(), SECOND / 5);
    healthy_work(data, stream, below(60));
    launch(stream);
    healthy_work(data, stream, below(60));
    if (graph) {
        cudaGraph_t captured;
        cudaGraphExec_t exec;
        MUST(cudaStreamEndCapture(stream, &captured));
        MUST(cudaGraphInstantiate(&exec, captured));
        if (beside)
            launch_blend(innocent, new_stream(), SECOND / 5);
        MUST(cudaGraphLaunch(exec, stream));
    }
    return cudaDeviceSynchronize() != cudaSuccess;
}

static void print_truth(int argument, const char *access, const void *buffer, long offset)
{
    printf("truth: %d %s %p %ld\n", argument, access, buffer, offset);
}

static int overrun(const Arguments &innocent)
{
    size_t sizes[POINTERS];
    Arguments with = allocate_arguments(sizes);
    for (int attempt = 0; attempt < 1000; attempt++) {
        int argument = below(POINTERS);
        double size = static_cast<double>(sizes[argument]);
        long distance = below(2) ? any_magnitude(4, size) : static_cast<size_t>(uniform(4, size));
        long index = (below(2) ? -distance : static_cast<long>(size) + distance) / 4;
        if (is_mapped(with.buffers[argument], index * 4))
            continue;
        MUST(cudaMemcpy(with.offsets + argument, &index, sizeof index, cudaMemcpyHostToDevice));
        MUST(cudaDeviceSynchronize());
        const char *accesses[] = {"write", "read", "read", "atomic"};
        print_truth(argument, accesses[argument], with.buffers[argument], index * 4);
        return run(innocent, [&](cudaStream_t stream) { launch_blend(with, stream, 0); });
    }
    return 0;
}

static int wrap(const Arguments &innocent)
{
    constexpr int stride = 1 << 14;
    constexpr long first_wrapped = (1L << 31) / stride;
    int argument = below(2), rows[2] = {};
    long count = static_cast<long>(first_wrapped * uniform(1.01, 1.5));
    __half *buffers[2];
    for (int i = 0; i < 2; i++)
        buffers[i] = allocate<__half>(i == argument ? count * stride * sizeof(__half) : any_size());
    rows[argument] = static_cast<int>(uniform(first_wrapped, static_cast<double>(count)));
    long offset = (static_cast<long>(rows[argument]) * stride - (1L << 32)) * 2;
    int *on_device = device_zeros<int>(2);
    MUST(cudaMemcpy(on_device, rows, sizeof rows, cudaMemcpyHostToDevice));
    MUST(cudaDeviceSynchronize());
    print_truth(argument, argument ? "read" : "write", buffers[argument], offset);
    return run(innocent, [&](cudaStream_t stream) {
        move_row<<<1, THREADS, 0, stream>>>(buffers[0], buffers[1], on_device, stride);
    });
}

int main(int argc, char **argv)
{
    setvbuf(stdout, nullptr, _IOLBF, 0);
    generator.seed(number(argc == 2 ? argv[1] : "", 0, INT_MAX));
    load(add, scale, blend, move_row);
    size_t sizes[POINTERS];
    Arguments innocent = allocate_arguments(sizes);
    return below(8) ? overrun(innocent) : wrap(innocent);
}
