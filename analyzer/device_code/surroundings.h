/* Where the process that faulted had its tools and files. */
#ifndef CUTRACE_ANALYZER_DEVICE_CODE_SURROUNDINGS_H
#define CUTRACE_ANALYZER_DEVICE_CODE_SURROUNDINGS_H

#include "common/arena.h"

struct surroundings {
    GHashTable *variables; /* values, by name */
    GPtrArray *libraries;  /* paths */
    const char *folder;    /* its working folder */
};

#endif
