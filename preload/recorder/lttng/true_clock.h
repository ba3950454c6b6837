/* A preloaded library such as libfaketime shifts the program's clocks, but must not shift ours. */
#ifndef CUTRACE_PRELOAD_RECORDER_LTTNG_TRUE_CLOCK_H
#define CUTRACE_PRELOAD_RECORDER_LTTNG_TRUE_CLOCK_H

#pragma GCC visibility push(hidden)

/* Makes the recorder and LTTng-UST call libc's own clock_gettime. */
void true_clock_bind(void);

#pragma GCC visibility pop

#endif
