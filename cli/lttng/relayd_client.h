/*
 * A connection to lttng-relayd, over which files are written as streams.
 *
 * liblttng-ctl can only send a whole session there instead of the disk, and its consumer stalls
 * with the relay. This speaks version 2.4 of the relay's protocol, which later relays accept,
 * as for a snapshot, where nothing is asked of a stream's contents. Every wait is bounded.
 */
#ifndef CUTRACE_CLI_LTTNG_RELAYD_CLIENT_H
#define CUTRACE_CLI_LTTNG_RELAYD_CLIENT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Paths start with this where LTTng has a host name, so that a job's hosts stay together. */
#define RELAY_ROOT "cutrace"

struct relay_address {
    char host[256], path[256];
    unsigned control_port, data_port;
};

struct relay_link {
    int control, data;
};

struct relay_stream {
    uint64_t handle, packets;
};

/* net://HOST[:CONTROL_PORT[:DATA_PORT]][/PATH], with an IPv6 address in brackets. */
bool relay_address_parse(const char *url, struct relay_address *address, char **error);

/*
 * Call _deinit after a failure too. After any failure below, the link is of no more use. With
 * `in_haste`, the relay gets no longer for its first answer than for accepting the connection.
 */
bool relay_link_init(struct relay_link *link, const struct relay_address *address, bool in_haste,
                     char **error);
void relay_link_deinit(struct relay_link *link);

/* Creates the file, or empties it. `path` is relative to the relay's output folder. */
bool relay_stream_open(const struct relay_link *link, const char *path, struct relay_stream *stream,
                       char **error);
bool relay_stream_write(const struct relay_link *link, struct relay_stream *stream,
                        const char *bytes, size_t size, char **error);
/* Returns once the relay has written it all. */
bool relay_stream_close(const struct relay_link *link, const struct relay_stream *stream,
                        char **error);

#endif
