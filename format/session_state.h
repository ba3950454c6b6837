/*
 * A file in shared memory through which the supervisor, LTTng's consumer and the recorded processes
 * of one run see each other. It is no part of the trace.
 */
#ifndef CUTRACE_FORMAT_SESSION_STATE_H
#define CUTRACE_FORMAT_SESSION_STATE_H

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

#include "format/trace_layout.h"

#define SESSION_FILE "session-state" /* in the daemon's home */
#define SESSION_FROM_PAGES "../lttng/" SESSION_FILE
#define DAEMON_SOCKETS ".lttng" /* there too */
#define SOCKETS_FROM_PAGES "/../lttng/" DAEMON_SOCKETS

/* For root, the daemon and liblttng-ctl of 2.13 ignore LTTNG_HOME and put their sockets here. */
#define SYSTEM_SOCKETS "/var/run/lttng"

#define UST_SONAME "liblttng-ust.so.1"
/* The recorder's export that must run between the relocation of that and its constructors. */
#define RECORDER_PREPARE "cutrace_recorder_prepare"

/* In the daemons' working folder: room for a first process, should the disk fill before it. */
#define SPARE_FILE ".spare"

#define SESSION_WRITERS 2048

/* A thread that writes events. It never unlocks `life`, so the kernel marks its end there. */
struct session_state_writer {
    _Alignas(64) pthread_mutex_t life;
    uint32_t writing; /* events that it is in the middle of */
    uint32_t written;
    uint32_t buffer; /* the one that it has claimed, from 1; or 0 */
};

struct session_state {
    /* From the supervisor. */
    uint64_t ctf_limit;      /* bytes that the CTF folder may take */
    uint64_t flow_file_size; /* the most that one flow file holds */
    uint64_t reserve;        /* bytes of disk that it holds back until the end */
    uint32_t arrivals_max;   /* the trace has no room for processes that arrive later */
    uint32_t claimable;      /* buffers, if a writer has to claim one; or 0 */
    bool system_sockets;     /* our daemon runs as root, where a system daemon would */
    bool stopping;           /* the command has ended */

    /* From the consumer. */
    bool disk_full;   /* it had to give up writing */
    bool stalled;     /* some buffer holds a packet that was never finished */
    uint32_t waits;   /* for room on the disk */
    uint32_t rounds;  /* of looking for unfinished packets */
    bool other_lttng; /* it is not a release whose buffers we can repair */

    /* From the recorded processes. */
    bool attach_blocked;       /* the latest could not join while the consumer waited for room */
    uint32_t arrivals;         /* processes that have asked to be recorded */
    uint32_t own_lttng;        /* processes that came with an LTTng-UST, and stay connected */
    uint32_t refused;          /* processes */
    uint32_t torn;             /* threads that died in an event, and whose places were reused */
    uint32_t unlisted_writing; /* events in progress, of threads that found no place */
    uint32_t writer_count;     /* places that have ever been used */
    struct {
        _Alignas(64) uint32_t writer; /* its place, from 1; or 0 */
    } claims[TRACE_BUFFERS];
    struct session_state_writer writers[SESSION_WRITERS];
};

#define SESSION_GET(field) __atomic_load_n(&(field), __ATOMIC_ACQUIRE)
#define SESSION_SET(field, value) __atomic_store_n(&(field), (value), __ATOMIC_RELEASE)

/* From the word that the kernel clears. A writer checks this against its own id before it writes.
 */
static inline int session_state_writer_owner(const struct session_state_writer *writer)
{
    enum { OWNER_BITS = 0x3fffffff };
    return SESSION_GET(writer->life.__data.__lock) & OWNER_BITS;
}

static inline bool session_state_writer_lives(const struct session_state_writer *writer)
{
    return session_state_writer_owner(writer) != 0;
}

static inline uint32_t session_state_writer_count(const struct session_state *session_state)
{
    uint32_t count = SESSION_GET(session_state->writer_count);
    return count < SESSION_WRITERS ? count : SESSION_WRITERS;
}

/* Whether some thread has died in the middle of an event. */
static inline bool session_state_shows_torn_event(const struct session_state *session_state)
{
    for (uint32_t i = 0, count = session_state_writer_count(session_state); i < count; i++)
        if (!session_state_writer_lives(&session_state->writers[i]) &&
            SESSION_GET(session_state->writers[i].writing))
            return true;
    return SESSION_GET(session_state->torn);
}

#endif
