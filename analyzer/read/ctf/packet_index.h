/* Finds a trace's stream files, and the packets in them. */
#ifndef CUTRACE_ANALYZER_READ_CTF_PACKET_INDEX_H
#define CUTRACE_ANALYZER_READ_CTF_PACKET_INDEX_H

#include <stdbool.h>
#include <stdint.h>

#include "common/arena.h"
#include "format/ctf_packet.h"

#define METADATA "metadata"

struct packet {
    uint64_t offset, size; /* the size is less than the header's if the file ends first */
    struct packet_header header;
};

struct stream_file {
    const char *path;
    const char *stream; /* the same for the files that a bounded stream takes turns with */
    GArray *packets;    /* those with events */
    uint64_t discarded; /* since the stream began */
    uint64_t whole_size;
    bool damaged; /* past `whole_size` */
};

/* The files below ctf/, without LTTng's indexes. Links to folders are not followed. */
GPtrArray *streams_list_files(struct arena *arena, const char *trace, bool *too_deep);

bool is_stream_of(const char *path, const char *channel);

/* Those of the files that belong to the channel, as struct stream_file. */
GPtrArray *streams_scan(struct arena *arena, const GPtrArray *files, const char *channel);

#endif
