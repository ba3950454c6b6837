/*
 * What a progress page holds of a process's NCCL calls, in chunks of its own: a log of what was
 * called, and the work that the latest calls queued.
 */
#ifndef CUTRACE_FORMAT_PAGE_COLLECTIVES_H
#define CUTRACE_FORMAT_PAGE_COLLECTIVES_H

#include "format/page.h"

/* clang-format off */
/* Their numbers are stored, so new ones go at the end. */
#define NCCL_FUNCTIONS(F) F(AllReduce) F(Reduce) F(ReduceScatter) F(Broadcast) F(AllGather) \
    F(AlltoAll) F(Gather) F(Scatter) F(CommSplit) F(Send) F(Recv) \
    F(CommInitRank) F(CommShrink) F(CommFinalize) F(CommDestroy) F(CommAbort) F(CommRevoke)
/* clang-format on */

#define NCCL_FUNCTION_CONSTANT(name) NCCL_##name,
enum nccl_function { NCCL_FUNCTIONS(NCCL_FUNCTION_CONSTANT) NCCL_FUNCTION_COUNT };

enum nccl_result {
    NCCL_SUCCESS,
    NCCL_CUDA_ERROR,
    NCCL_SYSTEM_ERROR,
    NCCL_INTERNAL_ERROR,
    NCCL_INVALID_ARGUMENT,
    NCCL_INVALID_USAGE,
    NCCL_REMOTE_ERROR,
    NCCL_IN_PROGRESS,
};

enum log_flag {
    LOG_REPLAYED = 1,  /* a graph made the call, and its stack is that of the capture */
    LOG_WITHDRAWN = 2, /* no call: NCCL refused the one that had this sequence number */
    LOG_REPEAT = 4,    /* no call: `count` more, each equal to the one `peer` calls before it */
};

/*
 * A series is a communicator's collectives, or its sends to one peer, or its receives from one.
 * Each is numbered from 1. `digest` is the sum of log_digest() over the series' earlier calls.
 */
struct logged_call {
    uint64_t count;
    uint64_t sequence : 40, communicator : 24;
    uint32_t stack, digest;
    int32_t peer; /* or the root; 0 if it has neither */
    uint8_t function, type, reduction, flags;
};

/* The first LOG_BLOCKS_KEPT stay, and the others are used in turn. */
#define LOG_BLOCKS 32
#define LOG_BLOCKS_KEPT 8
#define LOG_BLOCK_CALLS 255
#define LOG_WINDOW 4096 /* how far back a repeat can reach, within its block */
#define REDUCTION_OWN 5 /* any that the program made: a sum of scaled values */
#define COMMUNICATORS_MAX 0xffffff

/* A copy that was made while the block was being used again has two different serials. */
struct log_block {
    uint64_t serial, used;
    struct logged_call calls[LOG_BLOCK_CALLS];
    uint64_t unused, serial_again;
};

enum work_state { WORK_OVER, WORK_IN_CALL, WORK_QUEUED };

/* Calls `sequence` onwards of one series, or a call that makes or ends a communicator. */
struct nccl_work {
    uint64_t time; /* of the call that started it, and equal for all of a group */
    uint64_t sequence;
    uint64_t index; /* it has finished when this op of `stream` has */
    uint32_t calls, stream, communicator, stack;
    int32_t peer;
    uint16_t slot; /* the stream's */
    uint8_t function, state;
};

#define WORK_CHUNKS 6
#define WORK_PER_CHUNK (CHUNK_SIZE / sizeof(struct nccl_work))

/* The chunk that the page's header names. A chunk that is not yet needed has the number 0. */
struct nccl_directory {
    uint32_t log[LOG_BLOCKS], work[WORK_CHUNKS];
    uint32_t overflowed; /* the page had no room, so the log ends early */
    /* Where Python's main thread was, at a time when NCCL had not been called for a while. */
    uint32_t silent_stack;
    uint64_t silent_time;
};

_Static_assert(sizeof(struct log_block) == CHUNK_SIZE, "a block must fill a chunk");
_Static_assert(sizeof(struct nccl_work) == 48, "the layout of work has changed");

static inline int nccl_is_collective(unsigned function)
{
    return function < NCCL_Send;
}

static inline int nccl_is_transfer(unsigned function)
{
    return function == NCCL_Send || function == NCCL_Recv;
}

/* Never 0. */
static inline uint64_t nccl_series(uint32_t communicator, unsigned function, int32_t peer)
{
    uint64_t way = nccl_is_transfer(function) ? function : 0;
    return (uint64_t)communicator << 40 | (way + 1) << 32 | (way ? (uint32_t)peer : 0);
}

static inline uint64_t log_series(const struct logged_call *call)
{
    return nccl_series(call->communicator, call->function, call->peer);
}

/* All but the count of what ranks must agree on. */
static inline uint64_t log_shape(const struct logged_call *call)
{
    return (uint64_t)(uint32_t)call->peer << 32 | (uint64_t)call->function << 16 |
           (uint64_t)call->type << 8 | call->reduction;
}

static inline uint32_t log_digest(const struct logged_call *call, uint64_t sequence)
{
    const uint64_t odd = 0x9e3779b97f4a7c15ULL;
    uint64_t hash = (call->count * odd ^ log_shape(call)) * odd;
    return (uint32_t)(((hash ^ hash >> 29) + sequence) * (hash | 1) * odd >> 32);
}

#endif
