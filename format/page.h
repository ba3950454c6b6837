/*
 * The progress page: a file in shared memory, one for each recorded process, that the GPU writes
 * marks into. It also holds what must survive a kill. The file grows, up to PAGE_CHUNKS chunks.
 */
#ifndef CUTRACE_FORMAT_PAGE_H
#define CUTRACE_FORMAT_PAGE_H

#include <stddef.h>
#include <stdint.h>
#include <unistd.h>

#include "format/events.h"

#define PAGE_MAGIC 0x3165676170747563ULL /* "cutpage1" */

#define PAGE_CONTEXTS 16
#define PAGE_STREAMS 1024
#define PAGE_THREADS 256
#define PAGE_ERRORS 2048
#define PAGE_CHUNKS 1024
#define CHUNK_SIZE 8192
#define OP_ARGS_MAX 4096

/* The queued ops of a stream are a list of chunks, filled with ops, each followed by its arguments
 * padded to 8 bytes, and then by a `page_counter` if it has one. */
struct page_op {
    uint64_t index, after, time, launch, occurrence;
    union {
        struct {
            uint32_t grid[3], block[3];
        } kernel;
        struct {
            uint64_t destination, source, size;
        } copy;
        struct {
            uint64_t index;
            uint32_t stream, slot;
        } wait;
    };
    uint32_t shared;
    uint32_t subject; /* the id of the kernel or graph */
    uint32_t stack, thread;
    uint32_t range; /* the open NVTX ranges, meaningful only to the recorder */
    uint16_t entry; /* the entry point, by its place in this build's api_table */
    uint16_t args_size;
    uint8_t kind, state, flags;
    uint8_t exception_flag; /* the id of the watched flag that it was given */
    uint8_t has_counter;
};

/* Where the driver counts a launch's progress: see format/counters.h. */
struct page_counter {
    uint64_t address; /* in the process, or 0 if it could not be found */
    uint32_t started; /* the value while the launch runs; it is less before and more after */
};

struct page_chunk {
    uint32_t next; /* chunk numbers count from 1 */
    uint32_t used; /* bytes of `ops` */
    uint8_t ops[CHUNK_SIZE - 8];
};

struct page_stream {
    uint32_t number; /* 0 if the slot is free */
    uint32_t context;
    uint8_t kind;
    uint8_t counted; /* the counters show unfinished work, and no start from op `held` on */
    uint16_t row;    /* of `marks` */
    uint32_t first_chunk, first_offset;
    uint32_t held;           /* the low bits of an index, or 0 */
    uint64_t queued;         /* the newest op */
    uint64_t last_faultable; /* the newest op that could fault */
    uint64_t marked;         /* the value of the newest mark: the ops before it */
    uint64_t confirmed;      /* ops up to here had finished when the recorder last looked */
    uint64_t dropped;        /* the newest op that could fault and found no room */
};

struct page_thread {
    uint32_t thread; /* 0 if the slot is free */
    uint32_t stream;
    uint64_t since; /* when the call in progress began, or 0 */
    char call[44];
    uint32_t launch_chunk; /* launch rows that LTTng has yet to be given, or 0 */
};

struct page_header {
    uint64_t magic;
    uint64_t process;
    uint32_t pid;
    uint32_t exited; /* the exit check is over */
    uint64_t launches;
    uint64_t state_events; /* how many were handed to LTTng */
    uint64_t flow_events;
    uint32_t failed; /* the newest snapshot with a sticky error */
    /* The newest image that a thread began to load, or to look for a kernel in. */
    uint32_t loading_image, loading_thread;
    uint32_t format; /* TRACE_FORMAT_VERSION */
    /* A recent poll that found work unfinished: the ops of `stream` up to `index`. */
    struct page_poll {
        uint64_t time, index;
        uint32_t stream, thread, stack, entry;
    } poll;
    uint64_t faulted; /* when the kernel driver last told of a fault, ahead of any call; or 0 */
    uint32_t exit_unchecked; /* it chose to exit or exec, and could not see its work to the end */
    struct page_nccl {
        uint32_t directory; /* a chunk, or 0: see format/page_collectives.h */
        uint32_t in_calls;  /* how much of its work is WORK_IN_CALL */
        uint64_t changed;   /* when a call last began or returned */
    } nccl;
    uint64_t address; /* of the page, in its process */
    uint32_t counters_agreed, counters_lied;
    uint32_t counters_hidden; /* the launcher, which writes this, cannot read them */
};

/*
 * The device code that a thread is handing to the driver, which has no event until the call
 * returns. Valid while `loading_thread` is in a call that loads. Each text is cut short to fit.
 */
struct page_load {
    uint64_t address; /* 0 for a file */
    char path[504];
    char code[256]; /* as in the image event */
};

struct page {
    struct page_header header;
    uint8_t reserved[248 - sizeof(struct page_header)];
    uint64_t used; /* bytes of the file that are in use, or 0 for all of it */
    struct page_load load;
    uint32_t thread_stacks[PAGE_THREADS]; /* of each call in progress, or 0 */
    union {
        struct page_tests tests;
        uint8_t room_for_tests[2048];
    };
    uint32_t marks[PAGE_CONTEXTS][PAGE_STREAMS]; /* each row is registered with one context */
    struct page_stream streams[PAGE_STREAMS];
    struct page_thread threads[PAGE_THREADS];
    uint64_t error_counts[PAGE_ERRORS]; /* by error id */
    struct page_chunk chunks[];
};

/* Stored traces have these layouts, so a change needs a new format version. */
_Static_assert(sizeof(struct page_tests) <= 2048, "the tests have outgrown their room");
_Static_assert(sizeof(struct page) == 167936, "the page's layout has changed");
_Static_assert(sizeof(struct page_op) == 96, "an op's layout has changed");

/* A live page is a sparse file with room for all its chunks. Copies leave out the unused ones. */
static inline off_t page_file_used(int file)
{
    uint64_t used = 0;
    off_t size = lseek(file, 0, SEEK_END);
    if (size < 0 || pread(file, &used, sizeof used, offsetof(struct page, used)) != sizeof used)
        return size;
    return used >= sizeof(struct page) && used < (uint64_t)size ? (off_t)used : size;
}

static inline uint32_t page_op_size(const struct page_op *op)
{
    return (uint32_t)(sizeof *op + ((op->args_size + 7U) & ~7U) +
                      (op->has_counter ? sizeof(struct page_counter) : 0));
}

static inline void page_stream_hold(struct page_stream *stream, uint64_t held, int counted)
{
    stream->held = (uint32_t)held;
    stream->counted = (uint8_t)counted;
}

/* The newest op known to have finished, given the low 32 bits that the last mark wrote. */
static inline uint64_t page_stream_done(const struct page_stream *stream, uint32_t mark)
{
    uint64_t marked = __atomic_load_n(&stream->marked, __ATOMIC_ACQUIRE);
    uint64_t confirmed = __atomic_load_n(&stream->confirmed, __ATOMIC_ACQUIRE);
    uint32_t behind = (uint32_t)marked - mark;
    return marked > confirmed && behind < marked - confirmed ? marked - behind : confirmed;
}

#endif
