/* The packets of a metadata file and of a stream file, as far as Babeltrace is not asked. */
#include <stdlib.h>
#include <unistd.h>

#include "analyzer/read/ctf/metadata.h"
#include "analyzer/read/ctf/packet_index.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    size_t whole;
    g_autofree char *text = metadata_unpack((const char *)data, size, &whole);
    g_assert(whole <= size);
    g_free(metadata_shorten(text));

    struct arena *arena = arena_create();
    GPtrArray *paths = arena_list(arena);
    g_ptr_array_add(paths, "state_0");
    if (symlink(fuzz_file(data, size), "state_0") != 0)
        abort();
    GPtrArray *files = streams_scan(arena, paths, "state");
    const struct stream_file *file = files->pdata[0];
    for (guint i = 0; i < file->packets->len; i++) {
        const struct packet *packet = &g_array_index(file->packets, struct packet, i);
        g_assert(packet->size >= sizeof packet->header && packet->offset + packet->size <= size);
    }
    unlink("state_0");
    arena_destroy(arena);
    return 0;
}
