/* Follows the output of a math library's call that failed, through its thread's next calls. */
#ifndef CUTRACE_PRELOAD_RECORDER_LIBRARIES_MATH_WATCH_H
#define CUTRACE_PRELOAD_RECORDER_LIBRARIES_MATH_WATCH_H

#include "preload/recorder/dispatch.h"
#include "preload/recorder/libraries/math_arguments.h"

#pragma GCC visibility push(hidden)

void math_watch_failure(uint32_t error, bool is_new, const struct math_operands *operands);
/* For each call of the driver's that succeeds while the thread `watches_output`. */
void math_watch_call(struct record *record);

#pragma GCC visibility pop

#endif
