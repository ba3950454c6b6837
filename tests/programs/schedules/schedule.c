/*
 * schedule FIRST COUNT: for each seed, a process that queues random work with one faulty kernel.
 * Each prints "PID SEED GRID LAUNCH": only the faulty kernel has that grid, and LAUNCH is its
 * number, or 0 where threads race for the numbers.
 */
#include "tests/programs/core/support.h"

#include <stdatomic.h>

enum {
    THREADS_MAX = 3,
    STREAMS_MAX = 24,
    EVENTS = 4,
    STEPS_MAX = 70,
    FAULTY_GRID = 7777,
    AT_ONCE = 4,
};

struct actor {
    uint64_t dice;
    int steps, faulty_step;
    CUstream own;
    volatile unsigned *gates; /* two words each */
    CUdeviceptr gates_address;
    int gate_count;
};

static struct plan {
    unsigned long seed;
    int threads, stream_count;
    unsigned holding, syncing, overlapping; /* chances in 100 */
    bool default_streams, graphs;
    CUstream streams[STREAMS_MAX];
    CUevent events[EVENTS];
    CUgraphExec graph;
} plan;

static atomic_ulong launches;

/* SplitMix64, so that a seed means the same everywhere. */
static unsigned roll(uint64_t *dice, unsigned sides)
{
    uint64_t z = *dice += 0x9e3779b97f4a7c15;
    z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9;
    z = (z ^ (z >> 27)) * 0x94d049bb133111eb;
    return (unsigned)((z ^ (z >> 31)) % sides);
}

static bool chance(struct actor *actor, unsigned in_100)
{
    return roll(&actor->dice, 100) < in_100;
}

static CUstream make_stream(uint64_t *dice)
{
    CUstream stream = NULL;
    cuStreamCreate(&stream, roll(dice, 2) ? CU_STREAM_NON_BLOCKING : CU_STREAM_DEFAULT);
    return stream;
}

static CUstream pick_stream(struct actor *actor)
{
    if (plan.default_streams && chance(actor, 40))
        return (CUstream[]){NULL, CU_STREAM_LEGACY, CU_STREAM_PER_THREAD}[roll(&actor->dice, 3)];
    if (plan.stream_count > 1 && chance(actor, 10))
        return actor->own;
    return plan.streams[roll(&actor->dice, plan.stream_count)];
}

static void run_kernel(struct actor *actor, CUstream stream, enum kernel kernel, unsigned grid,
                       CUdeviceptr data, long value)
{
    void *arguments[] = {&data, &value};
    CUlaunchAttribute overlap = {.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
                                 .value.programmaticStreamSerializationAllowed = 1};
    CUlaunchConfig config = {grid, 1, 1, 1, 1, 1, 0, stream, &overlap, 1};
    CUfunction function = gpu.kernels[kernel];
    CUresult result =
        chance(actor, plan.overlapping)
            ? cuLaunchKernelEx(&config, function, arguments, NULL)
            : cuLaunchKernel(function, grid, 1, 1, 1, 1, 1, 0, stream, arguments, NULL);
    launches += result == CUDA_SUCCESS;
}

/* Healthy launches use the same kernels, so that only the marks tell them apart. */
static void run_work(struct actor *actor, CUstream stream, bool faulty)
{
    enum kernel kernel = (enum kernel[]){GATHER, SCATTER, GUARD}[roll(&actor->dice, 3)];
    long index = faulty ? WILD_INDEX : roll(&actor->dice, 200);
    run_kernel(actor, stream, kernel, faulty ? FAULTY_GRID : 1, gpu.data, index);
    if (faulty)
        printf("%d %lu %d %lu\n", getpid(), plan.seed, FAULTY_GRID,
               plan.threads == 1 && !plan.graphs ? launches : 0);
}

/* Work piles up behind this until the host opens the gate. */
static void hold(struct actor *actor, CUstream stream)
{
    CUdeviceptr gate = actor->gates_address + 2 * sizeof(unsigned) * actor->gate_count++;
    if (chance(actor, 50))
        cuStreamWaitValue32(stream, gate, 1, CU_STREAM_WAIT_VALUE_GEQ);
    else
        run_kernel(actor, stream, WAIT_FOR, 1, gate, 60L * 1000 * 1000 * 1000);
}

static void open_gate(struct actor *actor, size_t gate)
{
    actor->gates[2 * gate] = 1;
}

static void open_gates(struct actor *actor)
{
    int first = (int)roll(&actor->dice, STEPS_MAX);
    for (int i = 0; i < actor->gate_count; i++)
        open_gate(actor, (first + i) % actor->gate_count);
}

static void wait_for_work(struct actor *actor, CUstream stream, CUevent event)
{
    open_gates(actor);
    unsigned word;
    switch (roll(&actor->dice, 5)) {
    case 0:
        cuCtxSynchronize();
        break;
    case 1:
        cuEventSynchronize(event);
        break;
    case 2:
        /* It holds a lock of the driver's, which a thread with a closed gate may need to launch. */
        if (plan.threads == 1 || !plan.holding)
            cuMemcpyDtoH(&word, gpu.data, sizeof word);
        break;
    default:
        cuStreamSynchronize(stream);
    }
}

static void do_nothing(void *unused)
{
    (void)unused;
}

static void do_chore(struct actor *actor, CUstream stream, CUevent event)
{
    switch (roll(&actor->dice, 9)) {
    case 0:
        cuStreamQuery(stream);
        break;
    case 1:
        cuEventQuery(event);
        break;
    case 2:
        cuMemsetD8Async(gpu.data + 4096, 1, 64, stream);
        break;
    case 3:
        cuMemcpyDtoDAsync(gpu.data + 8192, gpu.data + 4096, 64, stream);
        break;
    case 4:
        cuLaunchHostFunc(stream, do_nothing, NULL);
        break;
    case 5: /* it runs on, and the next stream may get its handle */
        cuStreamDestroy(actor->own);
        actor->own = make_stream(&actor->dice);
        break;
    case 6:
        if (plan.graphs)
            cuGraphLaunch(plan.graph, stream);
        break;
    case 7:
        usleep(roll(&actor->dice, 400));
        break;
    default:
        if (actor->gate_count)
            open_gate(actor, roll(&actor->dice, actor->gate_count));
    }
}

/* Errors are ignored: once the fault is known, every call returns it. */
static void *act(void *data)
{
    struct actor *actor = data;
    cuCtxSetCurrent(gpu.context);
    for (int step = 0; step < actor->steps; step++) {
        CUstream stream = pick_stream(actor);
        CUevent event = plan.events[roll(&actor->dice, EVENTS)];
        if (step == actor->faulty_step)
            run_work(actor, stream, true);
        else if (chance(actor, plan.holding))
            hold(actor, stream);
        else if (chance(actor, plan.syncing))
            wait_for_work(actor, stream, event);
        else if (chance(actor, 12))
            cuEventRecord(event, stream);
        else if (chance(actor, 14))
            cuStreamWaitEvent(stream, event, 0);
        else if (chance(actor, 30))
            do_chore(actor, stream, event);
        else
            run_work(actor, stream, false);
    }
    open_gates(actor);
    return NULL;
}

static void make_graph(void)
{
    CUgraph graph;
    CHECK(cuStreamBeginCapture(gpu.stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    healthy_work(gpu.stream, 3);
    CHECK(cuStreamEndCapture(gpu.stream, &graph));
    CHECK(cuGraphInstantiate(&plan.graph, graph, 0));
}

#define ONE_OF(dice, ...)                                                                          \
    ((unsigned[]){__VA_ARGS__}[roll(dice, sizeof((unsigned[]){__VA_ARGS__}) / sizeof(unsigned))])

static void make_plan(uint64_t *dice)
{
    setenv("FAKE_CUDA_NOTICE_MS", roll(dice, 2) ? "0" : "50", 1);
    gpu_open();
    plan.threads = (int)ONE_OF(dice, 1, 1, 1, 2, THREADS_MAX);
    plan.stream_count = (int)ONE_OF(dice, 1, 1, 2, 3, 5, 9, STREAMS_MAX);
    plan.holding = ONE_OF(dice, 0, 3, 12);
    plan.syncing = ONE_OF(dice, 0, 2, 15);
    plan.overlapping = ONE_OF(dice, 0, 0, 0, 30, 100);
    plan.default_streams = roll(dice, 2);
    plan.graphs = roll(dice, 5) == 0;
    for (int i = 0; i < plan.stream_count; i++)
        plan.streams[i] = make_stream(dice);
    for (int i = 0; i < EVENTS; i++)
        plan.events[i] = new_event();
    if (plan.graphs)
        make_graph();
}

static void actor_init(struct actor *actor, uint64_t *dice)
{
    size_t size = 2 * sizeof(unsigned) * STEPS_MAX;
    *actor = (struct actor){.dice = roll(dice, UINT32_MAX), .faulty_step = -1};
    actor->steps = 1 + (int)roll(dice, STEPS_MAX);
    actor->own = make_stream(dice);
    CHECK(cuMemHostAlloc((void **)&actor->gates, size, CU_MEMHOSTALLOC_DEVICEMAP));
    memset((void *)actor->gates, 0, size);
    CHECK(cuMemHostGetDevicePointer(&actor->gates_address, (void *)actor->gates, 0));
}

static void play(unsigned long seed)
{
    uint64_t dice = seed;
    plan.seed = seed;
    make_plan(&dice);
    static struct actor actors[THREADS_MAX];
    pthread_t threads[THREADS_MAX];
    int count = plan.threads;
    for (int i = 0; i < count; i++)
        actor_init(&actors[i], &dice);
    struct actor *guilty = &actors[roll(&dice, count)];
    guilty->faulty_step = (int)roll(&dice, guilty->steps);
    for (int i = 1; i < count; i++)
        threads[i] = start_thread(act, &actors[i]);
    act(&actors[0]);
    for (int i = 1; i < count; i++)
        pthread_join(threads[i], NULL);

    /* The others leave the fault to the check at exit. */
    if (roll(&dice, 4))
        cuCtxSynchronize();
}

int main(int argc, char **argv)
{
    expect(argc == 3, "a first seed and a count");
    unsigned long first = strtoul(argv[1], NULL, 10), count = strtoul(argv[2], NULL, 10);
    pid_t children[AT_ONCE];
    setvbuf(stdout, NULL, _IOLBF, 0);
    for (unsigned long i = 0; i < count + AT_ONCE; i++) {
        pid_t *child = &children[i % AT_ONCE];
        if (i >= AT_ONCE && wait_for_child(*child) != 0) {
            fprintf(stderr, "seed %lu hung or crashed\n", first + i - AT_ONCE);
            return 1;
        }
        if (i < count && (*child = fork()) == 0) {
            alarm(60);
            play(first + i);
            return 0;
        }
    }
    return 0;
}
