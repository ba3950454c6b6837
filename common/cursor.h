/* Reads little-endian data. Past the end it gives zeros, and remembers that it failed. */
#ifndef CUTRACE_COMMON_CURSOR_H
#define CUTRACE_COMMON_CURSOR_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct cursor {
    const uint8_t *at;
    size_t left;
    bool failed;
};

/* Splits off the next bytes. */
struct cursor cursor_take(struct cursor *cursor, uint64_t size);

uint64_t cursor_number(struct cursor *cursor, size_t size);
uint64_t cursor_uleb(struct cursor *cursor);
int64_t cursor_sleb(struct cursor *cursor);
const char *cursor_text(struct cursor *cursor);

/* These leave the cursor where it is. The text is NULL if it is missing or empty. */
uint32_t cursor_u32_at(struct cursor cursor, uint64_t offset);
uint64_t cursor_u64_at(struct cursor cursor, uint64_t offset);
const char *cursor_text_at(struct cursor cursor, uint64_t offset);

#endif
