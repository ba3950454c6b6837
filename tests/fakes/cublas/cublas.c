/* A fake cuBLAS on the fake driver. It checks its arguments as the real one does, and launches. */
#include "tests/fakes/cublas/cublas.h"

#include <stdio.h>
#include <stdlib.h>

enum {
    NOT_INITIALIZED = 1,
    ALLOC_FAILED = 3,
    INVALID = 7,
    EXECUTION_FAILED = 13,
    UNSUPPORTED = 15
};

struct blas {
    CUfunction kernel;
    int pointer_mode;
};

int cublasCreate_v2(struct blas **handle)
{
    static const char code[] =
        ".version 7.0\n.target sm_52\n.address_size 64\n"
        ".visible .entry gemm(.param .u64 a, .param .u64 b, .param .u64 c)\n{\nret;\n}\n";
    CUdeviceptr workspace;
    CUmodule module;
    CUfunction kernel;
    CUresult result = cuMemAlloc(&workspace, 32 << 20);
    if (result)
        return result == CUDA_ERROR_OUT_OF_MEMORY ? ALLOC_FAILED : NOT_INITIALIZED;
    if (cuModuleLoadData(&module, code) || cuModuleGetFunction(&kernel, module, "gemm") ||
        !(*handle = calloc(1, sizeof **handle)))
        return NOT_INITIALIZED;
    (*handle)->kernel = kernel;
    return 0;
}

static int multiply(const struct blas *handle, int transa, int transb, int m, int n, int k,
                    const int leading[3], void **matrices, int algorithm)
{
    if (!handle)
        return NOT_INITIALIZED;
    int wrong = m < 0                                     ? 3
                : leading[0] < (transa == BLAS_N ? m : k) ? 8
                : leading[1] < (transb == BLAS_N ? k : n) ? 10
                : leading[2] < m                          ? 13
                                                          : 0;
    if (wrong) {
        fprintf(stdout, " ** On entry to %s parameter number %d had an illegal value\n", "SGEMM ",
                wrong);
        return INVALID;
    }
    if (algorithm >= 0 && algorithm < BLAS_FIRST_ALGORITHM_THAT_WORKS)
        return UNSUPPORTED;
    return cuLaunchKernel(handle->kernel, 1, 1, 1, 32, 1, 1, 0, NULL, matrices, NULL)
               ? EXECUTION_FAILED
               : 0;
}

int cublasSgemm_v2(struct blas *handle, int transa, int transb, int m, int n, int k,
                   const float *alpha, CUdeviceptr a, int lda, CUdeviceptr b, int ldb,
                   const float *beta, CUdeviceptr c, int ldc)
{
    (void)alpha, (void)beta;
    return multiply(handle, transa, transb, m, n, k, (int[]){lda, ldb, ldc}, (void *[]){&a, &b, &c},
                    -1);
}

int cublasGemmEx(struct blas *handle, int transa, int transb, int m, int n, int k,
                 const float *alpha, CUdeviceptr a, int a_type, int lda, CUdeviceptr b, int b_type,
                 int ldb, const float *beta, CUdeviceptr c, int c_type, int ldc, int compute_type,
                 int algorithm)
{
    (void)alpha, (void)beta;
    if (a_type || b_type || c_type || compute_type != BLAS_COMPUTE_FLOAT)
        return UNSUPPORTED;
    return multiply(handle, transa, transb, m, n, k, (int[]){lda, ldb, ldc}, (void *[]){&a, &b, &c},
                    algorithm);
}

int cublasSetPointerMode_v2(struct blas *handle, int mode)
{
    if (!handle)
        return NOT_INITIALIZED;
    handle->pointer_mode = mode;
    return 0;
}

float cublasSdot(int n, const float *x, int x_step, const float *y, int y_step)
{
    float sum = 0;
    for (long i = 0; i < n; i++)
        sum += x[i * x_step] * y[i * y_step];
    return sum;
}

const char *cublasGetStatusName(int status)
{
    static const char *const names[] = {
        [NOT_INITIALIZED] = "CUBLAS_STATUS_NOT_INITIALIZED",
        [ALLOC_FAILED] = "CUBLAS_STATUS_ALLOC_FAILED",
        [INVALID] = "CUBLAS_STATUS_INVALID_VALUE",
        [EXECUTION_FAILED] = "CUBLAS_STATUS_EXECUTION_FAILED",
        [UNSUPPORTED] = "CUBLAS_STATUS_NOT_SUPPORTED",
    };
    return status > 0 && status <= UNSUPPORTED && names[status] ? names[status] : "<unknown>";
}
