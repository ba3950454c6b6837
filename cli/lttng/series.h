/*
 * Which LTTng this is. Its libraries keep their sonames from series to series, so an upgrade can
 * change that under a finished build, and everything is decided at run time.
 */
#ifndef CUTRACE_CLI_LTTNG_SERIES_H
#define CUTRACE_CLI_LTTNG_SERIES_H

#include <stdbool.h>

/* With what each has changed for cutrace. */
enum series {
    SERIES_2_13 = 13,
    SERIES_2_14, /* a daemon's sockets can lie anywhere, also root's; the metadata has no timer */
    SERIES_2_15, /* a packet has one writer at a time, and a watchdog frees that of a dead one */
    SERIES_2_16,
};

/* Of the liblttng-ctl that is loaded. A later one counts as the last that we know. */
enum series series_loaded(void);

/* The session daemon that goes with that library, for g_free(); or NULL. */
char *series_find_daemon(const char *libraries, char **error);

/* Like "2.13.9", for g_free(); or NULL. */
char *series_ask_version(const char *daemon);

/* Whether the version is of one of the series in a list like "2.13/2.14". */
bool series_is_among(const char *version, const char *list);

#endif
