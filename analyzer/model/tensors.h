/* Frameworks take large blocks from the driver, and cut their arrays from these pools. */
#ifndef CUTRACE_ANALYZER_MODEL_TENSORS_H
#define CUTRACE_ANALYZER_MODEL_TENSORS_H

#include "analyzer/model/arguments.h"

#define POOL_OF_TORCH "PyTorch"

/* The name of the framework for whose pool the stack allocates, or NULL. */
const char *pool_owner_of_stack(const struct stack *stack);

/*
 * For a joined pointer. In a pool block, it gets the tensor as its buffer, or else `is_block` and
 * no allocation stack, since the block's first owner is long gone. `op` is NULL for an address that
 * is no argument.
 */
void pointer_find_tensor(struct pointer *pointer, const struct snapshot *snapshot,
                         const struct event_snapshot_op *op, bool is_whole_argument);

#endif
