/* Kernel faults in harder surroundings: other streams, threads, processes and clean-up code. */
#include "tests/programs/core/support.h"

/* Long enough for the driver to hear of a fault without being asked. */
#define SETTLE_MS 500
#define THREADS 8

static void open_and_fault(void)
{
    gpu_open();
    healthy_work(gpu.stream, 40);
    plant_wild_store(gpu.stream);
}

static int follow_on(void)
{
    open_and_fault();
    healthy_work(gpu.stream, 20);
    NOTE(cuStreamSynchronize(gpu.stream));
    int failed = 0;
    for (int i = 0; i < 300; i++) {
        int value;
        failed += launch(COUNT, gpu.stream, gpu.counter, 0) != CUDA_SUCCESS;
        failed += cuMemcpyDtoH(&value, gpu.data, sizeof value) != CUDA_SUCCESS;
        failed += cuStreamSynchronize(gpu.stream) != CUDA_SUCCESS;
    }
    printf("follow-on: %d\n", failed);
    return 1;
}

static int sync_and_fail(void)
{
    CHECK(cuCtxSynchronize());
    return 0;
}

static int busy_stream(void)
{
    gpu_open();
    CUstream other = new_stream();
    healthy_work(other, 10);
    busy_work(other, 3000);
    healthy_work(other, 10);
    healthy_work(gpu.stream, 40);
    plant_wild_store(gpu.stream);
    healthy_work(gpu.stream, 20);
    return sync_and_fail();
}

static int idle_streams(void)
{
    gpu_open();
    for (int i = 0; i < 4; i++)
        healthy_work(new_stream(), 10);
    sleep_ms(SETTLE_MS);
    healthy_work(gpu.stream, 20);
    plant_wild_store(gpu.stream);
    healthy_work(gpu.stream, 20);
    return sync_and_fail();
}

static int waiting_stream(void)
{
    gpu_open();
    CUstream consumer = new_stream();
    CUevent ready = new_event();
    busy_work(gpu.stream, 100);
    healthy_work(gpu.stream, 20);
    plant_wild_store(gpu.stream);
    NOTE(cuEventRecord(ready, gpu.stream));
    NOTE(cuStreamWaitEvent(consumer, ready, 0));
    healthy_work(consumer, 20);
    CHECK(cuStreamSynchronize(consumer));
    return 0;
}

static int destroyed_stream(void)
{
    gpu_open();
    CUstream brief = new_stream();
    busy_work(brief, 100);
    plant_wild_store(brief);
    healthy_work(brief, 5);
    NOTE(cuStreamDestroy(brief));
    healthy_work(new_stream(), 10);
    return sync_and_fail();
}

static int cleanup(void)
{
    open_and_fault();
    sleep_ms(SETTLE_MS);
    const char *first = option(0, "free");
    if (strcmp(first, "unload") == 0)
        NOTE(cuModuleUnload(gpu.module));
    else if (strcmp(first, "stream") == 0)
        NOTE(cuStreamDestroy(gpu.stream));
    else
        expect(strcmp(first, "free") == 0, "free, unload or stream");
    NOTE(cuMemFree(gpu.data));
    NOTE(cuDevicePrimaryCtxRelease(gpu.device));
    return 0;
}

static CUdeviceptr freed_last;

__attribute__((destructor)) static void free_static_buffer(void)
{
    if (freed_last)
        printf("destructor: %d\n", cuMemFree(freed_last));
}

static int unreported(void)
{
    open_and_fault();
    const char *how = option(0, "return");
    if (strcmp(how, "_exit") == 0)
        _exit(0);
    if (strcmp(how, "destructor") == 0)
        freed_last = gpu.data;
    else if (strcmp(how, "release") == 0)
        NOTE(cuDevicePrimaryCtxRelease(gpu.device));
    else
        expect(strcmp(how, "return") == 0, "return, destructor, release or _exit");
    return 0;
}

static int plain(void)
{
    open_and_fault();
    healthy_work(gpu.stream, 20);
    return sync_and_fail();
}

static int exec_child(void)
{
    gpu_open();
    healthy_work(gpu.stream, 7);
    finish(7);
    pid_t child = fork();
    if (child == 0) {
        execl("/proc/self/exe", "sticky", "plain", NULL);
        _exit(127);
    }
    int status = wait_for_child(child);
    printf("child: %d\n", child);
    return status;
}

/* The faulty launch is made alone, so that its number is certain. */
static pthread_rwlock_t turn = PTHREAD_RWLOCK_INITIALIZER;

static void *share_stream(void *faulty)
{
    CHECK(cuCtxSetCurrent(gpu.context));
    for (int i = 0; i < 40; i++) {
        if (faulty && i == 25) {
            pthread_rwlock_wrlock(&turn);
            plant_wild_store(gpu.stream);
        } else {
            pthread_rwlock_rdlock(&turn);
            healthy_work(gpu.stream, 1);
        }
        pthread_rwlock_unlock(&turn);
        usleep(50);
    }
    return NULL;
}

static int threads(void)
{
    gpu_open();
    pthread_t workers[THREADS];
    for (int i = 0; i < THREADS; i++)
        workers[i] = start_thread(share_stream, i == 5 ? &turn : NULL);
    for (int i = 0; i < THREADS; i++)
        pthread_join(workers[i], NULL);
    return sync_and_fail();
}

static int two_faults(void)
{
    open_and_fault();
    NOTE(cuCtxSynchronize());
    NOTE(cuDevicePrimaryCtxReset(gpu.device));
    gpu_open();
    healthy_work(gpu.stream, 15);
    launch(GUARD, gpu.stream, gpu.data, 4096);
    planted();
    healthy_work(gpu.stream, 15);
    return sync_and_fail();
}

static int graph(void)
{
    gpu_open();
    CUgraph captured;
    CUgraphExec exec;
    CHECK(cuStreamBeginCapture(gpu.stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    healthy_work(gpu.stream, 3);
    launch(SCATTER, gpu.stream, gpu.data, WILD_INDEX);
    healthy_work(gpu.stream, 3);
    CHECK(cuStreamEndCapture(gpu.stream, &captured));
    CHECK(cuGraphInstantiate(&exec, captured, 0));
    healthy_work(gpu.stream, 20);
    NOTE(cuGraphLaunch(exec, gpu.stream));
    puts("planted: graph launch 1");
    healthy_work(gpu.stream, 20);
    return sync_and_fail();
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"plain", plain},
        {"follow-on", follow_on},
        {"busy-stream", busy_stream},
        {"idle-streams", idle_streams},
        {"waiting-stream", waiting_stream},
        {"destroyed-stream", destroyed_stream},
        {"cleanup", cleanup},
        {"unreported", unreported},
        {"exec-child", exec_child},
        {"threads", threads},
        {"two-faults", two_faults},
        {"graph", graph},
        {NULL, NULL},
    };
    return run_scenario(argc, argv, scenarios);
}
