#include "common/cursor.h"

#include <string.h>

struct cursor cursor_take(struct cursor *cursor, uint64_t size)
{
    if (!cursor->at || size > cursor->left) {
        *cursor = (struct cursor){.failed = true};
        return *cursor;
    }
    struct cursor part = {.at = cursor->at, .left = size};
    cursor->at += size;
    cursor->left -= size;
    return part;
}

uint64_t cursor_number(struct cursor *cursor, size_t size)
{
    struct cursor bytes = cursor_take(cursor, size);
    uint64_t value = 0;
    for (size_t i = bytes.left; i > 0; i--)
        value = value << 8 | bytes.at[i - 1];
    return value;
}

static uint64_t leb(struct cursor *cursor, bool is_signed)
{
    uint64_t value = 0;
    for (unsigned shift = 0; shift < 64; shift += 7) {
        uint64_t byte = cursor_number(cursor, 1);
        value |= (byte & 0x7f) << shift;
        if (byte & 0x80)
            continue;
        bool negative = is_signed && (byte & 0x40);
        return negative ? value | ~UINT64_C(0x7f) << shift : value;
    }
    *cursor = (struct cursor){.failed = true};
    return 0;
}

uint64_t cursor_uleb(struct cursor *cursor)
{
    return leb(cursor, false);
}

int64_t cursor_sleb(struct cursor *cursor)
{
    return (int64_t)leb(cursor, true);
}

const char *cursor_text(struct cursor *cursor)
{
    size_t length = cursor->at ? strnlen((const char *)cursor->at, cursor->left) : 0;
    struct cursor text = cursor_take(cursor, length + 1);
    return text.at ? (const char *)text.at : "";
}

uint32_t cursor_u32_at(struct cursor cursor, uint64_t offset)
{
    cursor_take(&cursor, offset);
    return cursor_number(&cursor, sizeof(uint32_t));
}

uint64_t cursor_u64_at(struct cursor cursor, uint64_t offset)
{
    cursor_take(&cursor, offset);
    return cursor_number(&cursor, sizeof(uint64_t));
}

const char *cursor_text_at(struct cursor cursor, uint64_t offset)
{
    cursor_take(&cursor, offset);
    const char *text = cursor_text(&cursor);
    return *text ? text : NULL;
}
