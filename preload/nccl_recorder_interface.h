/* Between the hooks on NCCL and the part of the recorder that serves them. */
#ifndef CUTRACE_PRELOAD_NCCL_RECORDER_INTERFACE_H
#define CUTRACE_PRELOAD_NCCL_RECORDER_INTERFACE_H

#include "format/page_collectives.h"
#include "preload/recorder_interface.h"

#define NCCL_ID_SIZE 128

/* Calls that are followed but not stored. They count on from enum nccl_function. */
enum {
    NCCL_GroupStart = NCCL_FUNCTION_COUNT,
    NCCL_GroupEnd,
    NCCL_GroupSimulateEnd,
    NCCL_CommGetAsyncError,
};

struct hooked_copy;

struct nccl_call {
    unsigned function;
    void *communicator, *stream;
    uint64_t count;
    int type, reduction, peer;
    /* For a call that makes communicators. */
    void **made;
    const void *id;  /* NULL for ncclCommInitAll, which makes `size` of them */
    const int *list; /* its devices, or the `count` ranks that a shrink leaves out */
    int rank, size, color;
    bool aborts;

    int result;
    const char *symbol;
    void *caller;
    const struct hooked_copy *copy;
    void *(*find)(const struct hooked_copy *copy, const char *name); /* an unhooked function */
};

/* Each takes a struct nccl_call that is on the stack of the call. */
struct nccl_recorder {
    void (*entered)(void *call);
    void (*returned)(void *call);
};

#define NCCL_RECORDER "cutrace_nccl_recorder"
extern EXPORTED const struct nccl_recorder cutrace_nccl_recorder;

#endif
