/* What the driver learnt of a fault. These are parts of a snapshot; see format/events.h. */
#ifndef CUTRACE_FORMAT_EVENTS_FAULTS_H
#define CUTRACE_FORMAT_EVENTS_FAULTS_H

#include <stdint.h>

/* The hardware's own numbers, as far as they are used. */
enum mmu_fault_type {
    MMU_NO_DIRECTORY = 0,
    MMU_NO_PAGE = 2,
    MMU_PRIVILEGED = 5,
    MMU_READ_ONLY = 6
};
enum mmu_access { MMU_READ, MMU_WRITE, MMU_ATOMIC, MMU_PREFETCH, MMU_WEAK_ATOMIC };
enum warp_error {
    WARP_BAD_ENCODING = 0x09,
    WARP_BAD_OPERAND = 0x0b,
    WARP_OUT_OF_RANGE = 0x0e,
    WARP_MISALIGNED = 0x0f,
    WARP_WRONG_SPACE = 0x10,
    WARP_STACK_OVERFLOW = 0x16,
};

enum warp_space { WARP_SPACE_GLOBAL, WARP_SPACE_LOCAL, WARP_SPACE_SHARED };

#define FAULT_PAGE_SIZE 4096
/* The driver maps memory in these, so an overrun goes unnoticed until the next begins. */
#define MAPPING_UNIT (2ULL << 20)

static inline uint32_t warp_error_of(uint32_t status)
{
    return status & 0xffff;
}

/* As an H100 sets these bits. */
static inline enum warp_space warp_space_of(uint32_t status)
{
    return status & 1U << 27   ? WARP_SPACE_SHARED
           : status & 1U << 25 ? WARP_SPACE_LOCAL
                               : WARP_SPACE_GLOBAL;
}

/* clang-format off */

/*
 * An access that the GPU's memory unit refused. `address` is that of its page, and is known only if
 * `has_address`. `several` says that more than one context had a fault, and this is the first's.
 * The nearest live buffers, which the snapshot lists, start at `buffer_below` and `buffer_above`.
 * The one below ends a row of buffers with no gap between them, from `row_start` to `row_end`.
 */
#define FIELDS_snapshot_access(F) F(U32, snapshot) F(U32, type) F(U32, access) \
    F(U32, has_address) F(HEX, address) F(U32, several) F(HEX, buffer_below) F(HEX, buffer_above) \
    F(HEX, row_start) F(HEX, row_end)
/*
 * An SM that stopped by itself: its status register, whose low 16 bits are a warp_error, or 0 for a
 * trap. Of the kernels that have been launched, `kernel` is the last whose code begins at or before
 * `pc`, at `entry`. `stack_limit` is in bytes for each thread, or 0 if unknown.
 */
#define FIELDS_snapshot_exception(F) F(U32, snapshot) F(U32, status) F(HEX, pc) F(HEX, address) \
    F(U32, kernel) F(HEX, entry) F(U64, stack_limit) F(U32, several)
/* The first line that the driver printed for a failed assertion, and how many it printed. */
#define FIELDS_snapshot_assertion(F) F(U32, snapshot) F(STR, line) F(U64, count)
/* No part of a snapshot: on this system, only the program's own calls can show a fault. */
#define FIELDS_faults_unheard(F) F(U32, context)

#define FAULT_EVENTS(E) E(snapshot_access) E(snapshot_exception) E(snapshot_assertion) \
    E(faults_unheard)

/* clang-format on */

#endif
