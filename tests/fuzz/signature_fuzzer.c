/* A kernel's name, mangled or not, then a NUL and a byte for the size of each parameter. */
#include <string.h>

#include "analyzer/model/signature.h"
#include "common/text.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autofree char *symbol = g_strndup((const char *)data, size);
    g_autofree char *name = demangle(symbol), *bare = demangle_without_parameters(symbol);
    g_free(shorten(name));
    g_free(printable(bare));
    g_free(format_word(symbol));
    g_free(clip(symbol, 30));

    uint64_t layout[16], offset = 0;
    uint32_t count = 0;
    for (size_t at = strlen(symbol) + 1; at < size && count < G_N_ELEMENTS(layout); at++) {
        layout[count++] = offset << 32 | data[at];
        offset += data[at];
    }
    struct arena *arena = arena_create();
    const struct parameter *parameters = signature_read(arena, name, (struct words){layout, count});
    for (uint32_t i = 0; i < count; i++)
        if (parameters[i].size <= sizeof(uint64_t))
            g_free(parameter_format(&parameters[i], g_str_hash(symbol) * 0x100000001ULL));
    arena_destroy(arena);
    return 0;
}
