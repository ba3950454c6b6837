/* Hooks NCCL's public calls, and tells the recorder of each before and after it. */
#include <errno.h>

#include "preload/libraries/hook.h"
#include "preload/nccl_recorder_interface.h"

enum { SHRINK_ABORTS = 1 };

struct unique_id {
    char bytes[NCCL_ID_SIZE];
};

/* NCCL calls some of its own public functions. */
static __thread unsigned depth __attribute__((tls_model("initial-exec")));

static void tell(struct nccl_call *call, bool returned)
{
    static void *cache;
    int saved = errno;
    const struct nccl_recorder *recorder = __atomic_load_n(&preload.stopped, __ATOMIC_RELAXED)
                                               ? NULL
                                               : hook_recorder_enter(NCCL_RECORDER, &cache);
    if (recorder) {
        with_stack(returned ? recorder->returned : recorder->entered, call);
        hook_recorder_leave();
    }
    errno = saved;
}

static void enter(struct nccl_call *call, struct hooked_call hooked)
{
    call->symbol = hooked.function->symbol;
    call->caller = hooked.caller;
    call->copy = hooked.function->copy;
    call->find = hooked_copy_function;
    if (!depth++)
        tell(call, false);
}

static void leave(struct nccl_call *call, int result)
{
    call->result = result;
    if (!--depth)
        tell(call, true);
}

/* A handler's body. `arguments` are in parentheses, and the rest initialises a struct nccl_call. */
#define FOLLOW(handler, arguments, ...)                                                            \
    struct hooked_call hooked = HOOKED_CALL;                                                       \
    struct nccl_call call = {__VA_ARGS__};                                                         \
    enter(&call, hooked);                                                                          \
    int result = ORIGINAL(hooked, handler) arguments;                                              \
    leave(&call, result);                                                                          \
    return result

#define MOVES(name) NCCL_##name, comm, stream, .count = count, .type = type

#define REDUCING(handler, name)                                                                    \
    static int handler(const void *from, void *to, size_t count, int type, int op, void *comm,     \
                       void *stream)                                                               \
    {                                                                                              \
        FOLLOW(handler, (from, to, count, type, op, comm, stream), MOVES(name), .reduction = op);  \
    }
#define ROOTED(handler, name)                                                                      \
    static int handler(const void *from, void *to, size_t count, int type, int root, void *comm,   \
                       void *stream)                                                               \
    {                                                                                              \
        FOLLOW(handler, (from, to, count, type, root, comm, stream), MOVES(name), .peer = root);   \
    }
#define AMONG_ALL(handler, name)                                                                   \
    static int handler(const void *from, void *to, size_t count, int type, void *comm,             \
                       void *stream)                                                               \
    {                                                                                              \
        FOLLOW(handler, (from, to, count, type, comm, stream), MOVES(name));                       \
    }
#define WITH_ONE_BUFFER(handler, name)                                                             \
    static int handler(void *data, size_t count, int type, int peer, void *comm, void *stream)     \
    {                                                                                              \
        FOLLOW(handler, (data, count, type, peer, comm, stream), MOVES(name), .peer = peer);       \
    }
#define WITH_ONE_WORD(handler, name)                                                               \
    static int handler(void *comm)                                                                 \
    {                                                                                              \
        FOLLOW(handler, (comm), NCCL_##name, .communicator = comm);                                \
    }

REDUCING(all_reduce, AllReduce)
REDUCING(reduce_scatter, ReduceScatter)
ROOTED(broadcast, Broadcast)
ROOTED(gather, Gather)
ROOTED(scatter, Scatter)
AMONG_ALL(all_gather, AllGather)
AMONG_ALL(all_to_all, AlltoAll)
WITH_ONE_BUFFER(broadcast_in_place, Broadcast)
WITH_ONE_BUFFER(send_to, Send)
WITH_ONE_BUFFER(receive_from, Recv)
WITH_ONE_WORD(finalize, CommFinalize)
WITH_ONE_WORD(destroy, CommDestroy)
WITH_ONE_WORD(abort_communicator, CommAbort)

static int reduce(const void *from, void *to, size_t count, int type, int op, int root, void *comm,
                  void *stream)
{
    FOLLOW(reduce, (from, to, count, type, op, root, comm, stream), MOVES(Reduce), .reduction = op,
           .peer = root);
}

static int revoke_communicator(void *comm, int flags)
{
    FOLLOW(revoke_communicator, (comm, flags), NCCL_CommRevoke, .communicator = comm);
}

static int group_start(void)
{
    FOLLOW(group_start, (), .function = NCCL_GroupStart);
}

static int group_end(void)
{
    FOLLOW(group_end, (), .function = NCCL_GroupEnd);
}

static int group_simulate_end(void *estimate)
{
    FOLLOW(group_simulate_end, (estimate), .function = NCCL_GroupSimulateEnd);
}

/* ncclCommInitRank has no `config`, and ignores the register. */
static int init_rank(void **made, int size, struct unique_id id, int rank, void *config)
{
    FOLLOW(init_rank, (made, size, id, rank, config), NCCL_CommInitRank, .made = made, .id = &id,
           .rank = rank, .size = size);
}

static int init_scalable(void **made, int size, int rank, int id_count, struct unique_id *ids,
                         void *config)
{
    static const struct unique_id none;
    FOLLOW(init_scalable, (made, size, rank, id_count, ids, config), NCCL_CommInitRank,
           .made = made, .id = ids && id_count > 0 ? ids : &none, .rank = rank, .size = size);
}

static int init_all(void **made, int size, const int *devices)
{
    FOLLOW(init_all, (made, size, devices), NCCL_CommInitRank, .made = made, .list = devices,
           .size = size);
}

static int split(void *comm, int color, int key, void **made, void *config)
{
    FOLLOW(split, (comm, color, key, made, config), NCCL_CommSplit, comm, .made = made,
           .color = color);
}

static int shrink(void *comm, int *excluded, int count, void **made, void *config, int flags)
{
    FOLLOW(shrink, (comm, excluded, count, made, config, flags), NCCL_CommShrink, comm,
           .count = excluded && count > 0 ? count : 0, .made = made, .list = excluded,
           .aborts = flags & SHRINK_ABORTS);
}

static int get_async_error(void *comm, int *state)
{
    struct hooked_call hooked = HOOKED_CALL;
    struct nccl_call call = {NCCL_CommGetAsyncError, .communicator = comm};
    enter(&call, hooked);
    int result = ORIGINAL(hooked, get_async_error)(comm, state);
    leave(&call, result ? NCCL_IN_PROGRESS : *state);
    return result;
}

/* clang-format off */
HOOK_LIBRARY("libnccl.so",
    HOOK("ncclAllReduce", all_reduce),
    HOOK("ncclReduce", reduce),
    HOOK("ncclReduceScatter", reduce_scatter),
    HOOK("ncclBroadcast", broadcast),
    HOOK("ncclBcast", broadcast_in_place),
    HOOK("ncclAllGather", all_gather),
    HOOK("ncclAlltoAll", all_to_all),
    HOOK("ncclGather", gather),
    HOOK("ncclScatter", scatter),
    HOOK("ncclSend", send_to),
    HOOK("ncclRecv", receive_from),
    HOOK("ncclGroupStart", group_start),
    HOOK("ncclGroupEnd", group_end),
    HOOK("ncclGroupSimulateEnd", group_simulate_end),
    HOOK("ncclCommInitRank", init_rank),
    HOOK("ncclCommInitRankConfig", init_rank),
    HOOK("ncclCommInitRankScalable", init_scalable),
    HOOK("ncclCommInitAll", init_all),
    HOOK("ncclCommSplit", split),
    HOOK("ncclCommShrink", shrink),
    HOOK("ncclCommFinalize", finalize),
    HOOK("ncclCommDestroy", destroy),
    HOOK("ncclCommAbort", abort_communicator),
    HOOK("ncclCommRevoke", revoke_communicator),
    HOOK("ncclCommGetAsyncError", get_async_error));
/* clang-format on */
