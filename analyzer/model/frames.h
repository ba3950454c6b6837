/*
 * Reads meaning from a host stack, which may be NULL. `kernel` is the mangled name of the kernel
 * that the stack launches, or NULL.
 */
#ifndef CUTRACE_ANALYZER_MODEL_FRAMES_H
#define CUTRACE_ANALYZER_MODEL_FRAMES_H

#include "analyzer/model/model.h"
#include "analyzer/model/python_frames.h"

/*
 * A new list of the frames above the CUDA runtime and nvcc's stubs, innermost first. Python's
 * frames take the place of its interpreter's.
 */
GPtrArray *stack_frames(const struct stack *stack, const char *kernel);

/*
 * The first of those that is not a known library's either, or NULL. Opens no large library. Under
 * Python it is the script's, unless an extension with line information is closer.
 */
const struct frame *stack_user_frame(const struct stack *stack, const char *kernel);

/* The user's frame or, where only libraries ran, the first above the runtime. May be NULL. */
const struct frame *stack_site(const struct stack *stack, const char *kernel);

/* The site and, if that is an extension's, the script's line too. NULL or to g_free(). */
char *stack_describe_site(const struct stack *stack, const char *kernel);

/* The runtime function that made the driver call, or NULL. g_free() it. */
char *stack_runtime_call(const struct stack *stack);

/* Whether the runtime made the call for itself, in no function that the program called. */
bool stack_is_runtimes_own(const struct stack *stack);

/* Whether it shows exit processing or a language's finalizer. */
bool stack_in_cleanup(const struct stack *stack);

/* For a frame that is not a script's: whether it has a line, and is no known library's. */
bool frame_is_users(const struct frame *frame);

/* "python" or "julia"; NULL for any other. */
const char *frame_language(const struct frame *frame);

/* "main at bins.cu:41", "main in bins" or "bins+0x4f2"; and the same without a known function. */
char *frame_describe(const struct frame *frame);
char *frame_place(const struct frame *frame);

#endif
