/* Between the hooks on other libraries and the part of the recorder that serves them. */
#ifndef CUTRACE_PRELOAD_HOOK_RECORDER_INTERFACE_H
#define CUTRACE_PRELOAD_HOOK_RECORDER_INTERFACE_H

#include "format/events.h"
#include "preload/recorder_interface.h"

#define COMPILER_OPTIONS_SIZE 2048
#define RUNTIME_WORDS 7 /* up to the kind of a cudaMemcpy2D */

/* The strings are the caller's. The recorder masks secrets in the options, in place. */
struct library_error {
    struct event_tool_error event; /* the recorder adds id, file, builtins, stack and launches */
    unsigned step;                 /* a later success of this step makes up for it */
    void *caller;
    uint64_t *frame; /* any address in the handler's frame */
};

struct library_success {
    enum library_kind library;
    unsigned step;
};

/* Straight after the recorder has seen the end of the call. */
struct driver_result {
    const struct call *call;
    int result;
    void *runtime; /* for cuInit: an address in the code that may be a CUDA runtime, or NULL */
};

struct newer_client {
    const struct call *call;
    struct event_newer_client event;
};

/* A call of a hooked runtime. */
struct runtime_result {
    const char *symbol;
    int result;
    const void *params; /* its first arguments, laid out as a struct */
    uint32_t stale_use; /* set by the recorder on entry, and handed back on return */
    bool is_outcome;    /* a failure or a retry that is to be recorded */
    bool driver_failed; /* during the call */
    void *caller;
    uint64_t *frame;
    bool
        awaits_retry; /* the recorder wants to hear of this function's successes; it updates this */
};

/* A call of cuBLAS, cuDNN or their kin. For a success, only the first four are set. */
struct math_result {
    const char *symbol;
    int result;
    void *caller;
    uint64_t *frame;
    const uint64_t *words; /* its arguments, but for floats */
    unsigned word_count;
    const char *path, *reason;
    const char *tensors; /* the sizes in the cuDNN graph that it belongs to, or empty */
    bool driver_failed;  /* during the call */
    bool has_own_log;    /* the program's, in which any question to the library would show */
    const void *copy;
    void *(*function)(const void *copy, const char *name); /* another of that copy's, or NULL */
};

/* Each takes the struct that its parameter is named for, so that with_stack() can call it. */
struct hook_recorder {
    void (*failed)(void *library_error);
    void (*succeeded)(void *library_success);
    void (*driver_returned)(void *driver_result);
    void (*newer_client)(void *newer_client);
    void (*runtime_entered)(void *runtime_result); /* if it may have a destroyed handle */
    void (*runtime_returned)(void *runtime_result);
    void (*stub_seen)(void *unused);
    void (*math_returned)(void *math_result);
};

#define HOOK_RECORDER "cutrace_hook_recorder"
extern EXPORTED const struct hook_recorder cutrace_hook_recorder;

#endif
