/* PTX files, as compilers write them and as editors save them. */
#include <string.h>

#include "analyzer/binary/scan.h"
#include "common/encoding.h"

static bool damaged(struct scan *scan, const char *text, const char *where, const char *why)
{
    size_t line = 1;
    for (; text < where; text++)
        line += *text == '\n' || (*text == '\r' && text[1] != '\n');
    return scan_fail(scan, "damaged at line %zu: %s", line, why);
}

/* Finds a file that was cut off in the middle of a function. NULL if every block is closed. */
static const char *unclosed_block(const char *text)
{
    const char *outermost = NULL;
    for (size_t depth = 0; *(text += strcspn(text, "{}/\"")); text += *text != 0) {
        if (*text == '{') {
            if (depth++ == 0)
                outermost = text;
        } else if (*text == '}') {
            if (depth > 0 && --depth == 0)
                outermost = NULL;
        } else if (*text == '"') {
            text += 1 + strcspn(text + 1, "\"\r\n");
        } else if (text[1] == '/') {
            text += strcspn(text, "\r\n");
        } else if (text[1] == '*') {
            const char *end = strstr(text + 2, "*/");
            if (!end)
                break;
            text = end + 1;
        }
    }
    return outermost;
}

bool scan_ptx(struct scan *scan, const struct bytes *bytes)
{
    const char *problem;
    g_autofree char *text = text_decode(bytes->data, bytes->size, &problem);
    if (!text)
        return false;
    struct image_walk walk = summary_walk(scan, bytes);
    if (!image_walk_ptx(&walk, text))
        return walk.error && damaged(scan, text, text + walk.error_at, walk.error);
    const char *block = unclosed_block(text);
    if (block)
        return damaged(scan, text, block, "the file ends inside the block that begins here");
    summary_image(scan, ROLE_MODULE, 0);
    scan->type = "PTX text";
    return true;
}
