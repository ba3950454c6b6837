/*
 * A stall is GPU work that stood still while the launcher watched. Its file is gzipped, and holds a
 * struct stall_header, the names of the entry points, and a copy of the page with its chunks.
 */
#ifndef CUTRACE_FORMAT_STALL_FILE_H
#define CUTRACE_FORMAT_STALL_FILE_H

#include "format/page.h"
#include "format/time_units.h"

/* KEY-NUMBER.stall.gz in the pages folder, where KEY is the process's, in 16 hex digits. */
#define STALL_SUFFIX ".stall.gz"
/* In the trace of a run that is still going: KEY.stall.gz for each process that is stuck now. */
#define TRACE_LIVE "live"

#define STALL_MAGIC 0x336c617473747563ULL /* "cutstal3" */

/* Work stands still while the driver writes a core dump. Past this, the driver itself is stuck. */
#define DUMP_TIME_MAX (60 * SECOND)

enum { ENTRY_NAME_SIZE = 64, ENTRY_NAMES_MAX = UINT16_MAX };

/* Why the launcher stored the stall. */
enum trigger {
    TRIGGER_TIMEOUT, /* --hang-timeout */
    TRIGGER_SIGNAL,  /* the launcher got SIGINT or SIGTERM */
    TRIGGER_END,     /* something else ended the process */
    TRIGGER_LIVE,
};

/*
 * In nanoseconds, `time` is when the page was copied, `stalled` for how long nothing had been seen
 * to finish, `resumed` the stall's whole length if it ended, and `usual` the longest stall that the
 * process had come out of. `stuck` says that the launcher's limit had passed, and `killed` that
 * --hang-kill acted on it.
 */
#define STALL_TIMINGS(F)                                                                           \
    F(U64, time)                                                                                   \
    F(U64, stalled)                                                                                \
    F(U64, resumed) F(U64, usual) F(U32, trigger) F(U32, signal) F(U32, stuck) F(U32, killed)

struct stall_header {
    uint64_t magic;
    STALL_TIMINGS(EVENT_MEMBER)
    uint64_t polling_since; /* when a thread began to repeat the page's poll, or 0 */
    uint32_t name_count;    /* a page names entry points by number, which differs between builds */
    uint32_t chunk_count;
    uint8_t moving[PAGE_STREAMS]; /* by slot: some of its work finished during the stall */
};

_Static_assert(sizeof(struct stall_header) == 72 + PAGE_STREAMS, "a stall's layout has changed");

#endif
