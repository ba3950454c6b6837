/* Failures whose cause lies in an earlier call, another thread or the machine. */
#include "tests/programs/core/support.h"

/* Large enough that the driver unmaps it when it is freed. */
#define LARGE (64 * MIB)

static void begin(void)
{
    gpu_open();
    healthy_work(gpu.stream, 20);
}

static int end(void)
{
    healthy_work(gpu.stream, 20);
    CHECK(cuCtxSynchronize());
    return 0;
}

static int freed(void)
{
    begin();
    struct {
        long length;
        CUdeviceptr data;
    } view = {16, new_buffer(LARGE)};
    bool in_struct = strcmp(option(0, ""), "struct") == 0;
    for (int i = 0; i < 4; i++) {
        if (i == 3)
            CHECK(cuMemFree(view.data));
        if (in_struct)
            launch_with(gpu.kernels[APPLY], 8, 128, gpu.stream, (void *[]){&view});
        else
            launch(SCATTER, gpu.stream, view.data, 7);
    }
    planted();
    return end();
}

static size_t total_memory(void)
{
    size_t total;
    CHECK(cuDeviceTotalMem(&total, gpu.device));
    return total;
}

static int null_pointer(void)
{
    begin();
    CUdeviceptr table = 0;
    NOTE(cuMemAlloc(&table, 2 * total_memory()));
    healthy_work(gpu.stream, 5);
    launch(SCATTER, gpu.stream, table, 7);
    planted();
    return end();
}

/* Five kernels, of which the third reads data[*index]. */
static CUgraphExec capture_lookup(CUdeviceptr data, CUdeviceptr index)
{
    CUgraph graph;
    CUgraphExec exec;
    CHECK(cuStreamBeginCapture(gpu.stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    healthy_work(gpu.stream, 2);
    launch(LOOKUP, gpu.stream, data, (long)index);
    healthy_work(gpu.stream, 2);
    CHECK(cuStreamEndCapture(gpu.stream, &graph));
    CHECK(cuGraphInstantiate(&exec, graph, 0));
    for (int i = 0; i < 3; i++)
        CHECK(cuGraphLaunch(exec, gpu.stream));
    CHECK(cuStreamSynchronize(gpu.stream));
    return exec;
}

static int replay(CUgraphExec exec)
{
    NOTE(cuGraphLaunch(exec, gpu.stream));
    puts("planted: graph launch 4 node 3");
    return end();
}

static int graph_freed(void)
{
    begin();
    CUdeviceptr data = new_buffer(LARGE);
    CUgraphExec exec = capture_lookup(data, new_buffer(sizeof(long)));
    CHECK(cuMemFree(data));
    return replay(exec);
}

static int graph_data(void)
{
    begin();
    CUdeviceptr index = new_buffer(sizeof(long));
    CUgraphExec exec = capture_lookup(gpu.data, index);
    CHECK(cuMemcpyHtoDAsync(index, &(long){WILD_INDEX}, sizeof(long), gpu.stream));
    return replay(exec);
}

static int async_free(void)
{
    begin();
    CUstream owner = new_stream();
    CUdeviceptr buffer;
    CHECK(cuMemAllocAsync(&buffer, LARGE, owner));
    CHECK(cuStreamSynchronize(owner));
    busy_work(gpu.stream, 500);
    launch(SCATTER, gpu.stream, buffer, 7);
    planted();
    NOTE(cuMemFreeAsync(buffer, owner));
    /* The pool gives its memory back here. */
    NOTE(cuStreamSynchronize(owner));
    return end();
}

static int rejected(void)
{
    static const struct {
        const char *name;
        enum kernel kernel;
        unsigned grid_x, grid_y, block, shared;
    } shapes[] = {
        {"threads", SCATTER, 8, 1, 2048, 0},     {"bounds", FILL, 8, 1, 512, 0},
        {"shared", SCATTER, 8, 1, 128, 100000},  {"zero-grid", SCATTER, 0, 1, 128, 0},
        {"big-grid", SCATTER, 8, 70000, 128, 0},
    };
    size_t i = 0;
    while (strcmp(shapes[i].name, option(0, "threads")) != 0)
        expect(++i < sizeof shapes / sizeof *shapes,
               "threads, bounds, shared, zero-grid or big-grid");
    begin();
    NOTE(cuLaunchKernel(gpu.kernels[shapes[i].kernel], shapes[i].grid_x, shapes[i].grid_y, 1,
                        shapes[i].block, 1, 1, shapes[i].shared, gpu.stream,
                        (void *[]){&gpu.data, &(long){7}}, NULL));
    return end();
}

static void try_variant(enum kernel kernel, unsigned block, CUdeviceptr data)
{
    NOTE(cuLaunchKernel(gpu.kernels[kernel], 1, 1, 1, block, 1, 1, 0, gpu.stream,
                        (void *[]){&data, &(long){7}}, NULL));
}

/* After a rejection, a tuner runs another variant on the buffer; a careless program moves on. */
static int after_rejection(void)
{
    begin();
    CUdeviceptr result = new_buffer(MIB);
    try_variant(SCATTER, 2048, result);
    if (strcmp(option(0, "tuner"), "tuner") == 0)
        try_variant(FILL, 32, result);
    else
        try_variant(SCATTER, 32, gpu.data);
    return end();
}

static int out_of_memory(void)
{
    begin();
    size_t available, total;
    CUdeviceptr cache, workspace;
    CHECK(cuMemGetInfo(&available, &total));
    CHECK(cuMemAlloc(&cache, available / 4 * 3));
    if (NOTE(cuMemAlloc(&workspace, available / 2)) != CUDA_SUCCESS) {
        fputs("solver: library not initialised\n", stderr);
        return 1;
    }
    return end();
}

static void *allocate(void *result)
{
    CUdeviceptr buffer;
    *(CUresult *)result = NOTE(cuMemAlloc(&buffer, MIB));
    return NULL;
}

static int no_context(void)
{
    begin();
    CUresult result = CUDA_SUCCESS;
    pthread_join(start_thread(allocate, &result), NULL);
    return result != CUDA_SUCCESS;
}

static int forked(void)
{
    begin();
    CHECK(cuCtxSynchronize());
    pid_t child = fork();
    if (child == 0) {
        CUresult result;
        allocate(&result);
        _exit(result != CUDA_SUCCESS);
    }
    return wait_for_child(child);
}

static void *allocate_in_context(void *result)
{
    CHECK(cuCtxSetCurrent(gpu.context));
    return allocate(result);
}

static int capture(void)
{
    begin();
    CUgraph graph;
    CUresult ignored;
    CHECK(cuStreamBeginCapture(gpu.stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    healthy_work(gpu.stream, 3);
    pthread_join(start_thread(allocate_in_context, &ignored), NULL);
    healthy_work(gpu.stream, 3);
    CHECK(cuStreamEndCapture(gpu.stream, &graph));
    return 0;
}

/* Healthy, unless FAKE_CUDA_FAIL breaks the hardware under it. */
static int hardware(void)
{
    begin();
    CHECK(cuCtxSynchronize());
    return end();
}

static int bad_copy(void)
{
    begin();
    static char results[4 * MIB];
    NOTE(cuMemcpyDtoH(results, gpu.data, sizeof results));
    return end();
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"freed", freed},
        {"null", null_pointer},
        {"graph-freed", graph_freed},
        {"graph-data", graph_data},
        {"async-free", async_free},
        {"rejected", rejected},
        {"after-rejection", after_rejection},
        {"out-of-memory", out_of_memory},
        {"no-context", no_context},
        {"fork", forked},
        {"capture", capture},
        {"hardware", hardware},
        {"bad-copy", bad_copy},
        {NULL, NULL},
    };
    return run_scenario(argc, argv, scenarios);
}
