/* A GPU's memory when it ran out, by the line that took it. */
#ifndef CUTRACE_ANALYZER_FINDINGS_HOLDERS_H
#define CUTRACE_ANALYZER_FINDINGS_HOLDERS_H

#include "analyzer/model/frames.h"

enum holder_kind {
    HOLDER_BUFFERS,
    HOLDER_TENSORS,
    HOLDER_POOL,  /* a framework's blocks, whose arrays cannot be seen */
    HOLDER_CACHE, /* the part of PyTorch's blocks that no tensor has */
};

struct holder {
    enum holder_kind kind;
    const char *owner;         /* the framework of a pool or cache */
    const struct stack *stack; /* the one of its stacks that holds most; or NULL */
    const struct frame *site;  /* the user's line, or NULL */
    /* A second line that tells uses of the first apart: above it, or else in a library below. */
    const struct frame *caller, *callee;
    uint64_t bytes, count;
    uint64_t largest;  /* one of its allocations has at least this size */
    uint64_t leaked;   /* the bytes of its stacks that grew from one pass of a loop to the next */
    uint64_t *history; /* bytes at each of the `moments` */
};

struct holders {
    GPtrArray *lines; /* struct holder, largest first; some hold nothing any more */
    /* Each is a count of allocations. The last is the failure. */
    const uint64_t *moments;
    size_t moment_count;
    uint64_t capacity; /* of the GPU */
};

bool holder_is_growing(const struct holder *holder);

/* How many of the first lines are worth showing. */
guint holders_shown(const struct holders *holders);
/* What the other lines hold, or 0 if that is next to nothing. */
uint64_t holders_bytes_not_shown(const struct holders *holders);

/* "evaluate at eval.py:12" or "JAX's pool". g_free() it. */
char *holder_name(const struct holder *holder);
/* "69 GiB in 277 tensors from evaluate at eval.py:12, still growing". g_free() it. */
char *holder_describe(const struct holder *holder);

#endif
