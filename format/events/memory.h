/* Who holds GPU memory, down to the tensor. The conventions are those of events.h. */
#ifndef CUTRACE_FORMAT_EVENTS_MEMORY_H
#define CUTRACE_FORMAT_EVENTS_MEMORY_H

#include <stdint.h>

enum site_kind {
    SITE_DRIVER,       /* a call to the driver */
    SITE_TENSOR,       /* a request to PyTorch's allocator; its stack has only Python's frames */
    SITE_SMALL_TENSOR, /* likewise, and the outer ones are left out */
};

/* A site is where memory was taken or given back: a stack, which may be 0, and a site_kind. */
static inline uint32_t site_make(uint32_t stack, enum site_kind kind)
{
    return stack << 2 | kind;
}

static inline uint32_t site_stack(uint32_t site)
{
    return site >> 2;
}

static inline enum site_kind site_kind(uint32_t site)
{
    return (enum site_kind)(site & 3);
}

/* `latest` and `previous` are the numbers of the site's last two allocations, among all on that
 * GPU. */
struct usage_row {
    uint32_t site, count;
    uint64_t bytes, latest, previous;
};

struct sample_row {
    uint32_t site, kibibytes;
};

/* The `call` of an error that PyTorch's allocator raised with no failing call to the driver. */
#define TORCH_ALLOCATOR_CALL "CUDACachingAllocator::malloc"

/* clang-format off */

/*
 * The tensor at the address `pointer` at one of three moments: when `graph` was instantiated, at the
 * first good launch of `kernel`, or else at launch number `launch` (0 for now). `when`, `made` and
 * `dropped` count the launches before that moment, and before the tensor's start and end.
 *
 * If there was none, `is_former` is set and this is the last that began there, or else covered it; a
 * later one has perhaps been forgotten if `is_doubtful`. If its site had the address more than once,
 * another event follows with the last from another site.
 */
#define FIELDS_snapshot_tensor(F) F(U32, snapshot) F(HEX, pointer) F(U32, graph) F(U32, kernel) \
    F(U64, launch) F(U32, is_doubtful) \
    F(U64, when) F(U32, is_former) F(HEX, address) F(U64, size) F(I32, device) \
    F(U64, made) F(U32, made_stack) F(U32, is_dropped) F(U64, dropped) F(U32, dropped_stack)
/*
 * A GPU's memory at one occurrence of an error, after so many `allocations`. `rows` are usage_rows,
 * the largest first. `tensors` and `reserved` are the bytes that PyTorch had given out, and had
 * taken from the driver. `by_torch` says that its allocator gave up, and `asked` is then what it
 * was asked for. Only the first few of a process are written at once, and the last at exit.
 */
#define FIELDS_memory_usage(F) F(U32, error) F(I32, device) F(U64, allocations) F(U64, asked) \
    F(U64, free) F(U64, total) F(U64, held) F(U64, tensors) F(U64, reserved) F(U32, by_torch) \
    F(BYTES, rows)
/* What the larger sites held earlier, as sample_rows. Written ahead of a `memory_usage`. */
#define FIELDS_memory_sample(F) F(I32, device) F(U64, allocations) F(BYTES, rows)

#define MEMORY_EVENTS(E) E(snapshot_tensor) E(memory_usage) E(memory_sample)

/* clang-format on */

#endif
