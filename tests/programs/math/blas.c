/* Uses and misuses the fake cuBLAS. */
#include "tests/fakes/cublas/cublas.h"
#include "tests/programs/core/support.h"

enum { SIDE = 128 };

static struct blas *blas;
static const float one = 1;

static void open_blas(void)
{
    gpu_open();
    expect(cublasCreate_v2(&blas) == 0, "a handle");
    healthy_work(gpu.stream, 3);
}

static int multiply(int m, int lda)
{
    CUdeviceptr x = gpu.data;
    return cublasSgemm_v2(blas, BLAS_N, BLAS_T, m, 32, 16, &one, x, lda, x, 32, &one, x, SIDE);
}

static int multiply_by(int algorithm, int m, int lda)
{
    return cublasGemmEx(blas, BLAS_N, BLAS_N, m, 32, 16, &one, gpu.data, BLAS_FLOAT, lda, gpu.data,
                        BLAS_FLOAT, 16, &one, gpu.data, BLAS_FLOAT, m, BLAS_COMPUTE_FLOAT,
                        algorithm);
}

static int healthy(void)
{
    const float values[] = {1.5F, 2};
    open_blas();
    printf("%d %d %g\n", multiply(SIDE, SIDE), multiply_by(BLAS_DEFAULT_ALGORITHM, SIDE, SIDE),
           cublasSdot(2, values, 1, values, 1));
    return 0;
}

static int checked(void)
{
    open_blas();
    for (int layer = 0; layer < 10; layer++)
        if (multiply(SIDE, layer < 7 ? SIDE : 16))
            return 1;
    return 0;
}

static int careless(void)
{
    open_blas();
    for (int step = 0; step < 5; step++) {
        multiply_by(BLAS_DEFAULT_ALGORITHM, SIDE, 16);
        multiply_by(BLAS_DEFAULT_ALGORITHM, SIDE, SIDE);
    }
    return 0;
}

/* With an option, the program then fails for a reason of its own. */
static int search(void)
{
    open_blas();
    for (int m = 1; m <= 3000; m++)
        for (int algorithm = 0; multiply_by(algorithm, m, m); algorithm++)
            continue;
    return option(0, NULL) != NULL;
}

/* The same place and sizes work for a while, and the program dies with no exit handler run. */
static int search_in_vain(void)
{
    open_blas();
    for (int round = 0;; round++) {
        int status = 1, last = BLAS_FIRST_ALGORITHM_THAT_WORKS - (round == 4);
        for (int algorithm = 0; status && algorithm <= last; algorithm++)
            status = multiply_by(algorithm, SIDE, SIDE);
        if (status)
            abort();
    }
}

static int fall_back(void)
{
    open_blas();
    return multiply_by(0, SIDE, SIDE) && multiply(SIDE, SIDE);
}

static int unsupported(void)
{
    open_blas();
    multiply_by(0, SIDE, SIDE);
    return 0;
}

/* Ignores a refusal, and then takes each step that the option has a letter for. */
static int go_on(void)
{
    open_blas();
    CUdeviceptr a = new_buffer(MIB), b = new_buffer(MIB), c = new_buffer(MIB), x = gpu.data;
    float host[4] = {0};
    cublasGemmEx(blas, BLAS_N, BLAS_N, 8, 8, 8, &one, a, BLAS_FLOAT, 8, b, BLAS_FLOAT, 8, &one, c,
                 BLAS_FLOAT, 8, BLAS_COMPUTE_FLOAT, 0);
    for (const char *step = option(0, ""); *step; step++) {
        if (*step == 'w')
            healthy_work(NULL, 5);
        else if (*step == 'k' || *step == 'a')
            CHECK(launch(FILL, NULL, *step == 'a' ? a : c, 1));
        else if (*step == 'd' || *step == 'i')
            CHECK(cuMemcpyDtoH(host, *step == 'i' ? a : c, sizeof host)); /* line: copied */
        else if (*step == 'u')
            CHECK(cuMemcpyHtoD(c, host, sizeof host));
        else if (*step == 's')
            cublasSgemm_v2(blas, BLAS_N, BLAS_N, 8, 8, 8, &one, a, 8, b, 8, &one, c, 8);
        else
            cublasSgemm_v2(blas, BLAS_N, BLAS_N, 8, 8, 8, &one, x, 8, x + 512, 8, &one, c, 8);
    }
    return cuCtxSynchronize() != CUDA_SUCCESS;
}

static int all_too_small(void)
{
    open_blas();
    CUdeviceptr x = gpu.data;
    int status = cublasSgemm_v2(blas, BLAS_N, BLAS_N, SIDE, 32, 16, &one, x, 8, x, 8, &one, x, 8);
    new_stream();
    return status;
}

static int after_fault(void)
{
    open_blas();
    plant_wild_store(gpu.stream);
    while (multiply(SIDE, SIDE) == 0)
        sleep_ms(1);
    return 1;
}

static int starved(void)
{
    gpu_open();
    size_t available, total;
    CHECK(cuMemGetInfo(&available, &total));
    CHECK(cuMemAlloc(&(CUdeviceptr){0}, available - 4 * MIB));
    cublasCreate_v2(&blas);
    return multiply(SIDE, SIDE) != 0;
}

static int no_handle(void)
{
    gpu_open();
    return multiply(SIDE, SIDE) != 0;
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"healthy", healthy},
        {"checked", checked},
        {"careless", careless},
        {"search", search},
        {"fall-back", fall_back},
        {"search-in-vain", search_in_vain},
        {"starved", starved},
        {"after-fault", after_fault},
        {"no-handle", no_handle},
        {"unsupported", unsupported},
        {"all-too-small", all_too_small},
        {"go-on", go_on},
        {NULL, NULL},
    };
    return run_scenario(argc, argv, scenarios);
}
