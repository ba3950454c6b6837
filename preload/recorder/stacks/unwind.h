/* Finds the return addresses above one of the program's calls. */
#ifndef CUTRACE_PRELOAD_RECORDER_STACKS_UNWIND_H
#define CUTRACE_PRELOAD_RECORDER_STACKS_UNWIND_H

#include "preload/recorder/stacks/unwinder.h"

#define FRAMES_MAX 96

#pragma GCC visibility push(hidden)

/*
 * Returns their hash, which is 0 if this thread has not lately been the same way, and sets the
 * record's `path`. Takes no lock.
 */
uint64_t unwind_recall(struct record *record);

/* Whether its innermost `frames` are above `args`, which is where the path was recalled before. */
bool unwind_is_at(const struct path *path, const uint64_t *args, uint32_t frames);

/* Returns their hash, and how many there are in `count`. */
uint64_t unwind(const struct record *record, uint64_t frames[FRAMES_MAX], uint32_t *count);

/* signal_frames.c */
bool stack_is_for_signals(void); /* the alternate one. Takes next to no room on it */
/* `frame` is on the stack that the program was using, which this may not be. */
bool stack_in_signal_handler(const void *frame);

#pragma GCC visibility pop

#endif
