/* The file for --suppress. */
#include <glib.h>

#include "analyzer/analyzer.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autofree char *error = NULL;
    struct suppressions *suppressions =
        suppressions_create((const char *[]){fuzz_file(data, size), NULL}, &error);
    g_assert(!suppressions != !error);
    suppressions_destroy(suppressions);
    return 0;
}
