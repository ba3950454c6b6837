// NVIDIA's libraries, on inputs that give exact results.
#include "kernels/common.cuh"

#include <cublas_v2.h>
#include <cudnn.h>
#include <cufft.h>
#include <nccl.h>

constexpr int SIDE = 32;
static_assert(SIDE * SIDE == COUNT);

static float *ones()
{
    float *data = device_zeros<float>(COUNT);
    add<<<BLOCKS, THREADS>>>(data, 1);
    MUST(cudaDeviceSynchronize());
    return data;
}

static int blas(char **)
{
    float *input = ones(), *output = ones(), one = 1, dot = 0;
    cublasHandle_t handle;
    MUST(cublasCreate(&handle));
    for (int i = 0; i < 10; i++)
        MUST(cublasSgemm(handle, CUBLAS_OP_N, CUBLAS_OP_T, SIDE, SIDE, SIDE, &one, input, SIDE,
                         input, SIDE, &one, output, SIDE));
    MUST(cublasSdot(handle, COUNT, input, 1, output, 1, &dot));
    printf("dot: %.1f\n", dot);
    print_sum(output);
    MUST(cublasDestroy(handle));
    return 0;
}

static int fft(char **)
{
    float *data = ones();
    auto *signal = reinterpret_cast<cufftComplex *>(data);
    cufftHandle plan;
    MUST(cufftPlan1d(&plan, COUNT / 2, CUFFT_C2C, 1));
    MUST(cufftExecC2C(plan, signal, signal, CUFFT_FORWARD));
    MUST(cufftExecC2C(plan, signal, signal, CUFFT_INVERSE));
    print_sum(data);
    MUST(cufftDestroy(plan));
    return 0;
}

static int dnn(char **)
{
    float *input = ones(), *weights = ones(), *output = ones(), one = 1, zero = 0;
    cudnnHandle_t handle;
    cudnnTensorDescriptor_t image;
    cudnnFilterDescriptor_t filter;
    cudnnConvolutionDescriptor_t convolution;
    MUST(cudnnCreate(&handle));
    MUST(cudnnCreateTensorDescriptor(&image));
    MUST(cudnnSetTensor4dDescriptor(image, CUDNN_TENSOR_NCHW, CUDNN_DATA_FLOAT, 1, 4, 16, 16));
    MUST(cudnnCreateFilterDescriptor(&filter));
    MUST(cudnnSetFilter4dDescriptor(filter, CUDNN_DATA_FLOAT, CUDNN_TENSOR_NCHW, 4, 4, 3, 3));
    MUST(cudnnCreateConvolutionDescriptor(&convolution));
    MUST(cudnnSetConvolution2dDescriptor(convolution, 1, 1, 1, 1, 1, 1, CUDNN_CROSS_CORRELATION,
                                         CUDNN_DATA_FLOAT));
    constexpr size_t workspace_size = 16 << 20;
    char *workspace = device_zeros<char>(workspace_size);
    MUST(cudnnConvolutionForward(handle, &one, image, input, filter, weights, convolution,
                                 CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM, workspace,
                                 workspace_size, &zero, image, output));
    print_sum(output);
    MUST(cudnnDestroy(handle));
    return 0;
}

static int collective(char **)
{
    float *input = ones(), *output = device_zeros<float>(COUNT);
    cudaStream_t stream = new_stream();
    ncclComm_t communicator;
    int device = 0;
    MUST(ncclCommInitAll(&communicator, 1, &device));
    // With one rank a sum is only a copy; an average launches a kernel.
    for (ncclRedOp_t operation : {ncclSum, ncclAvg})
        MUST(ncclAllReduce(input, output, COUNT, ncclFloat, operation, communicator, stream));
    MUST(cudaStreamSynchronize(stream));
    MUST(ncclCommDestroy(communicator));
    // NCCL probes for features and may leave the runtime's last error set.
    cudaGetLastError();
    print_sum(output);
    return 0;
}

// Not healthy: takes all the GPU's memory, and cuBLAS then cannot start.
static int starved(char **)
{
    for (size_t size = size_t{1} << 32; size >= 4096; size /= 4)
        for (void *block; cudaMalloc(&block, size) == cudaSuccess;) { // line: exhaust
        }
    cublasHandle_t handle;
    CARELESS(cublasCreate, &handle); // line: create
    return saw_error;
}

int main(int argc, char **argv)
{
    const Scenario scenarios[] = {
        {"cublas", "", 0, blas},     {"cufft", "", 0, fft},       {"cudnn", "", 0, dnn},
        {"nccl", "", 0, collective}, {"starved", "", 0, starved},
    };
    return run_scenario(scenarios, argc, argv);
}
