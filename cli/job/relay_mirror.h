/* Keeps a copy of a trace folder on a relay, which can append to a file or write it anew. */
#ifndef CUTRACE_CLI_JOB_RELAY_MIRROR_H
#define CUTRACE_CLI_JOB_RELAY_MIRROR_H

#include "cli/lttng/relayd_client.h"

struct mirror;

/* Borrows its arguments. `name` is the copy's path on the relay. */
struct mirror *mirror_create(const struct relay_address *address, const char *trace,
                             const char *name);
void mirror_destroy(struct mirror *mirror);

/* Sends what is new in a growing trace. After a failure, the next call starts over. */
bool mirror_update(struct mirror *mirror);

/* Sends the rest. True once the relay has written all of it. */
bool mirror_complete(struct mirror *mirror, char **error);

#endif
