/*
 * Babeltrace takes every file in a folder, and refuses all if one ends in half a packet. So it is
 * shown staging folders with just the packets wanted.
 */
#ifndef CUTRACE_ANALYZER_READ_CTF_PACKET_FILTER_H
#define CUTRACE_ANALYZER_READ_CTF_PACKET_FILTER_H

#include <limits.h>
#include <stdint.h>

#include "common/arena.h"

enum { ALL_STREAMS = -1 };

struct selection {
    char trace[PATH_MAX], channel[16];
    uint64_t from, to;
    int stream; /* its place among those that have events */
};

struct staging {
    struct arena *arena;
    GPtrArray *folders;  /* each is a CTF trace */
    GPtrArray *problems; /* sentences */
    uint64_t bytes;      /* of the packets */
    GHashTable *left_out;
    int streams; /* that have events, selected or not */
};

/* `left_out` has the names of events that Babeltrace is not told of, and will fail on; or is NULL.
 */
void packet_filter_init(struct staging *packet_filter, const struct selection *selection,
                        const char *scratch, GHashTable *left_out);
void packet_filter_deinit(struct staging *packet_filter);

#endif
