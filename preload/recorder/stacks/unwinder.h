/* Walks the thread's own stack: with libunwind on x86-64, and with libgcc on aarch64. */
#ifndef CUTRACE_PRELOAD_RECORDER_STACKS_UNWINDER_H
#define CUTRACE_PRELOAD_RECORDER_STACKS_UNWINDER_H

#include <signal.h>

#include "preload/recorder/dispatch.h"

enum answer { NO, YES, CANNOT_TELL };

#define UNWINDER_DEPTH_MAX 100000

#pragma GCC visibility push(hidden)

/* Return addresses, innermost first. They may begin with its own. */
int stack_addresses(void **addresses, int size);

/* Where each of these return addresses is saved. The frames before the first are passed over. */
bool stack_find_places(struct words frames, const uint64_t **places);

enum answer stack_has_signal_frame(void);

/* A word that the kernel puts on the stack when it runs this handler, or 0 if that is none. */
uint64_t signal_frame_sign(const struct sigaction *action);

/* libunwind_no_pipe.c. Without it, a stack is its innermost frame. */
bool libunwind_is_usable(void);

#pragma GCC visibility pop

#endif
