/* The sizes of a channel's events, learnt from the metadata that the consumer has written. */
#ifndef CUTRACE_CLI_LTTNG_SHIM_EVENT_SIZES_H
#define CUTRACE_CLI_LTTNG_SHIM_EVENT_SIZES_H

#include "format/ctf_packet.h"

#include <stdbool.h>
#include <stddef.h>

enum { LAYOUT_EVENTS = 256, LAYOUT_FIELDS = 64 };

struct layouts {
    struct layout {
        bool known;
        uint8_t count;
        struct layout_field {
            uint8_t size;     /* 0 for a string */
            bool is_sequence; /* whose length is the field before it */
        } fields[LAYOUT_FIELDS];
    } events[LAYOUT_EVENTS];
};

/* For the channel of this packet. False if none of its events has been described yet. */
bool layouts_read(struct layouts *layouts, const struct packet_header *packet);

/* The size of the event at `data`, or 0 if none fits there. Moves `time` on to the event's. */
size_t layouts_measure(const struct layouts *layouts, const uint8_t *data, size_t room,
                       uint64_t *time);

/* Moves whole events to an earlier place, and returns their size there. */
size_t events_move(uint8_t *to, const uint8_t *from, size_t size);

#endif
