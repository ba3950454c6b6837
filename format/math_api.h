/*
 * What the headers of the math libraries declare: cuBLAS, cuBLASLt, cuDNN, cuFFT, cuRAND, cuSOLVER
 * and cuSPARSE. scripts/generate_math_api.py makes the tables from the headers that it finds. They
 * hold no pointers, so the loader has nothing to do for them.
 */
#ifndef CUTRACE_FORMAT_MATH_API_H
#define CUTRACE_FORMAT_MATH_API_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#pragma GCC visibility push(hidden)

/* The functions that return a status, sorted by name. */
extern const struct math_function {
    char name[79];
    uint8_t words; /* how many of its parameters are not floats */
} math_functions[];
extern const unsigned math_function_count;

/*
 * A line for each of those, "\ncufftPlan1d plan:pointer nx:int32 type:cufftType batch:int32 ", and
 * for each enum, "\ncufftType 42:CUFFT_R2C 44:CUFFT_C2R ". A type is an enum's or a handle's name,
 * or one of pointer, char, int32, int64, int32[], int64[], and length, which is that of the arrays.
 * A pointer that may lead to an operand is an input if it is const, and otherwise an output.
 */
extern const char math_declarations[];

#pragma GCC visibility pop

struct math_library {
    const char *prefix; /* of its functions, and after "lib" of its files */
    const char *name, *status_type;
};

/* Which library a name of a function, or of a file without its "lib", belongs to. Or NULL. */
static inline const struct math_library *math_library_of(const char *name)
{
    static const struct math_library libraries[] = {
        {"cublasLt", "cuBLASLt", "cublasStatus_t"},   {"cublas", "cuBLAS", "cublasStatus_t"},
        {"cudnn", "cuDNN", "cudnnStatus_t"},          {"cufft", "cuFFT", "cufftResult"},
        {"curand", "cuRAND", "curandStatus"},         {"cusolver", "cuSOLVER", "cusolverStatus_t"},
        {"cusparse", "cuSPARSE", "cusparseStatus_t"},
    };
    for (size_t i = 0; i < sizeof libraries / sizeof *libraries; i++)
        if (strncmp(name, libraries[i].prefix, strlen(libraries[i].prefix)) == 0)
            return &libraries[i];
    return NULL;
}

#endif
