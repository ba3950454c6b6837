/* The LTTng session, driven through liblttng-ctl. Any of these calls can hang with the daemon. */
#ifndef CUTRACE_CLI_LTTNG_SESSION_H
#define CUTRACE_CLI_LTTNG_SESSION_H

#include "format/session_state.h"

/* How many buffers each channel has. */
unsigned session_buffer_count(void);

bool session_start(const char *output, const struct session_state *session_state, char **error);

/* Returns once every event is in the trace. After a failure, the error says what is missing. */
bool session_stop(const struct session_state *session_state, char **error);

/* Fails if a resource limit leaves no room to record. */
bool session_check_limits(char **error);

/* A sentence, to be freed, if a file in `output` has grown to the size limit; otherwise NULL. */
char *session_find_full_file(const char *output);

#endif
