/* How LTTng-UST starts a packet of events or of metadata on a 64-bit host. Sizes are in bits. */
#ifndef CUTRACE_FORMAT_CTF_PACKET_H
#define CUTRACE_FORMAT_CTF_PACKET_H

#include <stdint.h>

#define PACKET_MAGIC 0xc1fc1fc1
#define METADATA_MAGIC 0x75d11d57
/* From LTTng 2.14 on, the metadata is plain text, with no packets. */
#define METADATA_TEXT_START "/* CTF 1.8"

#define PACKET_ALIGNMENT 4096 /* in a file, in bytes */

struct __attribute__((packed)) packet_header {
    uint32_t magic;
    uint8_t uuid[16];
    uint32_t channel;
    uint64_t stream, begin, end, content_size, packet_size, sequence, events_discarded;
    uint32_t buffer;
};

struct __attribute__((packed)) metadata_header {
    uint32_t magic;
    uint8_t uuid[16];
    uint32_t checksum, content_size, packet_size;
    uint8_t schemes[3], major, minor;
};

#endif
