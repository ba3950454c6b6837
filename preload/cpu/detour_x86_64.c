/*
 * The function's first push stays where it is. A uprobe runs the first instruction as the file has
 * it and goes on at the second, which must not be the middle of our jump.
 */
#ifdef __x86_64__
#include "preload/cpu/detour.h"

#include <string.h>

enum {
    REX = 0x40,
    PUSH = 0x50,
    POP = 0x58,
    WITH_INT32 = 0x81,
    WITH_INT8 = 0x83,
    MOVE = 0x89,
    REGISTERS = 0xc0, /* both operands are */
    JUMP = 0xe9,
};

#define READ_MAX 24 /* what is kept, what is moved, and a look at the last of that */

static const uint8_t endbr64[] = {0xf3, 0x0f, 0x1e, 0xfa}, pxor[] = {0x66, 0x0f, 0xef};
static const uint8_t jump_through_next_word[] = {0xff, 0x25, 0, 0, 0, 0};

static size_t prefix_size(const uint8_t *code)
{
    return (code[0] & 0xf0) == REX;
}

static size_t push_size(const uint8_t *code)
{
    size_t prefix = prefix_size(code);
    return (code[prefix] & 0xf8) == PUSH ? prefix + 1 : 0;
}

/* Of an instruction that prologues have and that does the same anywhere, else 0. */
static size_t movable_size(const uint8_t *code)
{
    if (memcmp(code, pxor, sizeof pxor) == 0)
        return code[sizeof pxor] >= REGISTERS ? sizeof pxor + 1 : 0;
    size_t prefix = prefix_size(code);
    uint8_t operation = code[prefix];
    if ((operation & 0xf8) == PUSH || (operation & 0xf8) == POP)
        return prefix + 1;
    if (code[prefix + 1] < REGISTERS)
        return 0;
    return operation == MOVE         ? prefix + 2
           : operation == WITH_INT8  ? prefix + 3
           : operation == WITH_INT32 ? prefix + 6
                                     : 0;
}

static bool encode_jump(uint8_t *bytes, const uint8_t *from, uintptr_t to)
{
    int64_t distance = (int64_t)(to - (uintptr_t)from - JUMP_SIZE);
    int32_t near = (int32_t)distance;
    bytes[0] = JUMP;
    memcpy(bytes + 1, &near, sizeof near);
    return near == distance;
}

static void write_way_in(uint8_t *out, const uint8_t *push, const void *target)
{
    size_t size = push_size(push);
    memcpy(out, push, size);
    if (size)
        out[size - 1] += POP - PUSH;
    memcpy(out + size, jump_through_next_word, sizeof jump_through_next_word);
    memcpy(out + size + sizeof jump_through_next_word, (const void *)&target, sizeof target);
}

bool detour_init(struct detour *detour, uint8_t *function, size_t size, const void *target)
{
    uint8_t code[READ_MAX] = {0};
    memcpy(code, function, size < sizeof code ? size : sizeof code);
    size_t first = memcmp(code, endbr64, sizeof endbr64) == 0 ? sizeof endbr64 : 0;
    size_t kept = first + push_size(code + first), end = kept;
    while (end < kept + JUMP_SIZE && code[end] != JUMP) {
        size_t step = movable_size(code + end);
        if (!step)
            return false;
        end += step;
    }
    /* A function may only pass the call on. Our jump then takes the place of its own. */
    bool passes_on = end < kept + JUMP_SIZE;
    int32_t distance = 0;
    if (passes_on)
        memcpy(&distance, code + end + 1, sizeof distance);
    size_t used = passes_on ? end + JUMP_SIZE : end;
    write_way_in(detour->way_in, code + first, target);
    memcpy(detour->original, code, end);
    detour->place = function + kept;
    return used <= size && encode_jump(detour->jump, detour->place, (uintptr_t)detour->way_in) &&
           encode_jump(detour->original + end, detour->original + end,
                       (uintptr_t)function + used + (uintptr_t)(intptr_t)distance);
}

void detour_open(const struct detour *detour)
{
    memcpy(detour->place, detour->jump, JUMP_SIZE);
}
#endif
