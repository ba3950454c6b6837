/* Reads CTF with Babeltrace. */
#ifndef CUTRACE_ANALYZER_READ_CTF_BABELTRACE_H
#define CUTRACE_ANALYZER_READ_CTF_BABELTRACE_H

#include "analyzer/read/load.h"

/* Of the library that is loaded, like "2.0.4", for g_free(). */
char *ctf_library_version(void);

bool ctf_load_plugins(char **error);

/* Hands over the folders' events in the order of time, up to the first that cannot be read. */
bool ctf_read(const GPtrArray *folders, event_handler *handle, void *data, char **error);

#endif
