// Calls that the math libraries refuse, and searches that they answer with refusals.
#include "kernels/common.cuh"

#include <chrono>
#include <cublasLt.h>
#include <cublas_v2.h>
#include <cudnn.h>
#include <cufft.h>
#include <curand.h>
#include <cusolverDn.h>
#include <cusparse.h>

static const float one = 1, zero = 0;

static float *worked_on()
{
    float *data = device_zeros<float>(1 << 20);
    healthy_work(data, nullptr, 20);
    return data;
}

static cublasHandle_t blas()
{
    cublasHandle_t handle;
    MUST(cublasCreate(&handle));
    return handle;
}

// Row-major matrices with their widths, in the order of the formula. The status is ignored.
static int gemm(char **)
{
    float *a = worked_on(), *b = a + (1 << 18), *c = b + (1 << 18);
    cublasHandle_t h = blas();
    auto n = CUBLAS_OP_N;
    cublasSgemm(h, n, n, 512, 128, 256, &one, a, 256, b, 128, &zero, c, 128); // line: gemm
    healthy_work(c, nullptr, 20);
    print_sum(c);
    return 0;
}

static int gemm_types(char **)
{
    float *a = worked_on();
    return cublasGemmEx(blas(), CUBLAS_OP_N, CUBLAS_OP_N, 64, 64, 64, &one, a, CUDA_R_16F, 64, a,
                        CUDA_R_32F, 64, &zero, a, CUDA_R_32F, 64, CUBLAS_COMPUTE_32F,
                        CUBLAS_GEMM_DEFAULT);
}

static cublasStatus_t lt_multiply(float *data, int inner)
{
    cublasLtHandle_t handle;
    cublasLtMatmulDesc_t product;
    cublasLtMatrixLayout_t a, b, c;
    MUST(cublasLtCreate(&handle));
    MUST(cublasLtMatmulDescCreate(&product, CUBLAS_COMPUTE_32F, CUDA_R_32F));
    MUST(cublasLtMatrixLayoutCreate(&a, CUDA_R_32F, 64, 32, 64));
    MUST(cublasLtMatrixLayoutCreate(&b, CUDA_R_32F, inner, 16, inner));
    MUST(cublasLtMatrixLayoutCreate(&c, CUDA_R_32F, 64, 16, 64));
    float *out = data + (1 << 18);
    return cublasLtMatmul(handle, product, &one, data, a, data, b, &zero, out, c, out, c, nullptr,
                          nullptr, 0, nullptr);
}

static int lt(char **)
{
    return lt_multiply(worked_on(), 48);
}

static int lt_own_log(char **)
{
    float *data = worked_on();
    lt_multiply(data, 32);
    cublasLtLoggerSetFile(nullptr);
    cublasLtLoggerSetCallback([](int, const char *, const char *text) { puts(text); });
    cublasLtLoggerSetLevel(1);
    return lt_multiply(data, 48);
}

// Tries every algorithm, or gives the output the wrong height.
static int convolve(char **arguments)
{
    bool searches = choice(arguments[0], {"shape", "search"});
    float *data = worked_on();
    cudnnHandle_t handle;
    cudnnTensorDescriptor_t in, out;
    cudnnFilterDescriptor_t filter;
    cudnnConvolutionDescriptor_t how;
    MUST(cudnnCreate(&handle));
    MUST(cudnnCreateTensorDescriptor(&in));
    MUST(cudnnCreateTensorDescriptor(&out));
    MUST(cudnnCreateFilterDescriptor(&filter));
    MUST(cudnnCreateConvolutionDescriptor(&how));
    MUST(cudnnSetTensor4dDescriptor(in, CUDNN_TENSOR_NCHW, CUDNN_DATA_FLOAT, 2, 4, 16, 16));
    MUST(cudnnSetTensor4dDescriptor(out, CUDNN_TENSOR_NCHW, CUDNN_DATA_FLOAT, 2, 8,
                                    searches ? 8 : 16, 8));
    MUST(cudnnSetFilter4dDescriptor(filter, CUDNN_DATA_FLOAT, CUDNN_TENSOR_NCHW, 8, 4, 3, 3));
    MUST(cudnnSetConvolution2dDescriptor(how, 1, 1, 2, 2, 1, 1, CUDNN_CROSS_CORRELATION,
                                         CUDNN_DATA_FLOAT));
    int status = 1;
    for (int i = searches ? CUDNN_CONVOLUTION_FWD_ALGO_COUNT - 1 : 0; status && i >= 0; i--) {
        status = cudnnConvolutionForward(handle, &one, in, data, filter, data, how,
                                         static_cast<cudnnConvolutionFwdAlgo_t>(i), nullptr, 0,
                                         &zero, out, data + (1 << 18));
        char reason[512];
        cudnnGetLastErrorString(reason, sizeof reason);
        printf("algorithm %d: %d %s\n", i, status, reason);
    }
    return status != 0;
}

static int fft(char **)
{
    worked_on();
    int sizes[] = {256, 8, 4, 4}; // one dimension more than cuFFT has
    cufftHandle plan = 0;
    return cufftPlanMany(&plan, 4, sizes, nullptr, 1, 0, nullptr, 1, 0, CUFFT_C2C, 4); // line: plan
}

static int normal(char **)
{
    curandGenerator_t generator;
    MUST(curandCreateGenerator(&generator, CURAND_RNG_PSEUDO_DEFAULT));
    return curandGenerateNormal(generator, worked_on(), 1001, 0, 1) != 0;
}

static int solve(char **)
{
    float *a = worked_on();
    cusolverDnHandle_t handle;
    MUST(cusolverDnCreate(&handle));
    return cusolverDnSgetrf(handle, 300, 200, a, 200, a + (1 << 18), nullptr, device_zeros<int>(1));
}

static int sparse(char **)
{
    float *data = worked_on();
    cusparseHandle_t handle;
    cusparseSpMatDescr_t matrix;
    cusparseDnVecDescr_t x, y;
    MUST(cusparseCreate(&handle));
    MUST(cusparseCreateCsr(&matrix, 100, 80, 0, data, data, data, CUSPARSE_INDEX_32I,
                           CUSPARSE_INDEX_32I, CUSPARSE_INDEX_BASE_ZERO, CUDA_R_32F));
    MUST(cusparseCreateDnVec(&x, 100, data, CUDA_R_32F));
    MUST(cusparseCreateDnVec(&y, 80, data + 1024, CUDA_R_32F));
    return cusparseSpMV(handle, CUSPARSE_OPERATION_NON_TRANSPOSE, &one, matrix, x, &zero, y,
                        CUDA_R_32F, CUSPARSE_SPMV_ALG_DEFAULT, data + 4096);
}

__global__ void wild_store(float *data, long index)
{
    data[index] = 1;
}

static int after_fault(char **)
{
    float *a = worked_on();
    cublasHandle_t h = blas();
    auto multiply = [&] {
        return cublasSgemm(h, CUBLAS_OP_N, CUBLAS_OP_N, 64, 64, 64, &one, a, 64, a, 64, &zero,
                           a + 8192, 64);
    };
    MUST(multiply());
    wild_store<<<1, 1>>>(a, WILD);
    for (int i = 0; i < 100000; i++)
        if (multiply())
            return 1;
    return 0;
}

template <typename Call> static void print_time(const char *name, int count, Call call)
{
    double best = 1e9;
    for (int round = 0; round < 30; round++) {
        auto start = std::chrono::steady_clock::now();
        for (int i = 0; i < count; i++)
            MUST(call());
        std::chrono::duration<double, std::nano> spent = std::chrono::steady_clock::now() - start;
        best = std::min(best, spent.count() / count);
        MUST(cudaDeviceSynchronize());
    }
    printf("%s: %.1f ns\n", name, best);
}

// For comparing with a run without cutrace. None of these calls reaches the driver.
static int cost(char **)
{
    cublasHandle_t handle = blas();
    cudnnTensorDescriptor_t tensor;
    cublasLtMatmulDesc_t product;
    cublasOperation_t transposed = CUBLAS_OP_T;
    MUST(cudnnCreateTensorDescriptor(&tensor));
    MUST(cublasLtMatmulDescCreate(&product, CUBLAS_COMPUTE_32F, CUDA_R_32F));
    print_time("cublasSetMathMode", 20000,
               [&] { return cublasSetMathMode(handle, CUBLAS_DEFAULT_MATH); });
    print_time("cublasLtMatmulDescSetAttribute", 20000, [&] {
        return cublasLtMatmulDescSetAttribute(product, CUBLASLT_MATMUL_DESC_TRANSA, &transposed,
                                              sizeof transposed);
    });
    print_time("cudnnSetTensor4dDescriptor", 20000, [&] {
        return cudnnSetTensor4dDescriptor(tensor, CUDNN_TENSOR_NCHW, CUDNN_DATA_FLOAT, 1, 2, 3, 4);
    });
    print_time("empty cublasGemmEx", 20000, [&] {
        return cublasGemmEx(handle, CUBLAS_OP_N, CUBLAS_OP_N, 0, 0, 0, &one, nullptr, CUDA_R_32F, 1,
                            nullptr, CUDA_R_32F, 1, &zero, nullptr, CUDA_R_32F, 1,
                            CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT);
    });
    return 0;
}

int main(int argc, char **argv)
{
    const Scenario scenarios[] = {
        {"gemm", "", 0, gemm},
        {"gemm-types", "", 0, gemm_types},
        {"lt", "", 0, lt},
        {"lt-own-log", "", 0, lt_own_log},
        {"convolve", "shape|search", 1, convolve},
        {"fft", "", 0, fft},
        {"normal", "", 0, normal},
        {"solve", "", 0, solve},
        {"sparse", "", 0, sparse},
        {"after-fault", "", 0, after_fault},
        {"cost", "", 0, cost},
    };
    return run_scenario(scenarios, argc, argv);
}
