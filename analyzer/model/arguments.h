/* An op's arguments, joined to the buffers and compared with the kernel's good launches. */
#ifndef CUTRACE_ANALYZER_MODEL_ARGUMENTS_H
#define CUTRACE_ANALYZER_MODEL_ARGUMENTS_H

#include "analyzer/model/model.h"
#include "analyzer/model/signature.h"

enum target {
    TARGET_BUFFER, /* one that was there for the op */
    TARGET_NULL,
    TARGET_FREED,       /* before the op was queued */
    TARGET_FREED_EARLY, /* after that, by a call that does not wait for the op */
    TARGET_HOST,        /* ordinary host memory that the GPU cannot reach */
    TARGET_OTHER_GPU,
    TARGET_NOWHERE,
    TARGET_UNKNOWN, /* the record of buffers is incomplete */
};

/* A value beside the same argument of the kernel's launches that are known to have finished. */
enum novelty {
    NOVELTY_UNKNOWN, /* there were none */
    NOVELTY_SAME,    /* as in the last */
    NOVELTY_UNCLEAR, /* it may be one of their values */
    NOVELTY_NEW,     /* it is none of their values */
};

struct pointer {
    uint64_t address;
    uint32_t offset; /* in its argument */
    bool typed;      /* or else it only looks like one */
    enum target target;
    enum novelty novelty;
    const struct event_snapshot_buffer *buffer; /* or NULL */
    bool never_varied; /* all good launches of the kernel had it, and there was one */
    bool ends_live_buffer;
    bool is_block; /* the buffer may be a caching allocator's, and hold many arrays */
    const struct stack *allocation_stack, *free_stack;
    /* Where `buffer` stands for a tensor: the one before it there, and the pool's block. */
    const struct event_snapshot_tensor *tensor, *earlier_tensor;
    const struct event_snapshot_buffer *block;
    const struct stack *release_stack; /* that freed the block */
    bool suspicious;                   /* set by a rule */
};

struct argument {
    struct parameter parameter;
    const char *label; /* "`logits`", "argument 2", or "the source" of a copy */
    uint32_t index;
    const uint8_t *bytes;
    const char *value;
    GPtrArray *pointers;
    enum novelty novelty;
    uint64_t good_launches, last_good_time;
    uint64_t last_good, varied; /* as in snapshot_history, for at most 8 bytes */
};

/* A kernel's arguments or a copy's two ends. Empty if they were not recorded. */
GPtrArray *arguments_read(struct arena *arena, const struct snapshot *snapshot,
                          const struct event_snapshot_op *op, const char *demangled);

/* Fills in what a pointer with an `address` pointed to for the op. */
void pointer_join(struct pointer *pointer, const struct snapshot *snapshot,
                  const struct event_snapshot_op *op);

bool pointer_is_freed(const struct pointer *pointer); /* before the op was queued, or early */

/* "logits = 7.8 GiB from train.py:18" */
void argument_append_text(GString *text, const struct argument *argument);
/* The argument's label, or "the pointer at byte 8 of" that. */
const char *pointer_label(struct arena *arena, const struct argument *argument,
                          const struct pointer *pointer);

/* "a 64 MiB buffer" or "an 8 MiB pinned block". g_free() it. */
char *pointer_describe_buffer(const struct pointer *pointer);

const char *target_name(enum target target);
const char *buffer_kind_name(uint32_t kind);

/* The GPU that the op was queued on, or NULL. */
const struct event_device *op_device(const struct snapshot *snapshot,
                                     const struct event_snapshot_op *op);

bool process_caches_memory(const struct process *process);

#endif
