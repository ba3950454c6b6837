/* What a reader needs of a stack: the lines that are not plumbing, and PyTorch's names for it. */
#ifndef CUTRACE_ANALYZER_MODEL_TRACEBACK_H
#define CUTRACE_ANALYZER_MODEL_TRACEBACK_H

#include "analyzer/model/frames.h"

struct traceback {
    GPtrArray *frames;        /* outermost first */
    const struct frame *site; /* the user's innermost line, of the script if it has one; or NULL */
    bool of_main;             /* they only say where the main thread was */
    const char *operation;    /* "aten::embedding", or NULL */
    const char *node;         /* the autograd node that was running, or NULL */
    const struct compiled_from *compiled; /* for torch.compile's code, or NULL */
    const struct stack *forward;          /* where that node was made, or NULL */
    bool forward_is_later; /* the node's own operator used no GPU; this is the next that did */
};

/* Never NULL. It lasts as long as the stack. `kernel` is as in frames.h. */
const struct traceback *stack_traceback(const struct stack *stack, const char *kernel);

/* The traceback's `operation`. */
const char *stack_operator(const struct stack *stack);

/* The text of the line of one of the stack's frames. NULL if that, or the frame, is unknown. */
const char *stack_source(const struct stack *stack, const struct frame *frame);

#endif
