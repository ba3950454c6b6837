/*
 * `collective_schedule SEED`: a random job, in which one rank gets one call wrong. It prints
 * `planted: ID RANK SEQUENCE`, with the id of the right finding or `none`.
 */
#include "tests/programs/collectives/ranks.h"

enum operation { ALL_REDUCE, ALL_GATHER, BROADCAST, PASS_ON, OPERATIONS };
enum mistake {
    NONE,
    COUNT_OFF,
    TYPE_OFF,
    ARGUMENT_OFF,
    OPERATION_OFF,
    SKIPPED,
    STAYS_AWAY,
    MISTAKES
};
enum { CALLS_MAX = 8, STEPS_MAX = 12, STREAMS = 2 };

struct call {
    enum operation operation;
    bool in_half;
    size_t count;
    int type, argument;
};

static unsigned short state[3];
static comm_t half;
static CUstream streams[STREAMS];

static int below(int limit)
{
    return (int)(nrand48(state) % limit);
}

static void make(struct call call)
{
    comm_t comm = call.in_half ? half : job.world;
    CUstream stream = streams[call.in_half];
    if (call.operation == ALL_REDUCE) {
        must(ncclAllReduce(job.from, job.to, call.count, call.type, call.argument, comm, stream));
    } else if (call.operation == ALL_GATHER) {
        must(ncclAllGather(job.from, job.to, call.count, call.type, comm, stream));
    } else if (call.operation == BROADCAST) {
        must(ncclBroadcast(job.from, job.to, call.count, call.type, call.argument, comm, stream));
    } else {
        must(ncclGroupStart());
        must(ncclSend(job.from, call.count, call.type, (job.rank + 1) % job.size, comm, stream));
        must(ncclRecv(job.to, call.count, call.type, (job.rank + job.size - 1) % job.size, comm,
                      stream));
        must(ncclGroupEnd());
    }
}

static void make_wrongly(struct call call, enum mistake mistake)
{
    if (mistake == ARGUMENT_OFF && call.operation == ALL_GATHER)
        mistake = OPERATION_OFF;
    call.count += mistake == COUNT_OFF;
    call.type = mistake == TYPE_OFF ? NCCL_INT32 : call.type;
    call.argument ^= mistake == ARGUMENT_OFF;
    if (mistake == OPERATION_OFF)
        call.operation = (call.operation + 1) % PASS_ON;
    if (mistake == STAYS_AWAY)
        stay_away();
    if (mistake != SKIPPED)
        make(call);
}

int main(int argc, char **argv)
{
    long seed = argc > 1 ? strtol(argv[1], NULL, 10) : 1;
    state[1] = (unsigned short)seed;
    state[2] = (unsigned short)(seed * 7919);
    below(2);
    int size = 2 + below(4), length = 1 + below(CALLS_MAX), steps = 2 + below(STEPS_MAX);
    int odd_rank = below(size), odd_step = below(steps - 1), odd_call = below(length);
    enum mistake mistake = seed % MISTAKES;
    bool varies = below(2), syncs = below(2), one_stream = below(2);
    struct call calls[CALLS_MAX] = {0};
    for (int i = 0; i < length; i++) {
        calls[i] = (struct call){.operation = below(i == odd_call ? PASS_ON : OPERATIONS),
                                 .count = (size_t)ELEMENTS * (i + 1),
                                 .type = NCCL_FLOAT32};
        calls[i].in_half = below(2) && size >= 4 && calls[i].operation != PASS_ON;
        calls[i].argument = below(2);
    }
    /* To skip one of a row of equal calls is to skip the last. */
    varies |= mistake == SKIPPED;
    int sequence = !calls[odd_call].in_half; /* the split comes first */
    for (int i = 0; i <= odd_step * length + odd_call; i++)
        sequence += calls[i % length].in_half == calls[odd_call].in_half &&
                    calls[i % length].operation != PASS_ON;
    printf("planted: %s %d %d\n",
           mistake == NONE         ? "none"
           : mistake == STAYS_AWAY ? "hang"
                                   : "collective-mismatch",
           odd_rank, sequence);

    start_ranks(size);
    join_world();
    must(ncclCommSplit(job.world, job.rank % 2, -job.rank, &half, NULL));
    streams[0] = gpu.stream;
    streams[1] = one_stream ? gpu.stream : new_stream();
    for (int step = 0; step < steps; step++) {
        feed_watchdog();
        for (int i = 0; i < length; i++) {
            struct call call = calls[i];
            call.count += varies ? 2 * (size_t)step : 0;
            bool is_odd = job.rank == odd_rank && step == odd_step && i == odd_call;
            make_wrongly(call, is_odd ? mistake : NONE);
        }
        if (syncs)
            CHECK(cuCtxSynchronize());
    }
    return leave_world();
}
