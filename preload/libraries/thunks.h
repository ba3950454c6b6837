/*
 * Numbered entry points that jump to a handler with the arguments and the stack as the caller left
 * them. One handler can so serve many functions, and learn from the number which one was called.
 */
#ifndef CUTRACE_PRELOAD_LIBRARIES_THUNKS_H
#define CUTRACE_PRELOAD_LIBRARIES_THUNKS_H

#include <stdint.h>

#define THUNKS 8192
#define THUNK_SIZE 16
#define THUNK_NUMBER_BITS 16

#pragma GCC visibility push(hidden)

extern const char thunks[THUNKS][THUNK_SIZE];
extern void *thunk_handlers[THUNKS];

/* A stack in one word, as a signal handler may pass a thunk before the last number was taken. */
extern __thread uint64_t thunk_numbers __attribute__((tls_model("initial-exec")));

#pragma GCC visibility pop

static inline unsigned thunk_take_number(void)
{
    uint64_t numbers = thunk_numbers;
    thunk_numbers = numbers >> THUNK_NUMBER_BITS;
    return numbers & ((1U << THUNK_NUMBER_BITS) - 1);
}

#endif
