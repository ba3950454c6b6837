/* How the preloaded object tells the recorder of the program's own calls into CUPTI. */
#ifndef CUTRACE_PRELOAD_CUPTI_WATCHER_INTERFACE_H
#define CUTRACE_PRELOAD_CUPTI_WATCHER_INTERFACE_H

#include "preload/recorder_interface.h"

enum cupti_use {
    CUPTI_SUBSCRIBES,
    CUPTI_UNSUBSCRIBES,
    CUPTI_PROFILES, /* needs CUPTI to itself, though it may not have subscribed */
    CUPTI_FINALISES,
    CUPTI_OTHER,
};

struct cupti_call {
    enum cupti_use use;
    const char *name, *path;
    void *function, *caller;
    uintptr_t start, size; /* of the copy in memory */
};

struct cupti_watcher {
    void (*before)(const struct cupti_call *call);
    void (*after)(const struct cupti_call *call, int result);
};

#define CUPTI_WATCHER "cutrace_cupti_watcher"
EXPORTED extern const struct cupti_watcher cutrace_cupti_watcher;

#endif
