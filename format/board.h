/*
 * The board: a file in shared memory through which the keeper, the consumer and the recorded
 * processes of one run see each other. It is no part of the trace.
 */
#ifndef CUTRACE_FORMAT_BOARD_H
#define CUTRACE_FORMAT_BOARD_H

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

#define BOARD_FILE "board" /* in the daemon's home */
#define BOARD_FROM_PAGES "../lttng/" BOARD_FILE
#define SOCKETS_FROM_PAGES "/../lttng/.lttng"

/* For root, the daemon and liblttng-ctl both ignore LTTNG_HOME and put their sockets here. */
#define SYSTEM_SOCKETS "/var/run/lttng"

#define TRACER_SONAME "liblttng-ust.so.1"
/* The recorder's export that must run between the relocation of that and its constructors. */
#define RECORDER_PREPARE "cutrace_recorder_prepare"

/* In the daemons' working folder: room for a first process, should the disk fill before it. */
#define SPARE_FILE ".spare"

#define BOARD_WRITERS 2048

/* A thread that writes events. It never unlocks `life`, so the kernel marks its end there. */
struct board_writer {
    _Alignas(64) pthread_mutex_t life;
    uint32_t writing; /* events that it is in the middle of */
    uint32_t written;
};

struct board {
    /* From the keeper. */
    uint64_t ctf_limit;      /* bytes that the CTF folder may take */
    uint64_t flow_file_size; /* the most that one flow file holds */
    uint64_t reserve;        /* bytes of disk that it holds back until the end */
    bool system_sockets;     /* our daemon runs as root, where a system daemon would */
    bool refusing;           /* the trace has no room for another process */
    bool stopping;           /* the command has ended */

    /* From the consumer. */
    bool disk_full;  /* it had to give up writing */
    bool stalled;    /* some buffer holds a packet that was never finished */
    uint32_t waits;  /* for room on the disk */
    uint32_t rounds; /* of looking for unfinished packets */

    /* From the recorded processes. */
    bool jammed;               /* the latest could not join while the consumer waited for room */
    uint32_t refused;          /* processes */
    uint32_t torn;             /* threads that died in an event, and whose places were reused */
    uint32_t unlisted_writing; /* events in progress, of threads that found no place */
    uint32_t writer_count;     /* places that have ever been used */
    struct board_writer writers[BOARD_WRITERS];
};

#define BOARD_GET(field) __atomic_load_n(&(field), __ATOMIC_ACQUIRE)
#define BOARD_SET(field, value) __atomic_store_n(&(field), (value), __ATOMIC_RELEASE)

static inline bool board_writer_lives(const struct board_writer *writer)
{
    enum { OWNER_BITS = 0x3fffffff };
    return BOARD_GET(writer->life.__data.__lock) & OWNER_BITS;
}

static inline uint32_t board_writer_count(const struct board *board)
{
    uint32_t count = BOARD_GET(board->writer_count);
    return count < BOARD_WRITERS ? count : BOARD_WRITERS;
}

/* Whether some thread has died in the middle of an event. */
static inline bool board_shows_torn_event(const struct board *board)
{
    for (uint32_t i = 0, count = board_writer_count(board); i < count; i++)
        if (!board_writer_lives(&board->writers[i]) && BOARD_GET(board->writers[i].writing))
            return true;
    return BOARD_GET(board->torn);
}

#endif
