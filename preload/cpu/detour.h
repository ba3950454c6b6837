/* Diverts a function that is called directly, by a jump near its start. */
#ifndef CUTRACE_PRELOAD_CPU_DETOUR_H
#define CUTRACE_PRELOAD_CPU_DETOUR_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __x86_64__
#define JUMP_SIZE 5 /* reaches 2 GiB */
#else
#define JUMP_SIZE 4 /* reaches 128 MiB */
#endif

/* It must lie within a jump of the function, and be executable by the time that it is opened. */
struct detour {
    uint8_t way_in[24];   /* undoes what the function has done, and jumps to the target */
    uint8_t original[32]; /* call this for the function as it was */
    uint8_t *place;       /* of the jump in the function */
    uint8_t jump[JUMP_SIZE];
};

#pragma GCC visibility push(hidden)

/* Only reads the function. False unless it starts with instructions that are safe to move. */
bool detour_init(struct detour *detour, uint8_t *function, size_t size, const void *target);

/* The function must be writable, and no thread may be in it. */
void detour_open(const struct detour *detour);

#pragma GCC visibility pop

#endif
