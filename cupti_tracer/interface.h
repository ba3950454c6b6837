/* Between the recorder and the CUPTI tracer, which needs only libc. */
#ifndef CUTRACE_CUPTI_TRACER_INTERFACE_H
#define CUTRACE_CUPTI_TRACER_INTERFACE_H

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>

#include "format/events.h"

#define RUNTIME_FUNCTIONS 1024
#define RANGE_TEXT_SIZE 256

struct runtime_function {
    char name[64]; /* as the user writes it */
    unsigned id;   /* below RUNTIME_FUNCTIONS */
};

/* Symbols are like cudaMemcpy_ptds_v7000, and nvcc's stubs call __cudaLaunchKernel. */
static inline void runtime_function_name(struct runtime_function *function, const char *symbol)
{
    symbol += strspn(symbol, "_");
    snprintf(function->name, sizeof function->name, "%.*s", (int)strcspn(symbol, "_"), symbol);
}

struct runtime_return {
    const struct runtime_function *function;
    int result;
    /* Both are CUPTI's, and may be invalid. */
    const void *params;
    const char *symbol;
};

/* What the recorder offers. Any thread may call these. */
struct cupti_tracer_host {
    void (*runtime_entered)(const struct runtime_function *function, const void *params);
    void (*runtime_returned)(const struct runtime_return *returned);
    void (*range)(const struct event_range *event);
    void (*kernel_time)(const struct event_kernel_time *event);
};

/* The copy of CUPTI in use, or why there is none. */
struct cupti_status {
    enum cupti_state state;
    int code;
    char path[PATH_MAX];
    char detail[1024];
    uintptr_t start, size; /* of its code in memory */
};

/* But for `follows` and the ranges, the recorder calls these from one thread at a time. */
struct cupti_tracer {
    bool (*load)(int driver_version, struct cupti_status *status);
    bool (*attach)(bool with_times, struct cupti_status *status);
    /* Whether it hears of the runtime function with that symbol, once it is attached. */
    bool (*follows)(const char *symbol);
    void (*flush_times)(void);
    void (*stop_times)(void);
    /* Leaves CUPTI to the copy that holds the address `function`. */
    void (*detach)(const void *function);
    /* The calling thread's open ranges, or 0. Only recent ids still have a text. */
    uint32_t (*range_id)(void);
    void (*range_text)(uint32_t id, char text[RANGE_TEXT_SIZE]);
};

#define CUPTI_TRACER_OPEN "cutrace_cupti_tracer_open"
__attribute__((visibility("default"))) const struct cupti_tracer *
cutrace_cupti_tracer_open(const struct cupti_tracer_host *host);

#endif
