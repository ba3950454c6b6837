/* What the recorder knows above the driver: the CUPTI tracer, runtime calls and NVTX ranges. */
#ifndef CUTRACE_PRELOAD_RECORDER_LIBRARIES_CUPTI_H
#define CUTRACE_PRELOAD_RECORDER_LIBRARIES_CUPTI_H

#include "cupti_tracer/interface.h"
#include "preload/recorder/dispatch.h"

/*
 * Calls above the driver are counted under entries of their own, in records without an `api`: the
 * runtime's by CUPTI's ids, then the runtime's that a hook saw, CUPTI's own, and the math
 * libraries'.
 */
#define FIRST_RUNTIME_ENTRY (ENTRY_COUNT + 8)
#define CUPTI_ENTRY (FIRST_RUNTIME_ENTRY + 2 * RUNTIME_FUNCTIONS)
#define MATH_ENTRY (CUPTI_ENTRY + 1)

struct cupti_tracing {
    const struct cupti_tracer *tracer; /* NULL unless it is wanted */
    bool attached;
    uintptr_t cupti_start, cupti_size;
    uintptr_t theirs_start, theirs_size; /* of the copy that the program has attached */
};

#pragma GCC visibility push(hidden)

/* cupti_control.c */
extern struct cupti_tracing tracing;
void cupti_tracer_start(void); /* if the user asked for it */
void cupti_tracer_flush(void);
/* Gives CUPTI up if the program's call needs that. A forked child has nothing to give. */
void cupti_tracer_yield(const char *call, const void *function, bool must);
const char *cupti_tracer_path(void);
bool cupti_tracer_excludes(const void *function);
/* What gives away another tool that has CUPTI or would be disturbed by it, or NULL. */
const char *cupti_rival(void);

/* runtime_handles.c. `params` are the call's arguments, laid out as a struct. 0 if there is none.
 */
uint64_t runtime_destroyed_stream(const char *call, const uint64_t *params);

/* runtime_calls.c */
extern const struct cupti_tracer_host cupti_tracer_host;
void stray_log_emit(struct thread *thread);

#pragma GCC visibility pop

static inline bool is_in_cupti(const void *address)
{
    return (uintptr_t)address - tracing.cupti_start < tracing.cupti_size;
}

static inline bool is_in_any_cupti(const void *address)
{
    return is_in_cupti(address) || (uintptr_t)address - tracing.theirs_start < tracing.theirs_size;
}

static inline uint32_t range_current(void)
{
    const struct cupti_tracer *tracer = LOAD(tracing.tracer);
    return tracer ? tracer->range_id() : 0;
}

static inline const char *range_describe(uint32_t id, char text[RANGE_TEXT_SIZE])
{
    if (!id)
        return "";
    tracing.tracer->range_text(id, text);
    return text;
}

/* A call that was in progress at a hand-over is never heard to return. */
static inline const char *runtime_call_of(const struct thread *thread)
{
    return LOAD(tracing.attached) ? thread->runtime.call : NULL;
}

#endif
