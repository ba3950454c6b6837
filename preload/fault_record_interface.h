/* What the preloaded object overheard of a fault, for the recorder to write down. */
#ifndef CUTRACE_PRELOAD_FAULT_RECORD_INTERFACE_H
#define CUTRACE_PRELOAD_FAULT_RECORD_INTERFACE_H

#include <stdbool.h>

#include "format/events.h"

struct fault_record {
    bool several; /* contexts had a fault */
    bool has_access;
    struct event_snapshot_access access;
    struct event_snapshot_exception exception; /* if its `status` is set */
    struct event_snapshot_assertion assertion; /* if its `count` is; the texts are those below */
    char text[512], file[512], function[256];
};

#endif
