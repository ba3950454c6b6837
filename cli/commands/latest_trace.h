/* The trace that a user means who names none. */
#ifndef CUTRACE_CLI_COMMANDS_LATEST_TRACE_H
#define CUTRACE_CLI_COMMANDS_LATEST_TRACE_H

#include <stdbool.h>
#include <stdint.h>

struct latest_trace {
    char *path;   /* for g_free(); NULL if there is none */
    int64_t time; /* when it was begun or finished, in nanoseconds since 1970 */
    bool running; /* on this machine */
    bool encloses_us;
};

/* Inside a run, its own. Otherwise the newest that lies in the working folder or was made there. */
struct latest_trace latest_trace_find(void);

/* For a trace of -o that does not lie in the working folder. Failures are ignored. */
void latest_trace_remember(const char *trace);

#endif
