/*
 * Where a process leaves a gap, or news of a signal, that it cannot write to a file. It is System V
 * shared memory, which takes no descriptor, no path and no room in /dev/shm. It is no part of the
 * trace.
 */
#ifndef CUTRACE_FORMAT_GAP_BOX_H
#define CUTRACE_FORMAT_GAP_BOX_H

#include <stdint.h>

#include "format/news.h"

#define ENV_GAP_BOX "CUTRACE_GAPS" /* the segment's id */

enum { GAP_BOX_LINES = 16, GAP_LINE_SIZE = 1024, GAP_BOX_SIGNALS = 64 };

struct boxed_signal {
    uint32_t serial; /* from 1, and written last */
    struct news_item news;
};

struct gap_box {
    char pages[256]; /* the run's folder: an id may be reused once its run has ended */
    uint32_t count;  /* of processes, also those that found no line */
    char lines[GAP_BOX_LINES][GAP_LINE_SIZE];
    uint32_t signal_count;
    struct boxed_signal signals[GAP_BOX_SIGNALS]; /* the latest */
};

#endif
