/* The events for what a call was given. The conventions are those of events.h. */
#ifndef CUTRACE_FORMAT_EVENTS_ARGUMENTS_H
#define CUTRACE_FORMAT_EVENTS_ARGUMENTS_H

enum handle_kind {
    HANDLE_NONE,
    HANDLE_STREAM,
    HANDLE_EVENT,
    HANDLE_CONTEXT,
    HANDLE_BUFFER,
    HANDLE_MODULE,
    HANDLE_LIBRARY,
    HANDLE_FUNCTION,
    HANDLE_KERNEL,
    HANDLE_GRAPH,
    HANDLE_EXEC,
    HANDLE_KINDS
};

/* clang-format off */

/*
 * What the pointer `parameter` of a refused call led to: an array, of which `values` has the first
 * few out of `count`, or one `field` of a struct. `kind` is an api_kind.
 */
#define FIELDS_error_argument(F) F(U32, error) F(STR, parameter) F(STR, field) F(U32, kind) \
    F(WORDS, values) F(U64, count)

/*
 * A call is about to be given a handle that was destroyed by the call `destroyer`, on the thread
 * `destroyed_by`. `with_context` says that it ended with the context that this call destroyed, and
 * `with_code` is the kind of the module or library that it ended with.
 * Written before the driver runs, as that may crash; or afterwards if the handle `is_current`, that
 * is, the thread's context and no argument. For a buffer it is written after a free of it has failed.
 */
#define FIELDS_stale_use(F) F(U32, id) F(STR, call) F(U32, stack) F(U32, kind) F(HEX, handle) \
    F(U32, made_stack) F(STR, destroyer) F(U32, destroyed_stack) F(U32, destroyed_by) \
    F(U32, with_context) F(U32, with_code) F(U32, is_current) F(U32, exiting)
/* That call returned. It is the driver's, or a runtime call that is given a stream. */
#define FIELDS_stale_result(F) F(U32, use) F(I32, code)

#define ARGUMENT_EVENTS(E) E(error_argument) E(stale_use) E(stale_result)

/* clang-format on */

#endif
