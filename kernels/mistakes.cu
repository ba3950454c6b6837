// Common mistakes in kernels, each of which the report must explain from the one run.
#include "kernels/common.cuh"

#include <cassert>
#include <cublas_v2.h>
#include <thread>

// Fills whole pages, so that the first access past its end faults.
constexpr long ELEMENTS = 10 << 20;

__global__ void smooth(float *out, const float *in, long count)
{
    for (long i = thread_index(); i < count; i += COUNT)
        out[i % COUNT] += in[i]; // line: count
}

__global__ void clear(float *out)
{
    out[thread_index()] = 0; // line: threads
}

__device__ __forceinline__ void put(float *table, long row, float value)
{
    table[row] = value; // line: put
}

__global__ void scatter(float *table, const long *rows, const float *values)
{
    put(table, rows[threadIdx.x], values[threadIdx.x]); // line: scatter
}

__global__ void difference(float *out, const float *in, const unsigned *places)
{
    out[threadIdx.x] = in[places[threadIdx.x] - 1]; // line: unsigned
}

__global__ void sum_rows(float *out, const float *matrix, int pitch)
{
    const float4 *row = reinterpret_cast<const float4 *>(matrix + blockIdx.x * pitch);
    float4 four = row[threadIdx.x]; // line: vector
    out[thread_index()] = four.x + four.y + four.z + four.w;
}

__global__ void reverse(float *data, int count)
{
    extern __shared__ float tile[];
    for (int i = threadIdx.x; i < count; i += blockDim.x)
        tile[i] = data[i]; // line: shared
    __syncthreads();
    data[threadIdx.x] = tile[threadIdx.x ^ 1];
}

__device__ __noinline__ float walk(const float *tree, int depth)
{
    volatile float path[48];
    path[depth % 48] = *tree;
    return depth ? walk(tree, depth - 1) + path[1] : 0;
}

__global__ void search(float *data, int depth)
{
    data[threadIdx.x] = walk(data, depth);
}

__global__ void classify(float *data, int classes)
{
    assert(thread_index() < classes); // line: assert
    data[thread_index()] = 1;
}

__global__ void follow(float *out, float *const *table)
{
    out[threadIdx.x] = table[0][threadIdx.x]; // line: table
}

// Takes an optional pointer, and is busy for a while.
__global__ void normalise(float *data, const float *bias, unsigned long long patience)
{
    for (unsigned long long start = now(); now() - start < patience;) {
    }
    data[thread_index()] += bias ? bias[0] : 1;
}

static float *data;
static cudaStream_t stream;

static void start()
{
    data = device_zeros<float>(1 << 16);
    stream = new_stream();
    load(add, scale, smooth, clear, scatter, difference, sum_rows, reverse, search, classify,
         follow, normalise);
    healthy_work(data, stream, 40);
}

static int finish()
{
    launched();
    healthy_work(data, stream, 40);
    CARELESS(cudaDeviceSynchronize);
    return saw_error;
}

// The driver leaves the rest of a 32 MiB range unmapped, so a gap follows the buffer.
static float *large()
{
    float *buffer;
    MUST(cudaMalloc(&buffer, ELEMENTS * sizeof(float))); // line: allocate
    return buffer;
}

template <typename T> static T *on_device(T first)
{
    T *values = device_zeros<T>(THREADS);
    MUST(cudaMemcpy(values, &first, sizeof first, cudaMemcpyHostToDevice));
    MUST(cudaDeviceSynchronize());
    return values;
}

static int count(char **)
{
    start();
    smooth<<<BLOCKS, THREADS, 0, stream>>>(data, large(), ELEMENTS * sizeof(float));
    return finish();
}

static int threads(char **)
{
    start();
    clear<<<ELEMENTS / THREADS + 64, THREADS, 0, stream>>>(large());
    return finish();
}

static int bad_row(char **arguments)
{
    start();
    long row = choice(arguments[0], {"past", "before"}) ? -(1L << 32) : ELEMENTS + 5000;
    scatter<<<1, THREADS, 0, stream>>>(large(), on_device(row), data);
    return finish();
}

static int below_zero(char **)
{
    start();
    difference<<<1, 1, 0, stream>>>(data, large(), on_device(0U));
    return finish();
}

static int misaligned(char **arguments)
{
    start();
    if (choice(arguments[0], {"pitch", "slice"}))
        sum_rows<<<BLOCKS, THREADS, 0, stream>>>(data, large() + 3, 1000);
    else
        sum_rows<<<BLOCKS, THREADS, 0, stream>>>(data, large(), 1001);
    return finish();
}

static int shared(char **)
{
    start();
    reverse<<<1, THREADS, 4096, stream>>>(data, 4096);
    return finish();
}

static int recursion(char **)
{
    start();
    search<<<1, 1, 0, stream>>>(data, 500);
    return finish();
}

static int assertion(char **)
{
    start();
    classify<<<BLOCKS, THREADS, 0, stream>>>(data, COUNT - 3);
    return finish();
}

static int stale_table(char **)
{
    start();
    float *old = large(), **table = on_device(old);
    MUST(cudaFree(old)); // line: free
    follow<<<1, THREADS, 0, stream>>>(data, table);
    return finish();
}

static int pointer_mode(char **)
{
    start();
    cublasHandle_t handle;
    float factor = 2;
    MUST(cublasCreate(&handle));
    MUST(cublasSetPointerMode(handle, CUBLAS_POINTER_MODE_DEVICE));
    CARELESS(cublasSaxpy, handle, COUNT, &factor, data, 1, data + COUNT, 1); // line: axpy
    return finish();
}

// Another thread's kernel is running with a null where it has always had a pointer.
static int odd_neighbour(char **)
{
    start();
    float *table = large();
    long *rows = on_device(ELEMENTS + 5000);
    std::thread([] {
        cudaStream_t other = new_stream();
        for (int i = 0; i < 5; i++)
            normalise<<<BLOCKS, THREADS, 0, other>>>(data, data, 0);
        MUST(cudaStreamSynchronize(other));
        normalise<<<BLOCKS, THREADS, 0, other>>>(data, nullptr, SECOND);
    }).join();
    scatter<<<1, THREADS, 0, stream>>>(table, rows, data);
    return finish();
}

int main(int argc, char **argv)
{
    const Scenario scenarios[] = {
        {"count", "", 0, count},
        {"threads", "", 0, threads},
        {"row", "past|before", 1, bad_row},
        {"below-zero", "", 0, below_zero},
        {"misaligned", "pitch|slice", 1, misaligned},
        {"shared", "", 0, shared},
        {"recursion", "", 0, recursion},
        {"assert", "", 0, assertion},
        {"stale-table", "", 0, stale_table},
        {"pointer-mode", "", 0, pointer_mode},
        {"odd-neighbour", "", 0, odd_neighbour},
    };
    return run_scenario(scenarios, argc, argv);
}
