/* Tells the user's Python frames from the framework's. */
#ifndef CUTRACE_ANALYZER_MODEL_PYTHON_FRAMES_H
#define CUTRACE_ANALYZER_MODEL_PYTHON_FRAMES_H

#include "analyzer/model/model.h"
#include "analyzer/symbols/symbols.h"

/* Gives the process's stacks their script frames, once all events are in. */
void script_attach(const struct process *process);

/* Whether the file is neither installed, nor the standard library's, nor generated. */
bool python_file_is_users(const char *file);

/* Whether it is a part of PyTorch, JAX or the like. */
bool python_file_is_framework(const char *file);

/* The end of an installed file's path, from its top-level package on; or NULL. */
const char *python_package(const char *file);

/* Whether it is in the script by which an installer starts a package, such as bin/pytest. */
bool python_frame_is_stub(const struct stack *stack, const struct frame *frame);

/* Whether it is in the text of a `python -c` that calls the user's files. */
bool python_frame_is_command_text(const struct stack *stack, const struct frame *frame);

/* The innermost that is the user's, or else an installed application's, or else any; or NULL. */
const struct frame *stack_script_frame(const struct stack *stack);

#endif
