/* Line tables, which are too small a part of a dump to be reached often through one. */
#include "analyzer/dump/lines.h"
#include "common/arena.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const uint64_t addresses[] = {0, 0x10, 0x90, 0x1000, UINT64_MAX};
    struct dump dump = {.arena = arena_create()};
    dump.frames = arena_list(dump.arena);
    struct cursor input = {.at = data, .left = size};
    struct dump_code code = {.function = "kernel", .lines = input, .line_names = input};
    for (size_t i = 0; i < G_N_ELEMENTS(addresses); i++)
        lines_add_frames(&dump, &code, addresses[i]);
    arena_destroy(dump.arena);
    return 0;
}
