#include "common/encoding.h"

#include <glib.h>
#include <stdbool.h>
#include <string.h>
#include <unistd.h>

#define UTF8_MARK "\xef\xbb\xbf"

/* Not iconv, whose module for UTF-16 is missing from small containers. */
static char *from_utf16(const char *bytes, size_t size, bool is_big_endian)
{
    g_autofree gunichar2 *units = g_memdup2(bytes, size);
    if (is_big_endian)
        swab(bytes, units, (ssize_t)size);
    size_t count = size / 2;
    while (!units[count - 1])
        count--;
    glong read;
    g_autofree char *text = g_utf16_to_utf8(units + 1, (glong)count - 1, &read, NULL, NULL);
    return size % 2 == 0 && (size_t)read == count - 1 ? g_steal_pointer(&text) : NULL;
}

static bool starts_with(const char *bytes, size_t size, const char *mark)
{
    return size >= strlen(mark) && memcmp(bytes, mark, strlen(mark)) == 0;
}

char *text_decode(const void *bytes, size_t size, const char **problem)
{
    const char *text = bytes;
    bool is_big_endian = starts_with(text, size, "\xfe\xff");
    if (is_big_endian || starts_with(text, size, "\xff\xfe")) {
        *problem = "starts as UTF-16 but cannot be read as that; save it as UTF-8";
        return from_utf16(text, size, is_big_endian);
    }
    while (size && !text[size - 1])
        size--;
    size_t mark = starts_with(text, size, UTF8_MARK) ? strlen(UTF8_MARK) : 0;
    *problem = "has NUL bytes; save it as UTF-8 text";
    return memchr(text, 0, size) ? NULL : g_strndup(text + mark, size - mark);
}
