/* Healthy programs with many threads, streams, launches and forks, and with waits on the GPU. */
#include "tests/programs/core/support.h"

#include <signal.h>

#include <stdatomic.h>

#define MAX_THREADS 32
#define MAX_STREAMS 256
#define PATIENCE_MS 3000L

static long number(int index, const char *fallback)
{
    return strtol(option(index, fallback), NULL, 10);
}

static int launches(void)
{
    long count = number(0, "100000");
    gpu_open();
    healthy_work(gpu.stream, (int)count);
    return finish(count);
}

static int killed(void)
{
    gpu_open();
    healthy_work(gpu.stream, (int)number(0, "50"));
    return raise(SIGKILL);
}

static int streams(void)
{
    long count = number(0, "5000");
    gpu_open();
    for (long i = 0; i < count; i++) {
        CUstream stream = new_stream();
        healthy_work(stream, 2);
        CHECK(cuStreamDestroy(stream));
    }
    return finish(2 * count);
}

static void *mixed_work(void *unused)
{
    CHECK(cuCtxSetCurrent(gpu.context));
    CUstream own = new_stream();
    for (int i = 0; i < 10; i++) {
        CUdeviceptr buffer = new_buffer(4096);
        launch(FILL, own, buffer, i);
        healthy_work(own, 10);
        healthy_work(gpu.stream, 10);
        CHECK(cuStreamSynchronize(own));
        CHECK(cuMemFree(buffer));
    }
    CHECK(cuStreamDestroy(own));
    return unused;
}

static int threads(void)
{
    gpu_open();
    pthread_t workers[MAX_THREADS];
    for (int i = 0; i < MAX_THREADS; i++)
        workers[i] = start_thread(mixed_work, NULL);
    for (int i = 0; i < MAX_THREADS; i++)
        pthread_join(workers[i], NULL);
    return finish(MAX_THREADS * 200);
}

static atomic_bool forks_done;

static void *launch_until_done(void *stream)
{
    CHECK(cuCtxSetCurrent(gpu.context));
    while (!forks_done) {
        for (int i = 0; i < 20; i++)
            CHECK(launch(FILL, stream, gpu.data, i));
        CHECK(cuStreamSynchronize(stream));
    }
    return NULL;
}

static int forks(void)
{
    gpu_open();
    pthread_t workers[4];
    for (int i = 0; i < 4; i++)
        workers[i] = start_thread(launch_until_done, new_stream());
    for (int i = 0; i < 20; i++) {
        pid_t child = fork();
        if (child == 0) {
            alarm(10);
            exit(0);
        }
        expect(wait_for_child(child) == 0, "a child that exits");
        healthy_work(gpu.stream, 1);
    }
    forks_done = true;
    for (int i = 0; i < 4; i++)
        pthread_join(workers[i], NULL);
    return finish(20);
}

/* [0] releases the waiters; a waiter that gives up sets [1]. */
static volatile unsigned *gate;

static CUdeviceptr new_gate(void)
{
    CUdeviceptr address;
    CHECK(cuMemHostAlloc((void **)&gate, 2 * sizeof *gate, CU_MEMHOSTALLOC_DEVICEMAP));
    gate[0] = gate[1] = 0;
    CHECK(cuMemHostGetDevicePointer(&address, (void *)gate, 0));
    return address;
}

static int report_gate(unsigned expected)
{
    finish(expected);
    printf("released: %s\n", gate[1] ? "too late" : "in time");
    return gate[1] != 0;
}

/* Kernels wait on the first streams until a kernel on the last one releases them. */
static int release(void)
{
    long count = number(0, "64"), waiters = number(1, "1");
    expect(waiters >= 1 && waiters < count && count <= MAX_STREAMS,
           "fewer waiters than streams, and at most 256 streams");
    gpu_open();
    CUdeviceptr address = new_gate();
    CUstream all[MAX_STREAMS];
    for (long i = 0; i < count; i++)
        all[i] = new_stream();
    for (long i = 0; i < count; i++) {
        if (i < waiters)
            launch(WAIT_FOR, all[i], address, PATIENCE_MS * 1000000);
        else if (i < count - 1)
            healthy_work(all[i], 1);
        else
            launch(FILL, all[i], address, 1);
    }
    return report_gate(count - waiters - 1);
}

/* The waiting kernels come first, so nothing tells that their streams will have to share. */
static int release_late(void)
{
    long waiters = number(0, "8");
    gpu_open();
    CUdeviceptr address = new_gate();
    for (long i = 0; i < waiters; i++) {
        CUstream stream = new_stream();
        launch(WAIT_FOR, stream, address, PATIENCE_MS * 1000000);
        CHECK(cuStreamDestroy(stream));
    }
    launch(FILL, new_stream(), address, 1);
    return report_gate(0);
}

static void *open_gate_late(void *unused)
{
    for (long i = 0; i < PATIENCE_MS / 10 && !gate[0]; i++)
        sleep_ms(10);
    gate[1] = !gate[0];
    gate[0] = 1;
    return unused;
}

/* The host opens the gate only after it has queued everything. */
static int deep_queue(void)
{
    long count = number(0, "900");
    gpu_open();
    CUdeviceptr address = new_gate();
    pthread_t watchdog = start_thread(open_gate_late, NULL);
    if (strcmp(option(1, "value"), "kernel") == 0)
        launch(WAIT_FOR, gpu.stream, address, 2 * PATIENCE_MS * 1000000);
    else
        CHECK(cuStreamWaitValue32(gpu.stream, address, 1, CU_STREAM_WAIT_VALUE_GEQ));
    healthy_work(gpu.stream, (int)count);
    gate[0] = 1;
    pthread_join(watchdog, NULL);
    return report_gate(count);
}

/* The same with replays of a graph. */
static int graph_queue(void)
{
    long replays = number(0, "40"), nodes = number(1, "20");
    CUgraph graph;
    CUgraphExec exec;
    gpu_open();
    healthy_work(gpu.stream, 1);
    CHECK(cuStreamBeginCapture(gpu.stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    healthy_work(gpu.stream, (int)nodes);
    CHECK(cuStreamEndCapture(gpu.stream, &graph));
    CHECK(cuGraphInstantiate(&exec, graph, 0));
    CUdeviceptr address = new_gate();
    pthread_t watchdog = start_thread(open_gate_late, NULL);
    launch(WAIT_FOR, gpu.stream, address, 2 * PATIENCE_MS * 1000000);
    for (long i = 0; i < replays; i++)
        CHECK(cuGraphLaunch(exec, gpu.stream));
    gate[0] = 1;
    pthread_join(watchdog, NULL);
    return report_gate(1 + replays * nodes);
}

static void launch_in_backlog(enum kernel kernel, CUstream stream, long value)
{
    CUlaunchAttribute overlap = {.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
                                 .value.programmaticStreamSerializationAllowed = 1};
    unsigned attributes = strcmp(option(3, "plain"), "overlap") == 0;
    CUlaunchConfig config = {8, 1, 1, 128, 1, 1, 0, stream, &overlap, attributes};
    CHECK(cuLaunchKernelEx(&config, gpu.kernels[kernel], (void *[]){&gpu.data, &value}, NULL));
}

/* A fault among launches that are all queued before the first can run. */
static int backlog(void)
{
    enum { BACKLOG = 900, WARM = 20, LONG = 150 };
    long position = number(0, "700");
    const char *before = option(1, "warm");
    int earlier = strcmp(before, "cold") == 0 ? 0 : strcmp(before, "long") == 0 ? LONG : WARM;
    gpu_open();
    const char *kind = option(2, "created");
    CUstream stream = strcmp(kind, "legacy") == 0       ? CU_STREAM_LEGACY
                      : strcmp(kind, "per-thread") == 0 ? CU_STREAM_PER_THREAD
                                                        : gpu.stream;
    CUdeviceptr address = new_gate();
    healthy_work(stream, earlier);
    CHECK(cuStreamSynchronize(stream));
    launch(WAIT_FOR, stream, address, PATIENCE_MS * 1000000);
    for (long i = 1; i <= BACKLOG; i++)
        launch_in_backlog(SCATTER, stream, i == position ? WILD_INDEX : 0);
    printf("planted: launch %ld\n", earlier + 1 + position);
    gate[0] = 1;
    CHECK(cuStreamSynchronize(stream));
    return 0;
}

/* Each stream takes over the handle of the last, and gets its launches from the same line. */
static int reused_handle(void)
{
    enum { ROUNDS = 4, EACH = 60, POSITION = 50 };
    gpu_open();
    for (int round = 1; round <= ROUNDS; round++) {
        CUstream stream = new_stream();
        printf("handle: %p\n", (void *)stream);
        for (int i = 1; i <= EACH; i++)
            launch(SCATTER, stream, gpu.data, round == ROUNDS && i == POSITION ? WILD_INDEX : 0);
        if (cuStreamSynchronize(stream) == CUDA_SUCCESS)
            CHECK(cuStreamDestroy(stream));
    }
    printf("planted: launch %d\n", (ROUNDS - 1) * EACH + POSITION);
    return 1;
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"launches", launches},
        {"streams", streams},
        {"threads", threads},
        {"forks", forks},
        {"release", release},
        {"deep-queue", deep_queue},
        {"graph-queue", graph_queue},
        {"killed", killed},
        {"release-late", release_late},
        {"backlog", backlog},
        {"reused-handle", reused_handle},
        {NULL, NULL},
    };
    return run_scenario(argc, argv, scenarios);
}
