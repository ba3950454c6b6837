/* Adds up a GPU's memory by line, and finds the lines whose share kept growing. */
#ifndef CUTRACE_ANALYZER_RULES_MEMORY_GROUP_HOLDERS_H
#define CUTRACE_ANALYZER_RULES_MEMORY_GROUP_HOLDERS_H

#include "analyzer/findings/holders.h"

/* NULL if no line or pool is known. */
struct holders *holders_group(struct arena *arena, const struct process *process,
                              const struct event_memory_usage *usage);

/* Whether the stack builds a model, loads its weights or moves them to the GPU. */
bool stack_sets_up_model(const struct stack *stack);
bool stack_calls_module(const struct stack *stack);

#endif
