/* A command line on its way into a trace. */
#include <glib.h>
#include <stdbool.h>
#include <string.h>

#include "format/secrets.h"
#include "tests/fuzz/fuzz.h"

/* Whether the text is the original with runs of stars in place of parts of single arguments. */
static bool has_only_lost_parts(const char *text, size_t size, const char *original,
                                size_t original_size)
{
    size_t from = 0;
    for (size_t at = 0; at < size; at++) {
        if (text[at] == '*')
            continue;
        while (from < original_size && original[from] != text[at] && original[from])
            from++;
        if (from == original_size || original[from++] != text[at])
            return false;
    }
    return !memchr(original + from, 0, original_size - from);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (!size)
        return 0;
    g_autofree char *text = g_memdup2(data, size);
    /* Its first argument also stands for a variable. */
    g_autofree char *variable = g_strndup((const char *)data, size);
    size_t left = secrets_mask_command(text, size, (char *[]){variable, NULL});
    g_assert(left <= size && has_only_lost_parts(text, left, (const char *)data, size));
    return 0;
}
