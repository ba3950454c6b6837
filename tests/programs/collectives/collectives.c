/*
 * Ranks that disagree, stay away or are merely slow: `collectives SCENARIO [RANKS] [VARIANT]`. The
 * last rank is the odd one. It runs on the fake NCCL and on the real one.
 */
#include <signal.h>
#include <sys/select.h>
#include <sys/socket.h>

#include "tests/programs/collectives/ranks.h"

enum { STEPS = 3, LARGE = 8 << 20, FOREVER_MS = 20000 };

static bool is_odd(void)
{
    return job.rank == job.size - 1;
}

static bool variant_is(const char *name)
{
    return strcmp(option(1, ""), name) == 0;
}

static void sum(comm_t comm, size_t count, CUstream stream)
{
    must(ncclAllReduce(job.from, job.to, count, NCCL_FLOAT32, NCCL_SUM, comm, stream));
}

static void await_gpu(void)
{
    CHECK(cuStreamSynchronize(gpu.stream));
    feed_watchdog();
}

static void train(int steps)
{
    for (int step = 0; step < steps; step++) {
        healthy_work(gpu.stream, 2);
        sum(job.world, ELEMENTS, gpu.stream);
        await_gpu();
    }
}

static void start(void)
{
    start_ranks((int)strtol(option(0, "2"), NULL, 10));
}

/* The next collective is number STEPS + 1. */
static void warm_up(void)
{
    start();
    join_world();
    train(STEPS);
}

static int carry_on(void)
{
    train(STEPS);
    return leave_world();
}

static void pass_on(size_t sent, size_t received)
{
    int next = (job.rank + 1) % job.size, previous = (job.rank + job.size - 1) % job.size;
    must(ncclGroupStart());
    must(ncclSend(job.from, sent, NCCL_FLOAT32, next, job.world, gpu.stream));
    must(ncclRecv(job.to, received, NCCL_FLOAT32, previous, job.world, gpu.stream));
    must(ncclGroupEnd());
}

static CUgraphExec capture(size_t count)
{
    CUgraph graph;
    CUgraphExec exec;
    CHECK(cuStreamBeginCapture(gpu.stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
    sum(job.world, ELEMENTS, gpu.stream);
    sum(job.world, count, gpu.stream);
    CHECK(cuStreamEndCapture(gpu.stream, &graph));
    CHECK(cuGraphInstantiate(&exec, graph, 0));
    CHECK(cuGraphDestroy(graph));
    return exec;
}

/* Every kind of communicator, and calls that look unequal and are not. */
static int healthy(void)
{
    comm_t half, again, rest = NULL;
    int last;
    warm_up();
    must(ncclCommSplit(job.world, job.rank % 2, -job.rank, &half, NULL));
    sum(half, ELEMENTS + (size_t)job.rank % 2, gpu.stream);
    await_gpu();
    struct unique_id id = share_id();
    must(ncclCommInitRankScalable(&again, job.size, job.rank, 1, &id, NULL));
    must(ncclBroadcast(job.from, job.to, is_odd() ? 4 * ELEMENTS : ELEMENTS,
                       is_odd() ? NCCL_INT8 : NCCL_FLOAT32, 0, again, gpu.stream));
    await_gpu();
    if (is_odd())
        sum(job.world, 0, gpu.stream);
    pass_on(ELEMENTS, ELEMENTS);
    CUgraphExec exec = capture(2L * ELEMENTS);
    for (int step = 0; step < STEPS; step++)
        CHECK(cuGraphLaunch(exec, gpu.stream));
    await_gpu();
    CHECK(cuGraphExecDestroy(exec));
    last = job.size - 1;
    if (!is_odd()) {
        must(ncclCommShrink(again, &last, 1, &rest, NULL, 0));
        sum(rest, ELEMENTS, gpu.stream);
    }
    return carry_on();
}

static int slow(void)
{
    warm_up();
    if (is_odd())
        sleep_ms(strtol(option(1, "1500"), NULL, 10));
    return carry_on();
}

static int refused(void)
{
    warm_up();
    if (is_odd()) {
        int result = ncclAllReduce(job.from, job.to, 1, 99, NCCL_SUM, job.world, gpu.stream);
        expect(result && variant_is("recovers"), "the call is accepted");
    }
    return carry_on();
}

static int skip(void)
{
    warm_up();
    if (!is_odd())
        must(ncclAllReduce(job.from, job.to, LARGE, NCCL_FLOAT32, NCCL_SUM, job.world, gpu.stream));
    else if (variant_is("empty"))
        sum(job.world, 0, gpu.stream);
    return carry_on();
}

static int differ(void)
{
    warm_up();
    size_t count = is_odd() && variant_is("count") ? ELEMENTS / 2 : ELEMENTS;
    int type = is_odd() && variant_is("type") ? NCCL_INT32 : NCCL_FLOAT32;
    int op = is_odd() && variant_is("reduction") ? NCCL_MAX : NCCL_SUM;
    if (variant_is("root"))
        must(ncclBroadcast(job.from, job.to, count, type, is_odd(), job.world, gpu.stream));
    else if (is_odd() && variant_is("operation"))
        must(ncclAllGather(job.from, job.to, count, type, job.world, gpu.stream));
    else
        must(ncclAllReduce(job.from, job.to, count, type, op, job.world, gpu.stream));
    return carry_on();
}

static int transfers(void)
{
    warm_up();
    pass_on(LARGE, LARGE);
    await_gpu();
    int next = (job.rank + 1) % job.size, previous = (job.rank + job.size - 1) % job.size;
    if (variant_is("count")) {
        pass_on(ELEMENTS, is_odd() ? 2 * ELEMENTS : ELEMENTS);
    } else if (variant_is("order")) {
        must(ncclRecv(job.to, LARGE, NCCL_FLOAT32, previous, job.world, gpu.stream));
        must(ncclSend(job.from, LARGE, NCCL_FLOAT32, next, job.world, gpu.stream));
    } else if (is_odd()) {
        must(ncclRecv(job.to, LARGE, NCCL_FLOAT32, previous, job.world, gpu.stream));
    }
    return carry_on();
}

static int crossed(void)
{
    comm_t other;
    warm_up();
    must(ncclCommSplit(job.world, 0, job.rank, &other, NULL));
    sum(other, ELEMENTS, gpu.stream);
    await_gpu();
    sum(is_odd() ? other : job.world, ELEMENTS, gpu.stream);
    if (variant_is("sync"))
        await_gpu();
    sum(is_odd() ? job.world : other, ELEMENTS, gpu.stream);
    return carry_on();
}

static int graphs(void)
{
    warm_up();
    CUgraphExec small = capture(ELEMENTS), large = capture(LARGE);
    CHECK(cuGraphLaunch(small, gpu.stream));
    CHECK(cuGraphLaunch(is_odd() ? small : large, gpu.stream));
    return carry_on();
}

static void go_astray(void)
{
    if (variant_is("killed"))
        raise(SIGKILL);
    if (variant_is("fails"))
        exit(3);
    if (variant_is("leaves"))
        exit(leave_world());
    if (variant_is("aborts")) {
        ncclCommAbort(job.world);
        stay_away();
    }
    if (variant_is("faults"))
        plant_wild_store(gpu.stream);
    if (variant_is("spins"))
        busy_work(gpu.stream, FOREVER_MS);
    if (!variant_is("sleeps"))
        return;
    CHECK(cuStreamSynchronize(gpu.stream));
    stay_away();
}

static int absent(void)
{
    warm_up();
    if (is_odd()) {
        sleep_ms(200);
        go_astray();
    }
    return carry_on();
}

/* Only the odd rank's neighbour waits for it directly. */
static int chain(void)
{
    comm_t pair;
    warm_up();
    must(ncclCommSplit(job.world, job.rank >= job.size - 2, job.rank, &pair, NULL));
    sum(pair, ELEMENTS, gpu.stream);
    await_gpu();
    if (is_odd())
        go_astray();
    sum(pair, ELEMENTS, gpu.stream);
    await_gpu();
    return carry_on();
}

static int never_joins(void)
{
    start();
    struct unique_id id = share_id();
    feed_watchdog();
    if (is_odd())
        go_astray();
    must(ncclCommInitRank(&job.world, job.size, id, job.rank));
    return carry_on();
}

static int non_blocking(void)
{
    struct config config = {sizeof config, 0xcafebeef, 21400, 0};
    start();
    must(ncclCommInitRankConfig(&job.world, job.size, share_id(), job.rank, &config));
    train(STEPS);
    if (is_odd())
        go_astray();
    return carry_on();
}

/* One thread drives two GPUs. With `forgets`, it once leaves the second out. */
static int one_process(void)
{
    comm_t comms[2];
    CUstream streams[2];
    CUcontext second;
    gpu_open();
    streams[0] = gpu.stream;
    CHECK(cuDevicePrimaryCtxRetain(&second, 1));
    CHECK(cuCtxSetCurrent(second));
    streams[1] = new_stream();
    must(ncclCommInitAll(comms, 2, NULL));
    for (int step = 0; step < STEPS; step++) {
        feed_watchdog();
        must(ncclGroupStart());
        for (int i = 0; i < (step == 2 && variant_is("forgets") ? 1 : 2); i++)
            sum(comms[i], ELEMENTS, streams[i]);
        must(ncclGroupEnd());
        for (int i = 0; i < 2; i++)
            CHECK(cuStreamSynchronize(streams[i]));
    }
    return 0;
}

/* Each rank sums one loss a step, and all but the odd one once sum another that looks the same. */
static int look_alike(void)
{
    warm_up();
    for (int step = 0; step < 2 * STEPS; step++) {
        sum(job.world, 1, gpu.stream);
        if (step == 1 && !is_odd())
            sum(job.world, 1, gpu.stream);
    }
    return leave_world();
}

/* On the real NCCL, over sockets: the odd rank cuts its own links. */
static int broken_link(void)
{
    warm_up();
    sleep_ms(300); /* NCCL's thread may still be sending the last call's data to the others */
    for (int file = STDERR_FILENO + 1; is_odd() && file < FD_SETSIZE; file++) {
        struct sockaddr_storage peer = {0};
        if (getpeername(file, (struct sockaddr *)&peer, &(socklen_t){sizeof peer}) == 0 &&
            peer.ss_family != AF_UNIX)
            shutdown(file, SHUT_RDWR);
    }
    return carry_on();
}

/* VARIANT is the number of steps, and the odd rank differs in the one that ODD_STEP gives. */
static int long_run(void)
{
    const char *odd = getenv("ODD_STEP");
    long steps = strtol(option(1, "1000"), NULL, 10), odd_step = odd ? strtol(odd, NULL, 10) : 0;
    size_t spread = getenv("VARYING") ? 100003 : 7;
    start();
    join_world();
    for (long step = 1; step <= steps; step++) {
        size_t count = ELEMENTS + (size_t)step * 7919 % spread;
        sum(job.world, count + (is_odd() && step == odd_step), gpu.stream);
    }
    return leave_world();
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {{"healthy", healthy},
                                                {"slow", slow},
                                                {"refused", refused},
                                                {"skip", skip},
                                                {"differ", differ},
                                                {"transfers", transfers},
                                                {"crossed", crossed},
                                                {"graphs", graphs},
                                                {"absent", absent},
                                                {"chain", chain},
                                                {"never-joins", never_joins},
                                                {"non-blocking", non_blocking},
                                                {"one-process", one_process},
                                                {"look-alike", look_alike},
                                                {"broken-link", broken_link},
                                                {"long-run", long_run},
                                                {NULL, NULL}};
    return run_scenario(argc, argv, scenarios);
}
