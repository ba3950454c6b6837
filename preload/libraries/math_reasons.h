/* Learns why a math library refused a call, and leaves the program's logs and last error alone. */
#ifndef CUTRACE_PRELOAD_LIBRARIES_MATH_REASONS_H
#define CUTRACE_PRELOAD_LIBRARIES_MATH_REASONS_H

#include "preload/libraries/hook.h"

#pragma GCC visibility push(hidden)

/* Of what the libraries have said on this thread. A hook clears it before its call. */
extern __thread unsigned math_reason_size __attribute__((tls_model("initial-exec")));

/* Before a call into the copy, and so after its constructors. */
void math_reasons_listen(struct hooked_copy *copy);

/* Whether the program or its user has turned on the copy's log. */
bool math_has_own_log(const struct hooked_copy *copy);

/* After a failure: a line for each thing that the library said. It lasts until the next call. */
const char *math_reason_take(const struct hooked_copy *copy);
/* After our own questions, which may have failed too. */
void math_reason_discard(const struct hooked_copy *copy);

/* The sizes of the tensors in the last cuDNN graph that this thread built, or is building. */
void math_graph_add_tensor(const int64_t *sizes, int64_t count);
void math_graph_close(void);
const char *math_graph_tensors(void);

/* Handlers, for the calls that set up or read back a log, and for cudnnGetLastErrorString. */
int math_program_sets_log(ANY_PARAMETERS);
int math_program_gets_dnn_log(unsigned *mask, void **data, void **callback);
void math_program_takes_last_error(char *text, size_t size);

#pragma GCC visibility pop

#endif
