/*
 * Reads PyTorch's names for the work from the symbols in a stack. `frames` come from
 * stack_frames(). Each name is NULL, or for g_free().
 */
#ifndef CUTRACE_ANALYZER_MODEL_TORCH_FRAMES_H
#define CUTRACE_ANALYZER_MODEL_TORCH_FRAMES_H

#include "analyzer/model/frames.h"

/* The operator that the innermost Python line or autograd node called: "aten::embedding". */
char *torch_operator(const GPtrArray *frames);

/* As its grad_fn is named: "GatherBackward0". */
char *torch_autograd_node(const GPtrArray *frames);

/* Whether the frames are inside the forward of such a node. */
bool torch_makes_node(const GPtrArray *frames, const char *node);

#endif
