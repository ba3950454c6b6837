/* What the parts of the library that is preloaded into our daemons share. */
#ifndef CUTRACE_CLI_LTTNG_SHIM_SHIM_H
#define CUTRACE_CLI_LTTNG_SHIM_SHIM_H

#include "format/session_state.h"

#define EXPORT __attribute__((visibility("default")))

/* NULL except in the consumer. */
extern struct session_state *session_state;

/* blocked_ring.c: the file is about to become a ring buffer. */
void stalls_watch(int file);

#endif
