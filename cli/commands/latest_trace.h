/* The trace that a user means who names none. */
#ifndef CUTRACE_CLI_COMMANDS_LATEST_TRACE_H
#define CUTRACE_CLI_COMMANDS_LATEST_TRACE_H

#include "cli/options.h"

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

struct later_run {
    char *command; /* for g_free(); NULL if no such run is known */
    int64_t time;  /* when it began */
};

/* The last run in the working folder, if it began after that trace was finished. */
struct later_run latest_trace_later_run(const struct latest_trace *latest);

/* These two write to the user's cache, and ignore failures. This is for a trace that stays. */
void latest_trace_remember(const char *trace);
/* For a run that may leave none. Writes nothing unless an earlier trace could be taken for its. */
void latest_trace_note_run(const struct options *options);

#endif
