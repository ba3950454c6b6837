/* Kernels that throw as CUDA.jl's do: they set a flag in mapped host memory and simply end. */
#include "tests/programs/core/support.h"

#define ROUNDS 30
#define THROWING_ROUND 17
#define LENGTH 256

#define HEADER ".version 7.0\n.target sm_75\n.address_size 64\n"
#define STATE ".param .align 8 .b8 state[16], "
#define FLAG_GLOBAL ".weak .global .align 8 .u64 exception_flag;\n"
/* A bounds-checked array[index] = 1. */
#define KERNEL(hidden, throw)                                                                      \
    ".visible .entry %s(" hidden ".param .align 8 .b8 array[32], .param .u64 index) {\n"           \
    ".reg .pred %%p; .reg .b32 %%r; .reg .b64 %%a, %%i, %%n;\n"                                    \
    "ld.param.u64 %%i, [index]; ld.param.u64 %%n, [array+16];\n"                                   \
    "setp.ge.u64 %%p, %%i, %%n; @%%p bra out_of_bounds;\n"                                         \
    "ld.param.u64 %%a, [array]; mad.lo.s64 %%a, %%i, 4, %%a; st.global.u32 [%%a], 1; ret;\n"       \
    "out_of_bounds:\n" throw "membar.sys; exit;\n}\n"
#define SET_FLAG "st.u64 [%%a], 1;\n"
/* The output lock goes 0, 1, 2; thread and block count from 1; the status comes last. */
#define FILL_INFO                                                                                  \
    "atom.cas.b32 %%r, [%%a+4], 0, 1;\n"                                                           \
    "st.u32 [%%a+8], 1; st.u32 [%%a+12], 1; st.u32 [%%a+16], 1;\n"                                 \
    "st.u32 [%%a+20], 1; st.u32 [%%a+24], 1; st.u32 [%%a+28], 1;\n"                                \
    "st.u32 [%%a+4], 2; st.u32 [%%a], 1;\n"

struct layout {
    const char *ptx; /* a format for the kernel's name */
    size_t flag_size;
    bool through_global;
};

struct kernel_state {
    CUdeviceptr flag;
    uint32_t random_seed;
};

struct device_array {
    CUdeviceptr pointer;
    long max_size, dimension, length;
};

static const struct layout *layout;
static volatile int32_t *flag;
static struct kernel_state state;

static void *mapped_flag(size_t size)
{
    void *memory;
    CHECK(cuMemHostAlloc(&memory, size, CU_MEMHOSTALLOC_DEVICEMAP));
    return memset(memory, 0, size);
}

/* Each kernel is a module of its own. */
static CUfunction compile(const char *name)
{
    char ptx[2048];
    snprintf(ptx, sizeof ptx, layout->ptx, name);
    CUmodule module;
    CUfunction function;
    CHECK(cuModuleLoadDataEx(&module, ptx, 0, NULL, NULL));
    CHECK(cuModuleGetFunction(&function, module, name));
    CUdeviceptr global = 0;
    if (layout->through_global)
        CHECK(cuModuleGetGlobal(&global, NULL, module, "exception_flag"));
    /* With the 8-byte flag, CUDA.jl allocates for every module and keeps to the first. */
    if (!flag || layout->flag_size == 8) {
        void *memory = mapped_flag(layout->flag_size);
        flag = flag ? flag : memory;
    }
    CHECK(cuMemHostGetDevicePointer(&state.flag, (void *)flag, 0));
    if (global)
        CHECK(cuMemcpyHtoDAsync(global, &state.flag, sizeof state.flag, gpu.stream));
    return function;
}

static void call(CUfunction function, long index)
{
    struct device_array array = {gpu.data, LENGTH * sizeof(int), LENGTH, LENGTH};
    state.random_seed += 40503;
    void *arguments[] = {&state, &array, &index};
    CHECK(launch_with(function, 1, 1, gpu.stream, arguments + layout->through_global));
}

static void *synchronize(void *unused)
{
    CHECK(cuCtxSetCurrent(gpu.context));
    CHECK(cuStreamSynchronize(gpu.stream));
    return unused;
}

static bool threw(void)
{
    if (!*flag)
        return false;
    memset((void *)flag, 0, layout->flag_size);
    return true;
}

static bool runs(const char *where)
{
    return strcmp(option(0, "atexit"), where) == 0;
}

static void finalize(void)
{
    if (runs("worker"))
        pthread_join(start_thread(synchronize, NULL), NULL);
    else
        synchronize(NULL);
    if (threw())
        puts("error in running finalizer: KernelException");
    CHECK(cuMemFree(gpu.data));
}

static int run(const struct layout *chosen)
{
    expect(runs("atexit") || runs("worker") || runs("running") || runs("never"),
           "atexit, worker, running or never");
    layout = chosen;
    gpu_open();
    CUfunction smooth = compile("_Z6smooth13CuDeviceArrayI5Int32Li1ELi1EE5Int64");
    CUfunction update = compile("_Z6update13CuDeviceArrayI5Int32Li1ELi1EE5Int64");
    long pause = strtol(option(1, "0"), NULL, 10);
    for (int i = 1; i <= ROUNDS; i++) {
        bool throws = i == THROWING_ROUND && !runs("never");
        call(smooth, i);
        sleep_ms(pause);
        call(update, throws ? LENGTH : i);
        if (throws)
            planted();
        sleep_ms(pause);
    }
    if (!runs("running"))
        return atexit(finalize);
    synchronize(NULL);
    if (!threw())
        return 0;
    puts("ERROR: KernelException");
    return 1;
}

static int module_global(void)
{
    static const struct layout v3 = {
        HEADER FLAG_GLOBAL KERNEL("", "ld.global.u64 %%a, [exception_flag];\n" SET_FLAG), 8, true};
    return run(&v3);
}

static int hidden_flag(void)
{
    static const struct layout v5 = {HEADER KERNEL(STATE, "ld.param.u64 %%a, [state];\n" SET_FLAG),
                                     8, false};
    return run(&v5);
}

static int hidden_info(void)
{
    static const struct layout v6 = {HEADER KERNEL(STATE, "ld.param.u64 %%a, [state];\n" FILL_INFO),
                                     48, false};
    return run(&v6);
}

/* Healthy: a solver whose kernels report through a mapped flag, which the host clears. */
static int converged(void)
{
    gpu_open();
    flag = mapped_flag(strtoul(option(0, "8"), NULL, 10));
    CHECK(cuMemHostGetDevicePointer(&state.flag, (void *)flag, 0));
    int solved = 0;
    for (int i = 1; i <= ROUNDS; i++) {
        healthy_work(gpu.stream, 2);
        launch(FILL, gpu.stream, state.flag, i % 5 == 0);
        CHECK(cuStreamSynchronize(gpu.stream));
        solved += *flag;
        *flag = 0;
    }
    expect(solved == ROUNDS / 5, "every fifth round converges");
    return finish(2 * ROUNDS);
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"global", module_global}, {"flag", hidden_flag}, {"info", hidden_info},
        {"converged", converged},  {NULL, NULL},
    };
    return run_scenario(argc, argv, scenarios);
}
