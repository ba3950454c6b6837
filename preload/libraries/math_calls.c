/* Hooks the calls of cuBLAS, cuDNN and their kin that return a status. */
#include <errno.h>
#include <fnmatch.h>
#include <stdlib.h>

#include "format/math_api.h"
#include "preload/libraries/hook_errors.h"
#include "preload/libraries/math_reasons.h"

/* After a failure, this many successes of the function are looked at for a retry. */
#define SUCCESSES_WANTED 16
/* A newer release may have added parameters to a function that was only a preview. */
#define SPARE_WORDS 2

static void *function_of(const void *copy, const char *name)
{
    return hooked_copy_function(copy, name);
}

static __attribute__((cold, noinline)) void prepare(struct hooked_function *function)
{
    int saved = errno;
    math_reasons_listen(function->copy);
    __atomic_store_n(&function->was_called, true, __ATOMIC_RELAXED);
    errno = saved;
}

static __attribute__((cold, noinline)) void record(struct hooked_call *call, int result,
                                                   const uint64_t *words, unsigned word_count)
{
    struct hooked_function *function = call->function;
    struct math_result told = {.symbol = function->symbol,
                               .result = result,
                               .caller = call->caller,
                               .frame = (uint64_t *)call};
    uint8_t wanted = __atomic_load_n(&function->successes_wanted, __ATOMIC_RELAXED);
    wanted = result ? SUCCESSES_WANTED : wanted - (wanted > 0);
    __atomic_store_n(&function->successes_wanted, wanted, __ATOMIC_RELAXED);
    if (!result) {
        hook_math_returned(&told);
        return;
    }
    int saved = errno;
    told.words = words;
    told.word_count = word_count;
    told.path = function->copy->path;
    told.driver_failed = last_driver_error != 0;
    told.has_own_log = math_has_own_log(function->copy);
    told.reason = math_reason_take(function->copy);
    told.tensors = strcmp(told.symbol, "cudnnBackendFinalize") == 0 ? math_graph_tensors() : "";
    told.copy = function->copy;
    told.function = function_of;
    hook_math_returned(&told);
    math_reason_discard(function->copy);
    errno = saved;
}

static inline __attribute__((always_inline)) void begin(struct hooked_function *function)
{
    if (__builtin_expect(!__atomic_load_n(&function->was_called, __ATOMIC_RELAXED), 0))
        prepare(function);
    last_driver_error = 0;
    math_reason_size = 0;
}

static inline __attribute__((always_inline)) bool matters(const struct hooked_function *function,
                                                          int result)
{
    return __builtin_expect(
        result || __atomic_load_n(&function->successes_wanted, __ATOMIC_RELAXED), 0);
}

/* A handler copies as many words from the stack as it has parameters for, so there are several. */
#define HANDLER(name, WORDS)                                                                       \
    static int name(WORDS(uint64_t), double f0, double f1, double f2, double f3, double f4,        \
                    double f5, double f6, double f7)                                               \
    {                                                                                              \
        struct hooked_call call = HOOKED_CALL;                                                     \
        begin(call.function);                                                                      \
        int result = ORIGINAL(call, name)(WORDS(), f0, f1, f2, f3, f4, f5, f6, f7);                \
        if (matters(call.function, result)) {                                                      \
            const uint64_t words[] = {WORDS()};                                                    \
            record(&call, result, words, sizeof words / sizeof *words);                            \
        }                                                                                          \
        return result;                                                                             \
    }

/* clang-format off */
/* NOLINTBEGIN(bugprone-macro-parentheses): T is a type, or nothing */
#define WORDS_8(T) T a0, T a1, T a2, T a3, T a4, T a5, T a6, T a7
#define WORDS_16(T) WORDS_8(T), T a8, T a9, T a10, T a11, T a12, T a13, T a14, T a15
#define WORDS_26(T) WORDS_16(T), T a16, T a17, T a18, T a19, T a20, T a21, T a22, T a23, T a24, T a25
#define WORDS_36(T) WORDS_26(T), T a26, T a27, T a28, T a29, T a30, T a31, T a32, T a33, T a34, T a35
/* NOLINTEND(bugprone-macro-parentheses) */

HANDLER(call_8, WORDS_8)
HANDLER(call_16, WORDS_16)
HANDLER(call_26, WORDS_26)
HANDLER(call_36, WORDS_36)
/* clang-format on */

/* cuDNN's graph API shows sizes only here, since a descriptor cannot be read until it is final. */
static int set_attribute(uint64_t descriptor, int name, int type, int64_t count, const void *values)
{
    enum { OPERATIONS_OF_GRAPH = 801, DIMENSIONS_OF_TENSOR = 902 };
    struct hooked_call call = HOOKED_CALL;
    begin(call.function);
    int result = ORIGINAL(call, set_attribute)(descriptor, name, type, count, values);
    if (name == DIMENSIONS_OF_TENSOR && !result)
        math_graph_add_tensor(values, count);
    else if (name == OPERATIONS_OF_GRAPH)
        math_graph_close();
    if (matters(call.function, result)) {
        const uint64_t words[] = {descriptor, (uint64_t)name, (uint64_t)type, (uint64_t)count,
                                  (uint64_t)values};
        record(&call, result, words, sizeof words / sizeof *words);
    }
    return result;
}

/*
 * The main calls, for a build without their headers. The libraries also export functions that
 * return no status, some with no header at all, so these patterns must stay narrow.
 */
static bool is_main_call(const char *name)
{
    static const char *const patterns[] = {
        "cublasCreate_v2",
        "cublas[SDCZ]*_v2",
        "cublas[SDCZ]*_v2_64",
        "cublas[SDCZH]*Batched",
        "cublasHgemm",
        "cublasGemm*Ex",
        "cublasLtCreate",
        "cublasLtMatmul",
        "cublasLtMatmulAlgoGetHeuristic",
        "cudnnCreate",
        "cudnnBackendFinalize",
        "cudnnBackendExecute",
        "cudnnSet*Descriptor",
        "cudnn*Forward",
        "cudnn*Backward*",
        "cufftPlan*",
        "cufft*MakePlan*",
        "cufft*Exec*",
        "curandCreateGenerator",
        "curandGenerate*",
        "cusolverDnCreate",
        "cusolverDn?[gp][eo]tr[fs]",
        "cusolverDn?geqrf",
        "cusolverDn?gesvd",
        "cusolverDn?[sh][ye]ev[dj]",
        "cusparseCreate*",
        "cusparseSp[MGS][A-Z]*",
    };
    for (size_t i = 0; i < sizeof patterns / sizeof *patterns; i++)
        if (fnmatch(patterns[i], name, 0) == 0)
            return true;
    return false;
}

static int compare_names(const void *name, const void *function)
{
    return strcmp(name, ((const struct math_function *)function)->name);
}

static void *choose_handler(const char *name)
{
    /* A failure to release something loses nothing, and is usual at exit. */
    if (strstr(name, "Destroy"))
        return NULL;
    const struct math_function *function =
        bsearch(name, math_functions, math_function_count, sizeof *function, compare_names);
    if (!function)
        return is_main_call(name) ? call_36 : NULL;
    unsigned words = function->words + SPARE_WORDS;
    return words <= 8    ? (void *)call_8
           : words <= 16 ? (void *)call_16
           : words <= 26 ? (void *)call_26
           : words <= 36 ? (void *)call_36
                         : NULL;
}

/* clang-format off */
HOOK_LIBRARY("libcublas",
    HOOK("cublasLtLogger*", math_program_sets_log),
    HOOK_CHOSEN("cublas*", choose_handler));

/* This one passes each call on to one of cuDNN's parts. */
HOOK_LIBRARY("libcudnn.so",
    HOOK("cudnnSetCallback", math_program_sets_log),
    HOOK("cudnnGetCallback", math_program_gets_dnn_log),
    HOOK("cudnnGetLastErrorString", math_program_takes_last_error),
    HOOK("cudnnBackendSetAttribute", set_attribute),
    HOOK_CHOSEN("cudnn*", choose_handler));

HOOK_LIBRARY("libcudnn_graph.so",
    HOOK("cudnnGetCallback", math_program_gets_dnn_log),
    HOOK("cudnnGetLastErrorString", math_program_takes_last_error));

HOOK_LIBRARY("libcufft.so",
    HOOK_CHOSEN("cufft*", choose_handler));

HOOK_LIBRARY("libcurand.so",
    HOOK_CHOSEN("curand*", choose_handler));

HOOK_LIBRARY("libcusolver",
    HOOK_CHOSEN("cusolver*", choose_handler));

HOOK_LIBRARY("libcusparse.so",
    HOOK("cusparseLogger*", math_program_sets_log),
    HOOK_CHOSEN("cusparse*", choose_handler));
/* clang-format on */
