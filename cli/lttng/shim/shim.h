/* What the parts of the library that is preloaded into our daemons share. */
#ifndef CUTRACE_CLI_LTTNG_SHIM_SHIM_H
#define CUTRACE_CLI_LTTNG_SHIM_SHIM_H

#include "format/session_state.h"

#define EXPORT __attribute__((visibility("default")))

/* NULL except in the consumer. */
extern struct session_state *session_state;

/* With another release of LTTng than the one that we know, no buffer is touched. */
void blocked_ring_check_version(void);

/* The file is about to become a ring buffer. */
void blocked_ring_watch(int file);

#endif
