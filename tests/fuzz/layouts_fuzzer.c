/* The metadata as the consumer's shim reads it, and then the same bytes as events. */
#include <glib.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/lttng/shim/event_sizes.h"
#include "tests/fuzz/fuzz.h"

#define FOLDER "ust/uid/0/64-bit"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct layouts layouts;
    struct packet_header packet = {0};
    memcpy(&packet, data, MIN(size, offsetof(struct packet_header, channel)));
    /* Plain text names its trace in words. */
    const uint8_t *named = memmem(data, size, "uuid = \"", 8);
    for (size_t i = 0, at = named ? named - data + 8 : size; at < size && *data == '/' && i < 32;
         at++)
        if (g_ascii_isxdigit(data[at])) {
            packet.uuid[i / 2] = packet.uuid[i / 2] << 4 | g_ascii_xdigit_value((char)data[at]);
            i++;
        }
    if (g_mkdir_with_parents(FOLDER, 0700) != 0 ||
        symlink(fuzz_file(data, size), FOLDER "/metadata") != 0)
        abort();
    layouts_read(&layouts, &packet);
    unlink(FOLDER "/metadata");
    uint64_t time = 0;
    for (size_t at = size - MIN(size, 512); at < size; at++)
        g_assert(layouts_measure(&layouts, data + at, size - at, &time) <= size - at);
    return 0;
}
