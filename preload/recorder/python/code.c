/* Reads the function, file and line of a point in a code object, all through safe_read(). */
#include "preload/recorder/python/interpreter.h"

#define CODE_BYTES 256
#define STRING_BYTES 80
#define COPIES_MAX 4096
#define REPLACEMENT 0xfffd

static uint64_t word_at(const uint8_t *copy, uint32_t offset)
{
    uint64_t word;
    memcpy(&word, copy + offset, sizeof word);
    return word;
}

static int32_t int_at(const uint8_t *copy, uint32_t offset)
{
    int32_t value;
    memcpy(&value, copy + offset, sizeof value);
    return value;
}

static size_t encode(uint32_t point, char *to)
{
    static const uint8_t leads[] = {0, 0, 0xc0, 0xe0, 0xf0};
    if (!point || point > 0x10ffff || (point >= 0xd800 && point <= 0xdfff))
        point = REPLACEMENT;
    size_t size = point < 0x80 ? 1 : point < 0x800 ? 2 : point < 0x10000 ? 3 : 4;
    for (size_t i = size - 1; i > 0; i--, point >>= 6)
        to[i] = (char)(0x80 | (point & 0x3f));
    to[0] = (char)(leads[size] | point);
    return size;
}

/* As UTF-8, cut at a whole character if it is too long. */
bool python_string_read(uint64_t string, char *text, size_t size)
{
    const struct python_layout *layout = &python.layout;
    uint8_t copy[STRING_BYTES];
    if (safe_read(string, copy, layout->string.ascii_size) != layout->string.ascii_size)
        return false;
    uint64_t length = word_at(copy, layout->header);
    uint32_t state = (uint32_t)int_at(copy, layout->header + 16) >> layout->string.kind_bit;
    size_t width = state & 7;
    bool compact = state & 8, ascii = state & 16;
    uint64_t data =
        string + (compact && ascii ? layout->string.ascii_size : layout->string.compact_size);
    if ((width != 1 && width != 2 && width != 4) ||
        (!compact && !python_safe_read_word(data, &data)))
        return false;

    uint8_t units[256];
    size_t used = 0;
    for (uint64_t i = 0; i < length && used + 4 < size; i++) {
        size_t at = i * width % sizeof units;
        size_t wanted = length - i < sizeof units / width ? (length - i) * width : sizeof units;
        if (at == 0 && safe_read(data + i * width, units, wanted) != wanted)
            return false;
        uint32_t point = 0;
        memcpy(&point, units + at, width);
        used += encode(point, text + used);
    }
    text[used] = 0;
    return true;
}

struct table {
    uint64_t next, left; /* what is not yet in the window */
    size_t at, size;
    bool overrun;
    uint8_t window[512];
};

static uint8_t next_byte(struct table *table)
{
    if (table->at == table->size) {
        size_t wanted = table->left < sizeof table->window ? table->left : sizeof table->window;
        if (!wanted || safe_read(table->next, table->window, wanted) != wanted) {
            table->overrun = true;
            return 0;
        }
        table->next += wanted;
        table->left -= wanted;
        table->size = wanted;
        table->at = 0;
    }
    return table->window[table->at++];
}

/* Six bits a byte, lowest first, with the sign in the lowest bit of all. */
static int64_t next_signed(struct table *table)
{
    uint64_t value = 0;
    uint8_t byte = 0x40;
    for (unsigned shift = 0; byte & 0x40 && shift < 36; shift += 6) {
        byte = next_byte(table);
        value |= (uint64_t)(byte & 0x3f) << shift;
    }
    return value & 1 ? -(int64_t)(value >> 1) : (int64_t)(value >> 1);
}

/* 3.10: pairs of a length in bytes and a step in lines. */
static int64_t line_from_pairs(struct table *table, int64_t line, uint64_t unit)
{
    for (uint64_t end = 0;;) {
        end += next_byte(table);
        int step = (next_byte(table) ^ 0x80) - 0x80;
        if (table->overrun)
            return 0;
        line += step == INT8_MIN ? 0 : step;
        if (2 * unit < end)
            return step == INT8_MIN ? 0 : line;
    }
}

/* From 3.11: each entry starts with a byte that has its top bit set, a form and a length. */
static int64_t line_from_locations(struct table *table, int64_t line, uint64_t unit)
{
    enum { SAME_LINE = 10, NO_COLUMNS = 13, LONG = 14, NOWHERE = 15 };
    for (uint64_t end = 0;;) {
        uint8_t first = next_byte(table);
        if (table->overrun)
            return 0;
        if (!(first & 0x80))
            continue;
        int form = first >> 3 & 15;
        if (form == NO_COLUMNS || form == LONG)
            line += next_signed(table);
        else if (form > SAME_LINE && form < NO_COLUMNS)
            line += form - SAME_LINE;
        end += (first & 7) + 1;
        if (unit < end)
            return form == NOWHERE || table->overrun ? 0 : line;
    }
}

static bool read_line(const uint8_t *code, uint64_t unit, uint32_t *line)
{
    const struct python_layout *layout = &python.layout;
    uint64_t bytes = word_at(code, layout->code.lines);
    struct table table = {.next = bytes + layout->header + 16};
    if (!python_safe_read_word(bytes + layout->header, &table.left) || table.left > INT32_MAX)
        return false;
    int64_t first = int_at(code, layout->code.first_line);
    int64_t found = layout->minor == 10 ? line_from_pairs(&table, first, unit)
                                        : line_from_locations(&table, first, unit);
    *line = found > 0 && found <= INT32_MAX ? (uint32_t)found : 0;
    return true;
}

/* Counts in 2-byte units from the first instruction; -1 is before it. */
static bool find_unit(const struct python_frame *frame, const uint8_t *code, int64_t *unit)
{
    const struct python_layout *layout = &python.layout;
    if (layout->minor == 10) {
        *unit = (int32_t)frame->instruction;
        return true;
    }
    int64_t units = (int64_t)word_at(code, layout->header);
    uint64_t start = frame->code + layout->code.size;
    /* Without a GIL, each thread may run its own copy of the instructions. */
    uint64_t copies = layout->code.copies ? word_at(code, layout->code.copies) : 0, count = 0;
    if (copies && !python_safe_read_word(copies, &count))
        return false;
    for (uint64_t i = 1;; i++) {
        *unit = (int64_t)(frame->instruction - start) / 2;
        if (*unit >= (copies ? 0 : -1) && *unit < units)
            return true;
        if (i >= count || i >= COPIES_MAX || !python_safe_read_word(copies + 8 * (i + 1), &start))
            return false;
    }
}

enum python_place_status python_place_read(const struct python_frame *frame,
                                           struct python_place *place)
{
    const struct python_layout *layout = &python.layout;
    uint8_t code[CODE_BYTES];
    int64_t unit;
    if (safe_read(frame->code, code, layout->code.size) != layout->code.size ||
        word_at(code, layout->header - 8) != python.code_type || !find_unit(frame, code, &unit))
        return PLACE_UNREADABLE;
    /* As in a traceback, a frame that has not begun does not count, nor does a trampoline. */
    if (unit < (layout->minor == 10 ? 0 : int_at(code, layout->code.first_traceable)))
        return PLACE_HIDDEN;
    bool read =
        read_line(code, (uint64_t)unit, &place->line) &&
        python_string_read(word_at(code, layout->code.name), place->function,
                           sizeof place->function) &&
        python_string_read(word_at(code, layout->code.file), place->file, sizeof place->file);
    /* It has followed the name since it came. */
    if (layout->minor == 10 || !python_string_read(word_at(code, layout->code.name + 8),
                                                   place->qualified, sizeof place->qualified))
        *place->qualified = 0;
    return read ? PLACE_FOUND : PLACE_UNREADABLE;
}

bool python_code_names(uint64_t code, struct python_place *place)
{
    const struct python_layout *layout = &python.layout;
    uint8_t copy[CODE_BYTES];
    return safe_read(code, copy, layout->code.size) == layout->code.size &&
           word_at(copy, layout->header - 8) == python.code_type &&
           python_string_read(word_at(copy, layout->code.name), place->function,
                              sizeof place->function) &&
           python_string_read(word_at(copy, layout->code.file), place->file, sizeof place->file);
}
