/* An executable's file. */
#include <glib.h>

#include "preload/libraries/runtime_symbols.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autofree void *aligned = g_memdup2(data, size);
    struct runtime_symbols table;
    if (runtime_symbols_init(&table, aligned, size))
        for (size_t i = 0; i < table.count; i++)
            g_free(g_strdup(runtime_symbols_function(&table, i)));
    return 0;
}
