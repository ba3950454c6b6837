/* Joins the run's LTTng session, and leaves no thread or descriptor in the program. */
#ifndef CUTRACE_PRELOAD_RECORDER_LTTNG_UST_ATTACH_H
#define CUTRACE_PRELOAD_RECORDER_LTTNG_UST_ATTACH_H

#include "format/session_state.h"

#pragma GCC visibility push(hidden)

extern struct session_state *session_state; /* NULL until attach(), or if the run has ended */

/* Afterwards the tracepoints are enabled, unless it failed. A forked child inherits the result. */
void attach(void);
void attach_report_failure(void);

/* ust_hooks.c */
void ust_share_buffers(void); /* among the CPUs, which may be many more */
void ust_before_fork(void);
void ust_after_fork_in_parent(void);
void ust_after_fork_in_child(void);

/* writer_slots.c */
extern __thread struct session_state_writer *this_writer;
void writers_watch_forks(void);
bool writer_begin_slowly(void);
unsigned writer_claim_buffer(unsigned wanted); /* until writer_end() */

#pragma GCC visibility pop

/* Around an event, so that the consumer can tell a writer that died in it from a slow one. */
static inline bool writer_begin(void)
{
    struct session_state_writer *writer = this_writer;
    if (!writer || SESSION_GET(session_state->stopping))
        return writer_begin_slowly();
    SESSION_SET(writer->writing, writer->writing + 1);
    return true;
}

static inline void writer_end(void)
{
    struct session_state_writer *writer = this_writer;
    if (!writer) {
        __atomic_sub_fetch(&session_state->unlisted_writing, 1, __ATOMIC_SEQ_CST);
        return;
    }
    if (writer->buffer) {
        SESSION_SET(session_state->claims[writer->buffer - 1].writer, 0);
        writer->buffer = 0;
    }
    SESSION_SET(writer->writing, writer->writing - 1);
    SESSION_SET(writer->written, writer->written + 1);
}

#endif
