/* What the preloaded object overheard of a fault, for the recorder to write down. */
#ifndef CUTRACE_PRELOAD_FAULT_RECORD_INTERFACE_H
#define CUTRACE_PRELOAD_FAULT_RECORD_INTERFACE_H

#include <stdbool.h>

#include "format/events.h"

struct fault_record {
    bool several; /* contexts had a fault */
    bool has_access, has_exception;
    struct event_snapshot_access access;
    struct event_snapshot_exception exception;
    uint64_t assertions;
    char assertion[4096]; /* a template's name makes it long */
};

#endif
