/*
 * Programs whose GPU work stands still, and some whose work only seems to. Each creates the file
 * `ready` once it has got there, and goes on when the file `go` appears. Every wait is bounded.
 */
#include <fcntl.h>
#include <signal.h>

#include "tests/programs/core/support.h"

#define BOUND_MS 60000

static volatile unsigned *flag;
static CUdeviceptr device_flag;
static volatile sig_atomic_t interrupted;

static void announce(void)
{
    fflush(stdout);
    close(open("ready", O_WRONLY | O_CREAT, 0600));
}

static bool told_to_go(void)
{
    return access("go", F_OK) == 0;
}

static void await_go(void)
{
    for (int waited = 0; waited < BOUND_MS && !told_to_go(); waited += 20)
        sleep_ms(20);
}

static void *release_on_go(void *unused)
{
    await_go();
    *flag = 1;
    return unused;
}

static void note_signal(int number)
{
    interrupted = number;
}

static void prepare(void)
{
    gpu_open();
    CHECK(cuMemHostAlloc((void **)&flag, 2 * sizeof *flag, CU_MEMHOSTALLOC_DEVICEMAP));
    CHECK(cuMemHostGetDevicePointer(&device_flag, (void *)flag, 0));
    *flag = 0;
    start_thread(release_on_go, NULL);
    if (getenv("HANG_HANDLES_SIGNALS")) {
        signal(SIGINT, note_signal);
        signal(SIGTERM, note_signal);
    }
}

static void plant_spin(CUstream stream)
{
    launch(WAIT_FOR, stream, device_flag, BOUND_MS * 1000000L);
    planted();
}

static void poll_stream(void)
{
    while (cuStreamQuery(gpu.stream) == CUDA_ERROR_NOT_READY) {
        if (interrupted)
            exit(1);
        sleep_ms(5);
    }
}

static void wait_by(const char *way)
{
    unsigned counted;
    CUevent event = new_event();
    CHECK(cuEventRecord(event, gpu.stream));
    announce();
    if (strcmp(way, "stream") == 0)
        CHECK(cuStreamSynchronize(gpu.stream));
    else if (strcmp(way, "event") == 0)
        CHECK(cuEventSynchronize(event));
    else if (strcmp(way, "context") == 0)
        CHECK(cuCtxSynchronize());
    else if (strcmp(way, "copy") == 0)
        CHECK(cuMemcpyDtoHAsync(&counted, gpu.counter, sizeof counted, gpu.stream));
    else if (strcmp(way, "poll") == 0)
        poll_stream();
    else
        await_go();
}

static int spin(void)
{
    prepare();
    for (long i = strtol(option(1, "0"), NULL, 10); i > 0; i--)
        new_stream();
    healthy_work(gpu.stream, 3);
    CHECK(cuStreamSynchronize(gpu.stream));
    plant_spin(gpu.stream);
    healthy_work(gpu.stream, 5);
    wait_by(option(0, "stream"));
    return finish(8);
}

static int chain(void)
{
    prepare();
    CUstream first = new_stream();
    CUevent event = new_event();
    plant_spin(first);
    CHECK(cuEventRecord(event, first));
    CHECK(cuStreamWaitEvent(gpu.stream, event, 0));
    healthy_work(gpu.stream, 2);
    wait_by("stream");
    return finish(2);
}

static int value(void)
{
    prepare();
    CHECK(cuStreamWaitValue32(gpu.stream, device_flag, 1, CU_STREAM_WAIT_VALUE_EQ));
    healthy_work(gpu.stream, 2);
    wait_by(option(0, "stream"));
    return finish(2);
}

static void block(void *unused)
{
    release_on_go(unused);
}

static int host_function(void)
{
    prepare();
    CHECK(cuLaunchHostFunc(gpu.stream, block, NULL));
    healthy_work(gpu.stream, 2);
    wait_by("stream");
    return finish(2);
}

static int graph(void)
{
    CUgraph captured;
    CUgraphExec exec;
    prepare();
    CHECK(cuStreamBeginCapture(gpu.stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    healthy_work(gpu.stream, 1);
    launch(WAIT_FOR, gpu.stream, device_flag, BOUND_MS * 1000000L);
    healthy_work(gpu.stream, 1);
    CHECK(cuStreamEndCapture(gpu.stream, &captured));
    CHECK(cuGraphInstantiate(&exec, captured, 0));
    CHECK(cuGraphLaunch(exec, gpu.stream));
    wait_by("stream");
    return finish(2);
}

static void *work_steadily(void *stream)
{
    CHECK(cuCtxSetCurrent(gpu.context));
    for (int round = 0; round < BOUND_MS / 20 && !told_to_go(); round++) {
        busy_work(stream, 20);
        CHECK(cuStreamSynchronize(stream));
    }
    return NULL;
}

/* With "nobody", the spinning kernel is one that is meant to run on. */
static int beside_work(void)
{
    prepare();
    plant_spin(gpu.stream);
    pthread_t worker = start_thread(work_steadily, new_stream());
    wait_by(option(0, "stream"));
    pthread_join(worker, NULL);
    return finish(0);
}

static int steady(void)
{
    prepare();
    announce();
    work_steadily(gpu.stream);
    return finish(0);
}

/* The work finishes at once, but nothing confirms it. */
static int idle(void)
{
    prepare();
    int streams = (int)strtol(option(0, "1"), NULL, 10);
    for (int i = 0; i < streams; i++)
        healthy_work(new_stream(), 3);
    announce();
    sleep_ms(strtol(option(1, "2000"), NULL, 10));
    return finish(3 * streams);
}

/* One long wait, for an event behind work that keeps finishing. */
static int backlog(void)
{
    prepare();
    CUstream first = new_stream();
    CUevent event = new_event();
    for (long i = strtol(option(0, "100"), NULL, 10); i > 0; i--)
        busy_work(first, 20);
    CHECK(cuEventRecord(event, first));
    CHECK(cuStreamWaitEvent(gpu.stream, event, 0));
    healthy_work(gpu.stream, 1);
    wait_by("stream");
    return finish(1);
}

/* The fault stops the marks, and the program does not look for a while. */
static int fault(void)
{
    prepare();
    plant_wild_store(gpu.stream);
    if (strcmp(option(0, "unseen"), "seen") == 0)
        NOTE(cuStreamSynchronize(gpu.stream));
    announce();
    sleep_ms(strtol(option(1, "2000"), NULL, 10));
    return NOTE(cuCtxSynchronize()) != CUDA_SUCCESS;
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"spin", spin},
        {"chain", chain},
        {"value", value},
        {"host-function", host_function},
        {"graph", graph},
        {"beside", beside_work},
        {"idle", idle},
        {"backlog", backlog},
        {"fault", fault},
        {"steady", steady},
        {0},
    };
    return run_scenario(argc, argv, scenarios);
}
