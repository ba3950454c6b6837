/* Joins the run's LTTng session, and leaves no thread or descriptor in the program. */
#ifndef CUTRACE_RECORDER_ATTACH_H
#define CUTRACE_RECORDER_ATTACH_H

#include "format/board.h"

#pragma GCC visibility push(hidden)

extern struct board *board; /* NULL until attach(), or if the run has ended */

/* Afterwards the tracepoints are enabled, unless it failed. A forked child inherits the result. */
void attach(void);
void attach_report_failure(void);

/* writers.c */
extern __thread struct board_writer *this_writer;
void writers_watch_forks(void);
bool writer_begin_slowly(void);

#pragma GCC visibility pop

/* Around an event, so that the consumer can tell a writer that died in it from a slow one. */
static inline bool writer_begin(void)
{
    struct board_writer *writer = this_writer;
    if (!writer || BOARD_GET(board->stopping))
        return writer_begin_slowly();
    BOARD_SET(writer->writing, writer->writing + 1);
    return true;
}

static inline void writer_end(void)
{
    struct board_writer *writer = this_writer;
    if (!writer) {
        __atomic_sub_fetch(&board->unlisted_writing, 1, __ATOMIC_SEQ_CST);
        return;
    }
    BOARD_SET(writer->writing, writer->writing - 1);
    BOARD_SET(writer->written, writer->written + 1);
}

#endif
