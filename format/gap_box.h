/*
 * Where a process leaves a gap that it cannot write to a file. It is System V shared memory, which
 * takes no descriptor, no path and no room in /dev/shm. It is no part of the trace.
 */
#ifndef CUTRACE_FORMAT_GAP_BOX_H
#define CUTRACE_FORMAT_GAP_BOX_H

#include <stdint.h>

#define ENV_GAP_BOX "CUTRACE_GAPS" /* the segment's id */

enum { GAP_BOX_LINES = 16, GAP_LINE_SIZE = 1024 };

struct gap_box {
    char pages[256]; /* the run's folder: an id may be reused once its run has ended */
    uint32_t count;  /* of processes, also those that found no line */
    char lines[GAP_BOX_LINES][GAP_LINE_SIZE];
};

#endif
