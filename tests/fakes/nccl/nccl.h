/* The part of NCCL's interface that the tests use. Programs built with it run on the real one too.
 */
#ifndef CUTRACE_TESTS_FAKES_NCCL_NCCL_H
#define CUTRACE_TESTS_FAKES_NCCL_NCCL_H

#include <cuda.h>
#include <stddef.h>

enum { NCCL_INT8 = 0, NCCL_INT32 = 2, NCCL_FLOAT32 = 7, NCCL_TYPES = 12 };
enum { NCCL_SUM = 0, NCCL_MAX = 2 };
enum { NCCL_BAD_ARGUMENT = 4, NCCL_PEER_ERROR = 6, NCCL_BUSY = 7 };

typedef struct comm *comm_t;

struct unique_id {
    char bytes[128];
};

/* As release 2.14 had it. */
struct config {
    size_t size;
    unsigned magic, version;
    int blocking;
};

#pragma GCC visibility push(default)

int ncclGetUniqueId(struct unique_id *id);
int ncclCommInitRank(comm_t *made, int size, struct unique_id id, int rank);
int ncclCommInitRankConfig(comm_t *made, int size, struct unique_id id, int rank,
                           struct config *config);
int ncclCommInitRankScalable(comm_t *made, int size, int rank, int id_count, struct unique_id *ids,
                             struct config *config);
int ncclCommInitAll(comm_t *made, int size, const int *devices);
int ncclCommSplit(comm_t comm, int color, int key, comm_t *made, struct config *config);
int ncclCommShrink(comm_t comm, int *excluded, int count, comm_t *made, struct config *config,
                   int flags);
int ncclCommDestroy(comm_t comm);
int ncclCommAbort(comm_t comm);
int ncclCommCount(comm_t comm, int *size);
int ncclCommUserRank(comm_t comm, int *rank);
int ncclCommGetAsyncError(comm_t comm, int *state);
const char *ncclGetErrorString(int result);
const char *ncclGetLastError(comm_t comm);
int ncclGroupStart(void);
int ncclGroupEnd(void);
int ncclAllReduce(CUdeviceptr from, CUdeviceptr to, size_t count, int type, int op, comm_t comm,
                  CUstream stream);
int ncclAllGather(CUdeviceptr from, CUdeviceptr to, size_t count, int type, comm_t comm,
                  CUstream stream);
int ncclBroadcast(CUdeviceptr from, CUdeviceptr to, size_t count, int type, int root, comm_t comm,
                  CUstream stream);
int ncclSend(CUdeviceptr from, size_t count, int type, int peer, comm_t comm, CUstream stream);
int ncclRecv(CUdeviceptr to, size_t count, int type, int peer, comm_t comm, CUstream stream);

#pragma GCC visibility pop

#endif
