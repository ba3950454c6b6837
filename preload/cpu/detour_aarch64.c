/*
 * One instruction gives way to a branch. A first one that calls through a pointer must land on
 * stays where it is.
 */
#ifdef __aarch64__
#include "preload/cpu/detour.h"

#include <string.h>

#define BRANCH 0x14000000U
#define BRANCH_DISTANCE 0x03ffffffU
#define BTI_C 0xd503245fU
#define PACIASP 0xd503233fU
#define PACIBSP 0xd503237fU
#define PAC_TO_AUT 0x80U /* the bit that makes either of those its inverse */
#define NOP 0xd503201fU
#define LOAD_X16_FROM_TWO_AHEAD 0x58000050U
#define BR_X16 0xd61f0200U

/* An instruction that prologues have, and that does the same anywhere. */
static bool is_movable(uint32_t code)
{
    return (code & 0xfe400000) == 0xa8000000 || /* stp */
           (code & 0xffe00fe0) == 0xf8000fe0 || /* str to [sp, n]! */
           (code & 0xbf800000) == 0x91000000 || /* add or sub, with a constant */
           (code & 0x7fe0ffe0) == 0x2a0003e0 || /* mov from a register */
           (code & 0x7f800000) == 0x52800000;   /* mov of a constant */
}

static bool encode_jump(uint8_t *bytes, const uint8_t *from, const uint8_t *to)
{
    int64_t distance = (int64_t)((uintptr_t)to - (uintptr_t)from) / JUMP_SIZE;
    uint32_t code = BRANCH | ((uint32_t)distance & BRANCH_DISTANCE);
    memcpy(bytes, &code, sizeof code);
    return distance >= -(1 << 25) && distance < 1 << 25;
}

bool detour_init(struct detour *detour, uint8_t *function, size_t size, const void *target)
{
    uint32_t code[2] = {0};
    memcpy(code, function, size < sizeof code ? size : sizeof code);
    bool signs = code[0] == PACIASP || code[0] == PACIBSP;
    size_t kept = signs || code[0] == BTI_C;
    /* A function may only pass the call on. Our jump then takes the place of its own. */
    bool passes_on = (code[kept] & ~BRANCH_DISTANCE) == BRANCH;
    if (!passes_on && !is_movable(code[kept]))
        return false;
    const uint32_t way_in[] = {signs ? code[0] | PAC_TO_AUT : NOP, NOP, LOAD_X16_FROM_TWO_AHEAD,
                               BR_X16};
    memcpy(detour->way_in, way_in, sizeof way_in);
    memcpy(detour->way_in + sizeof way_in, (const void *)&target, sizeof target);

    size_t copied = (kept + !passes_on) * JUMP_SIZE;
    ptrdiff_t onwards = passes_on ? (int32_t)(code[kept] << 6) >> 6 : 1;
    memcpy(detour->original, code, copied);
    detour->place = function + kept * JUMP_SIZE;
    return encode_jump(detour->jump, detour->place, detour->way_in) &&
           encode_jump(detour->original + copied, detour->original + copied,
                       detour->place + onwards * JUMP_SIZE);
}

void detour_open(const struct detour *detour)
{
    __builtin___clear_cache((char *)detour, (char *)(detour + 1));
    memcpy(detour->place, detour->jump, JUMP_SIZE);
    __builtin___clear_cache((char *)detour->place, (char *)detour->place + JUMP_SIZE);
}
#endif
