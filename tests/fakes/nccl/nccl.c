/*
 * An NCCL for the fake driver. Ranks meet in a file of the working folder, and move no data. A
 * call's kernel waits until its peers' kernels have started, whatever their arguments, as the real
 * ones may. FAKE_NCCL_BREAK=N makes collective N endless, as if a link were down, and with
 * FAKE_NCCL_TELLS set ncclCommGetAsyncError then says so. With FAKE_NCCL_BREAK_RANK it is endless
 * for that rank alone. With FAKE_NCCL_IDLE nothing is launched.
 */
#include "tests/fakes/nccl/nccl.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { RANKS_MAX = 8, GROUP_MAX = 32, POLL_US = 500, SHARED_SIZE = 4096 };

struct shared {
    _Atomic uint64_t arrivals, splits[RANKS_MAX], aborted[RANKS_MAX];
    int colors[2][RANKS_MAX], keys[2][RANKS_MAX];
    /* How many of each series of calls have started. The last stays 0. */
    uint64_t collectives[RANKS_MAX], sent[RANKS_MAX][RANKS_MAX], received[RANKS_MAX][RANKS_MAX];
    uint64_t never;
};

struct comm {
    struct unique_id id;
    int rank, size;
    bool blocking;
    long collectives;
    _Atomic int state;
    struct shared *shared;
    CUdeviceptr on_gpu;
    CUcontext context;
    CUfunction kernel;
};

struct group {
    int count;
    struct task {
        comm_t comm;
        CUstream stream;
        const uint64_t *own, *theirs;
        uint64_t peers;
    } tasks[GROUP_MAX];
};

static _Thread_local struct group group;
static _Thread_local int depth;
static const char *last_error = "";

/* Adds `step` to its own word, and waits for each of its peers' to be as large. */
static const char ptx[] =
    ".version 7.0\n.target sm_75\n.address_size 64\n"
    ".visible .entry ncclDevKernel_Generic(.param .u64 own, .param .u64 step, .param .u64 theirs,\n"
    "                                      .param .u64 peers, .param .u64 aborted)\n{\n"
    ".reg .pred %p;\n.reg .b64 %a, %n, %goal, %stop, %v;\n"
    "ld.param.u64 %a, [own];\nld.param.u64 %v, [step];\nld.global.u64 %goal, [%a];\n"
    "add.u64 %goal, %goal, %v;\nst.global.u64 [%a], %goal;\n"
    "ld.param.u64 %a, [theirs];\nld.param.u64 %n, [peers];\nld.param.u64 %stop, [aborted];\n"
    "next:\nsetp.eq.u64 %p, %n, 0;\n@%p ret;\n"
    "ld.volatile.global.u64 %v, [%stop];\nsetp.ne.u64 %p, %v, 0;\n@%p ret;\n"
    "ld.volatile.global.u64 %v, [%a];\nsetp.lt.u64 %p, %v, %goal;\n@%p bra wait;\n"
    "add.u64 %a, %a, 8;\nsub.u64 %n, %n, 1;\nbra next;\n"
    "wait:\nnanosleep.u32 200000;\nbra next;\n}\n";

int ncclGetUniqueId(struct unique_id *id)
{
    static int count;
    *id = (struct unique_id){0};
    snprintf(id->bytes, sizeof id->bytes, "nccl-%d-%d", getpid(), ++count);
    return 0;
}

static int join(comm_t *made, int size, struct unique_id id, int rank, const struct config *config)
{
    comm_t comm = *made = calloc(1, sizeof *comm);
    int file = open(id.bytes, O_RDWR | O_CREAT, 0600);
    CUmodule module;
    if (!comm || size > RANKS_MAX || file < 0 || ftruncate(file, SHARED_SIZE) != 0)
        abort();
    *comm = (struct comm){id, rank, size, .blocking = !config || config->blocking};
    comm->shared = mmap(NULL, SHARED_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    close(file);
    if (cuCtxGetCurrent(&comm->context) ||
        cuMemHostRegister(comm->shared, SHARED_SIZE, CU_MEMHOSTREGISTER_DEVICEMAP) ||
        cuMemHostGetDevicePointer(&comm->on_gpu, comm->shared, 0) ||
        cuModuleLoadData(&module, ptx) ||
        cuModuleGetFunction(&comm->kernel, module, "ncclDevKernel_Generic"))
        return 1;
    comm->shared->arrivals++;
    return 0;
}

int ncclCommInitRankConfig(comm_t *made, int size, struct unique_id id, int rank,
                           struct config *config)
{
    int result = join(made, size, id, rank, config);
    while (!result && (*made)->shared->arrivals < (uint64_t)size)
        usleep(POLL_US);
    return result || (*made)->blocking ? result : NCCL_BUSY;
}

int ncclCommInitAll(comm_t *made, int size, const int *devices)
{
    struct unique_id id;
    CUcontext context;
    int result = ncclGetUniqueId(&id);
    for (int rank = 0; rank < size && !result; rank++)
        result = cuDevicePrimaryCtxRetain(&context, devices ? devices[rank] : rank) ||
                 cuCtxPushCurrent(context) || join(&made[rank], size, id, rank, NULL) ||
                 cuCtxPopCurrent(&context);
    return result;
}

int ncclCommInitRank(comm_t *made, int size, struct unique_id id, int rank)
{
    return ncclCommInitRankConfig(made, size, id, rank, NULL);
}

int ncclCommInitRankScalable(comm_t *made, int size, int rank, int id_count, struct unique_id *ids,
                             struct config *config)
{
    return id_count ? ncclCommInitRankConfig(made, size, *ids, rank, config) : NCCL_BAD_ARGUMENT;
}

int ncclCommSplit(comm_t comm, int color, int key, comm_t *made, struct config *config)
{
    struct shared *shared = comm->shared;
    uint64_t round = shared->splits[comm->rank] + 1;
    int *colors = shared->colors[round % 2], *keys = shared->keys[round % 2], rank = 0, size = 0;
    colors[comm->rank] = color;
    keys[comm->rank] = key;
    shared->splits[comm->rank] = round;
    for (int other = 0; other < comm->size; other++) {
        while (shared->splits[other] < round)
            usleep(POLL_US);
        size += colors[other] == color;
        rank += colors[other] == color &&
                (keys[other] < key || (keys[other] == key && other < comm->rank));
    }
    struct unique_id id = {0};
    snprintf(id.bytes, sizeof id.bytes, "%.80s-%d-%d", comm->id.bytes, (int)round, color);
    *made = NULL;
    return color < 0 ? 0 : ncclCommInitRankConfig(made, size, id, rank, config);
}

int ncclCommShrink(comm_t comm, int *excluded, int count, comm_t *made, struct config *config,
                   int flags)
{
    int rank = comm->rank;
    for (int i = 0; i < count; i++)
        rank -= excluded[i] < comm->rank;
    comm->shared->aborted[comm->rank] = flags;
    struct unique_id id = {0};
    snprintf(id.bytes, sizeof id.bytes, "%.80s-shrunk", comm->id.bytes);
    return ncclCommInitRankConfig(made, comm->size - count, id, rank, config);
}

int ncclCommDestroy(comm_t comm)
{
    return comm ? 0 : NCCL_BAD_ARGUMENT;
}

int ncclCommAbort(comm_t comm)
{
    comm->shared->aborted[comm->rank] = 1;
    return 0;
}

/* The handle is given out first, and the communicator filled in later. */
int ncclCommCount(comm_t comm, int *size)
{
    *size = comm->shared && comm->shared->arrivals >= (uint64_t)comm->size ? comm->size : 0;
    return 0;
}

int ncclCommUserRank(comm_t comm, int *rank)
{
    *rank = comm->rank;
    return 0;
}

int ncclCommGetAsyncError(comm_t comm, int *state)
{
    *state = comm->state;
    return 0;
}

const char *ncclGetErrorString(int result)
{
    return result == NCCL_PEER_ERROR ? "the peer or the network failed" : "invalid argument";
}

const char *ncclGetLastError(comm_t comm)
{
    (void)comm;
    return last_error;
}

static void launch(const struct task *task, uint64_t step, uint64_t peers)
{
    comm_t comm = task->comm;
    CUdeviceptr base = comm->on_gpu - (CUdeviceptr)comm->shared;
    CUdeviceptr own = base + (CUdeviceptr)task->own, theirs = base + (CUdeviceptr)task->theirs,
                aborted = base + (CUdeviceptr)&comm->shared->aborted[comm->rank];
    CUcontext context;
    cuCtxPushCurrent(comm->context);
    cuLaunchKernel(comm->kernel, 1, 1, 1, 1, 1, 1, 0, task->stream,
                   (void *[]){&own, &step, &theirs, &peers, &aborted}, NULL);
    cuCtxPopCurrent(&context);
}

/* The calls of a group all start before any waits. */
static void launch_all(const struct group *all)
{
    for (int i = 1; i < all->count; i++)
        launch(&all->tasks[i], 1, 0);
    for (int i = 0; i < all->count; i++)
        launch(&all->tasks[i], i == 0, all->tasks[i].peers);
}

static void *launch_in_background(void *data)
{
    struct group *all = data;
    launch_all(all);
    all->tasks[0].comm->state = 0;
    free(all);
    return NULL;
}

int ncclGroupStart(void)
{
    depth++;
    return 0;
}

int ncclGroupEnd(void)
{
    if (--depth || !group.count)
        return 0;
    bool blocking = group.tasks[0].comm->blocking;
    struct group *copy = blocking ? NULL : malloc(sizeof *copy);
    pthread_t thread;
    if (copy) {
        *copy = group;
        group.tasks[0].comm->state = NCCL_BUSY;
        pthread_create(&thread, NULL, launch_in_background, copy);
        pthread_detach(thread);
    } else if (!getenv("FAKE_NCCL_IDLE")) {
        launch_all(&group);
    }
    group.count = 0;
    return blocking ? 0 : NCCL_BUSY;
}

static int enqueue(struct task task, size_t count, int type)
{
    if (type >= NCCL_TYPES || group.count == GROUP_MAX) {
        last_error = "no such type of element";
        return NCCL_BAD_ARGUMENT;
    }
    ncclGroupStart();
    if (count)
        group.tasks[group.count++] = task;
    return ncclGroupEnd();
}

static int collective(size_t count, int type, comm_t comm, CUstream stream)
{
    struct shared *shared = comm->shared;
    struct task task = {comm, stream, &shared->collectives[comm->rank], shared->collectives,
                        (uint64_t)comm->size};
    const char *broken = getenv("FAKE_NCCL_BREAK"), *only = getenv("FAKE_NCCL_BREAK_RANK");
    if (broken && ++comm->collectives == strtol(broken, NULL, 10) &&
        (!only || strtol(only, NULL, 10) == comm->rank)) {
        task.theirs = &shared->never;
        task.peers = 1;
        last_error = "the link to node7 went down";
        comm->state = getenv("FAKE_NCCL_TELLS") ? NCCL_PEER_ERROR : 0;
    }
    return enqueue(task, count, type);
}

int ncclAllReduce(CUdeviceptr from, CUdeviceptr to, size_t count, int type, int op, comm_t comm,
                  CUstream stream)
{
    (void)from, (void)to, (void)op;
    return collective(count, type, comm, stream);
}

int ncclAllGather(CUdeviceptr from, CUdeviceptr to, size_t count, int type, comm_t comm,
                  CUstream stream)
{
    (void)from, (void)to;
    return collective(count, type, comm, stream);
}

int ncclBroadcast(CUdeviceptr from, CUdeviceptr to, size_t count, int type, int root, comm_t comm,
                  CUstream stream)
{
    (void)from, (void)to, (void)root;
    return collective(count, type, comm, stream);
}

int ncclSend(CUdeviceptr from, size_t count, int type, int peer, comm_t comm, CUstream stream)
{
    (void)from;
    struct shared *shared = comm->shared;
    return enqueue((struct task){comm, stream, &shared->sent[comm->rank][peer],
                                 &shared->received[comm->rank][peer], 1},
                   count, type);
}

int ncclRecv(CUdeviceptr to, size_t count, int type, int peer, comm_t comm, CUstream stream)
{
    (void)to;
    struct shared *shared = comm->shared;
    return enqueue((struct task){comm, stream, &shared->received[peer][comm->rank],
                                 &shared->sent[peer][comm->rank], 1},
                   count, type);
}
