/* Things that programs do around CUDA calls, and that a tracer can get wrong. */
#include "tests/programs/core/support.h"

#include <alloca.h>
#include <dlfcn.h>
#include <signal.h>
#include <stdatomic.h>

static atomic_bool ready, go;

static void await(const atomic_bool *flag)
{
    while (!*flag)
        continue;
}

__attribute__((noinline)) static void launch_over(size_t size)
{
    volatile char *scratch = alloca(size);
    *scratch = 1;
    healthy_work(gpu.stream, 1);
    *scratch = 2;
}

static int frame_sizes(void)
{
    static volatile size_t sizes[] = {200000, 200000, 200000, 16, 200000, 0};
    gpu_open();
    for (int i = 0; sizes[i]; i++)
        launch_over(sizes[i]);
    return finish(5);
}

static void *launch_while_cancelled(void *unused)
{
    CHECK(cuCtxSetCurrent(gpu.context));
    ready = true;
    await(&go);
    healthy_work(gpu.stream, 400);
    ready = false;
    pthread_testcancel();
    return unused;
}

static int cancel(void)
{
    gpu_open();
    pthread_t thread = start_thread(launch_while_cancelled, NULL);
    await(&ready);
    pthread_cancel(thread);
    go = true;
    pthread_join(thread, NULL);
    expect(!ready, "a launch is no cancellation point");
    return finish(400);
}

static void leave(int signal)
{
    (void)signal;
    exit(0); // NOLINT(bugprone-signal-handler): programs do
}

static int exit_in_handler(void)
{
    gpu_open();
    busy_work(gpu.stream, 5000);
    signal(SIGUSR1, leave);
    return raise(SIGUSR1) + 1;
}

static void block(void *unused)
{
    (void)unused;
    ready = true;
    for (int naps = 0; !go && naps < 10000; naps++)
        usleep(1000);
    printf("released: %s\n", go ? "in time" : "too late");
}

static int gate_through_event(void)
{
    gpu_open();
    CUstream gated = new_stream();
    CUevent passed = new_event();
    CHECK(cuLaunchHostFunc(gated, block, NULL));
    await(&ready);
    CHECK(cuEventRecord(passed, gated));
    CHECK(cuStreamWaitEvent(gpu.stream, passed, 0));
    healthy_work(gpu.stream, 700);
    go = true;
    return finish(700);
}

static int where_is_driver(void)
{
    Dl_info info;
    expect(dladdr(dlsym(RTLD_DEFAULT, "cuInit"), &info), "dladdr");
    printf("%s in %s\n", info.dli_sname, info.dli_fname);
    return 0;
}

static void *fault_late(void *unused)
{
    CHECK(cuCtxSetCurrent(gpu.context));
    plant_wild_store(gpu.stream);
    NOTE(cuCtxSynchronize());
    return unused;
}

static void drain_pool(void)
{
    pthread_join(start_thread(fault_late, NULL), NULL);
}

static int late_worker(void)
{
    CHECK(cuInit(0));
    atexit(drain_pool);
    gpu_open();
    return 0;
}

static int exec_after_fault(void)
{
    gpu_open();
    plant_wild_store(gpu.stream);
    fflush(stdout);
    return execlp("true", "true", NULL);
}

static void *launch_and_end(void *barrier)
{
    CHECK(cuCtxSetCurrent(gpu.context));
    healthy_work(CU_STREAM_PER_THREAD, 1);
    pthread_barrier_wait(barrier);
    healthy_work(CU_STREAM_PER_THREAD, 1);
    return NULL;
}

static int ended_threads(void)
{
    enum { AT_ONCE = 12, ROUNDS = 100 };
    gpu_open();
    pthread_barrier_t barrier;
    pthread_barrier_init(&barrier, NULL, AT_ONCE);
    for (int round = 0; round < ROUNDS; round++) {
        pthread_t threads[AT_ONCE];
        for (int i = 0; i < AT_ONCE; i++)
            threads[i] = start_thread(launch_and_end, &barrier);
        for (int i = 0; i < AT_ONCE; i++)
            pthread_join(threads[i], NULL);
    }
    busy_work(gpu.stream, 500);
    plant_wild_store(gpu.stream);
    return NOTE(cuStreamSynchronize(gpu.stream)) != CUDA_SUCCESS;
}

static int destroyed_context(void)
{
    gpu_open();
    struct gpu first = gpu;
    busy_work(gpu.stream, 20000);
    CHECK(cuCtxCreate(&gpu.context, NULL, 0, gpu.device));
    gpu_load();
    busy_work(gpu.stream, 1500);
    plant_wild_store(gpu.stream);
    NOTE(cuCtxDestroy(gpu.context));
    CHECK(cuCtxSetCurrent(first.context));
    return NOTE(cuStreamSynchronize(first.stream)) != CUDA_SUCCESS;
}

/* The driver hands back both handles of a node's kernel, and the program changes only one. */
static int node_function(void)
{
    gpu_open();
    CUlibrary library;
    CUgraph graph;
    CUgraphNode node;
    CUgraphExec replay;
    long index = 0;
    void *arguments[] = {&gpu.data, &index};
    CUDA_KERNEL_NODE_PARAMS params = {
        NULL, 1, 1, 1, 1, 1, 1, .kernelParams = arguments, .ctx = gpu.context};
    CHECK(cuLibraryLoadData(&library, kernels_ptx(), NULL, NULL, 0, NULL, NULL, 0));
    CHECK(cuLibraryGetKernel(&params.kern, library, "_Z6gatherPil"));
    CHECK(cuGraphCreate(&graph, 0));
    CHECK(cuGraphAddKernelNode(&node, graph, NULL, 0, &params));
    CHECK(cuGraphInstantiate(&replay, graph, 0));
    index = WILD_INDEX;
    params.func = gpu.kernels[SCATTER];
    CHECK(cuGraphExecKernelNodeSetParams(replay, node, &params));
    CHECK(cuGraphLaunch(replay, gpu.stream));
    return NOTE(cuStreamSynchronize(gpu.stream)) != CUDA_SUCCESS;
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"frame-sizes", frame_sizes},
        {"cancel", cancel},
        {"exit-in-handler", exit_in_handler},
        {"gate-through-event", gate_through_event},
        {"where-is-driver", where_is_driver},
        {"late-worker", late_worker},
        {"exec-after-fault", exec_after_fault},
        {"ended-threads", ended_threads},
        {"destroyed-context", destroyed_context},
        {"node-function", node_function},
        {NULL, NULL},
    };
    return run_scenario(argc, argv, scenarios);
}
