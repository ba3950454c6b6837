/* A place in a process's host code. */
#ifndef CUTRACE_ANALYZER_SYMBOLS_ADDRESS_H
#define CUTRACE_ANALYZER_SYMBOLS_ADDRESS_H

#include "format/events.h"

struct address {
    uint64_t value;
    const struct event_object *object; /* NULL outside any file, as in generated code */
};

#endif
