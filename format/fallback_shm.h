/*
 * Where a process leaves a gap, or news of a signal, that it cannot write to a file. It is System V
 * shared memory, which takes no descriptor, no path and no room in /dev/shm. It is no part of the
 * trace.
 */
#ifndef CUTRACE_FORMAT_FALLBACK_SHM_H
#define CUTRACE_FORMAT_FALLBACK_SHM_H

#include <stdint.h>

#include "format/process_event.h"

#define ENV_FALLBACK_SHM "CUTRACE_GAPS" /* the segment's id */

enum { FALLBACK_SHM_LINES = 16, GAP_LINE_SIZE = 1024, FALLBACK_SHM_SIGNALS = 64 };

struct boxed_signal {
    uint32_t serial; /* from 1, and written last */
    struct process_event event;
};

struct fallback_shm {
    char pages[256]; /* the run's folder: an id may be reused once its run has ended */
    uint32_t count;  /* of processes, also those that found no line */
    char lines[FALLBACK_SHM_LINES][GAP_LINE_SIZE];
    uint32_t signal_count;
    struct boxed_signal signals[FALLBACK_SHM_SIGNALS]; /* the latest */
};

#endif
