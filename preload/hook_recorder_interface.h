/* Between the hooks on compilers and NVML, and the part of the recorder that serves them. */
#ifndef CUTRACE_PRELOAD_HOOK_RECORDER_INTERFACE_H
#define CUTRACE_PRELOAD_HOOK_RECORDER_INTERFACE_H

#include "format/events.h"
#include "preload/recorder_interface.h"

#define COMPILER_OPTIONS_SIZE 2048

/* The strings and the log are the caller's. */
struct library_error {
    struct event_tool_error event; /* the recorder adds id, file, builtins, stack and launches */
    unsigned step;                 /* a later success of this step makes up for it */
    void *caller;
    uint64_t *frame; /* any address in the handler's frame */
};

struct hook_recorder {
    void (*failed)(struct library_error *failure);
    void (*succeeded)(enum library_kind library, unsigned step);
    /* Straight after the recorder has seen the end of the call. */
    void (*driver_returned)(const struct call *call, int result);
    void (*newer_client)(const struct call *call, struct event_newer_client *event);
    void (*stub_seen)(void);
};

#define HOOK_RECORDER "cutrace_hook_recorder"
extern EXPORTED const struct hook_recorder cutrace_hook_recorder;

#endif
