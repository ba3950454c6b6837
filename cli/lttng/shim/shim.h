/* What the parts of the library that is preloaded into our daemons share. */
#ifndef CUTRACE_CLI_LTTNG_SHIM_SHIM_H
#define CUTRACE_CLI_LTTNG_SHIM_SHIM_H

#include "format/session_state.h"

#define EXPORT __attribute__((visibility("default")))

/* NULL except in the consumer. */
extern struct session_state *session_state;

/* With a release of LTTng that we do not know, no buffer is touched. */
void blocked_ring_check_version(void);

/* The file is about to become a ring buffer. */
void blocked_ring_watch(int file);

/* Whether this LTTng can itself finish the packet of a writer that has died. */
bool watchdog_exists(void);

#endif
