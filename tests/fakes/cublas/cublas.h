/* The few calls of the fake cuBLAS, declared without NVIDIA's headers. */
#ifndef CUTRACE_TESTS_FAKES_CUBLAS_CUBLAS_H
#define CUTRACE_TESTS_FAKES_CUBLAS_CUBLAS_H

#include <cuda.h>

enum { BLAS_N, BLAS_T };
enum { BLAS_DEFAULT_ALGORITHM = -1, BLAS_FIRST_ALGORITHM_THAT_WORKS = 3 };
enum { BLAS_FLOAT = 0, BLAS_COMPUTE_FLOAT = 68 };

struct blas;

#pragma GCC visibility push(default)

int cublasCreate_v2(struct blas **handle);
int cublasSgemm_v2(struct blas *handle, int transa, int transb, int m, int n, int k,
                   const float *alpha, CUdeviceptr a, int lda, CUdeviceptr b, int ldb,
                   const float *beta, CUdeviceptr c, int ldc);
int cublasGemmEx(struct blas *handle, int transa, int transb, int m, int n, int k,
                 const float *alpha, CUdeviceptr a, int a_type, int lda, CUdeviceptr b, int b_type,
                 int ldb, const float *beta, CUdeviceptr c, int c_type, int ldc, int compute_type,
                 int algorithm);
int cublasSetPointerMode_v2(struct blas *handle, int mode);
/* Of the old interface, whose functions return no status. */
float cublasSdot(int n, const float *x, int x_step, const float *y, int y_step);
const char *cublasGetStatusName(int status);

#pragma GCC visibility pop

#endif
