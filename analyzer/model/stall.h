/*
 * A sighting is what the launcher saw in a process's progress page at one moment, and for how long
 * it had been so. It is stored as JSON. Times and durations are in nanoseconds.
 */
#ifndef CUTRACE_ANALYZER_MODEL_STALL_H
#define CUTRACE_ANALYZER_MODEL_STALL_H

#include "analyzer/model/model.h"

#define SIGHTING_SUFFIX ".stall"
/* In the trace of a run that is still going: the processes that are stuck right now. */
#define TRACE_LIVE "live"

enum trigger {
    TRIGGER_TIMEOUT, /* --hang-timeout */
    TRIGGER_SIGNAL,  /* the launcher got SIGINT or SIGTERM */
    TRIGGER_END,     /* something else ended the process */
    TRIGGER_LIVE,
};

/* clang-format off */

/*
 * `stalled` is for how long nothing was seen to finish, and `stuck` that this was long enough to
 * call it a hang. `resumed` is the stall's whole length, if it ended. `killed` is for --hang-kill.
 * `usual` is the longest stall that the process had come out of.
 */
#define FIELDS_sighting(F) F(U64, process) F(U32, trigger) F(U32, signal) F(U64, time) \
    F(U64, stalled) F(U32, stuck) F(U64, resumed) F(U32, killed) F(U64, usual)
/*
 * A stream with unconfirmed work, as in a snapshot. `marked` says that a mark has yet to land, which
 * proves that the work is unfinished, and `moving` that some finished during the stall. `behind`
 * counts the launches and copies that a mark holds back.
 */
#define FIELDS_sighted_stream(F) F(U32, stream) F(U32, kind) F(U32, context) F(U64, done) \
    F(U64, queued) F(U64, unlisted) F(U32, marked) F(U32, moving) F(U64, behind)
/* A thread in a driver call, or one that keeps polling. `stream` is 0 if it may wait for any. */
#define FIELDS_sighted_thread(F) F(U32, thread) F(STR, call) F(U32, stream) F(U32, stack) \
    F(U64, waited)

struct sighted_stream { FIELDS_sighted_stream(EVENT_MEMBER) };
struct sighted_thread { FIELDS_sighted_thread(EVENT_MEMBER) };

struct sighting {
    FIELDS_sighting(EVENT_MEMBER)
    GPtrArray *streams, *threads;
    GPtrArray *ops; /* struct event_snapshot_op, in each stream's order */
};

/* clang-format on */

struct sighting *sighting_create(struct arena *arena);
/* A reader never sees half of the file. */
bool sighting_write(const struct sighting *sighting, const char *path);

/* Those of the process, earliest first. A damaged one is left out, and counted if asked. */
const GPtrArray *sightings_read(struct arena *arena, const struct process *process,
                                unsigned *damaged);

/* Whether --hang-kill ended the process for a hang of its own. */
bool sightings_end_in_kill(struct arena *arena, const struct process *process);

enum waiting {
    WAITING_NOT, /* the call can be slow for reasons of its own */
    WAITING_FOR_WORK,
    WAITING_IF_BLOCKED, /* a launch, which waits when its stream is full or launches block */
};

enum waiting call_waiting(const char *call);

#endif
