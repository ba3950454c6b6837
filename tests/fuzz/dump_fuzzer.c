/* GPU core dumps. */
#include "analyzer/dump/dump.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autofree char *error = NULL;
    struct dump *dump = dump_create(fuzz_file(data, size), &error);
    g_assert(!dump != !error);
    dump_destroy(dump);
    return 0;
}
