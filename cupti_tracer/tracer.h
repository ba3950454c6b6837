/* The tracer's own parts. */
#ifndef CUTRACE_CUPTI_TRACER_TRACER_H
#define CUTRACE_CUPTI_TRACER_TRACER_H

#include "cupti_tracer/abi.h"
#include "cupti_tracer/interface.h"

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define RANGE_NAME_SIZE 96

struct cupti {
#define DECLARE_FUNCTION(name, ...) int (*(name))(__VA_ARGS__);
    CUPTI_FUNCTIONS(DECLARE_FUNCTION)
#undef DECLARE_FUNCTION
    uintptr_t start, size;
};

#pragma GCC visibility push(hidden)

extern const struct cupti_tracer_host *host; /* NULL until the recorder has opened the tracer */
extern struct cupti cupti;

/* find_cupti.c: fills in `path`, or `detail` if there is no copy that suits. */
bool search_cupti(int driver_version, struct cupti_status *status, bool *is_loaded);

/* load.c */
bool library_load(int driver_version, struct cupti_status *status);
bool library_holds(const void *address);

/* callbacks.c. These and times_start() return CUPTI's result, and name the call that gave it. */
int callbacks_start(const char **call);
bool callbacks_follow(const char *symbol);
void callbacks_stop(void);

/* kernel_times.c */
int times_start(const char **call);
void times_flush(void);
void times_stop(void);

/* nvtx_ranges.c */
void range_push(const char *name);
void range_pop(void);
uint64_t range_start(const char *name);
void range_end(uint64_t id);
uint32_t range_id(void);
void range_text(uint32_t id, char text[RANGE_TEXT_SIZE]);

#pragma GCC visibility pop

#endif
