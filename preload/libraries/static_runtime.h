/* Gives a CUDA runtime that is linked into the executable the hooks of the shared one. */
#ifndef CUTRACE_PRELOAD_LIBRARIES_STATIC_RUNTIME_H
#define CUTRACE_PRELOAD_LIBRARIES_STATIC_RUNTIME_H

#include <stdbool.h>

#pragma GCC visibility push(hidden)

/* Once, before any of the executable's code has run. */
void static_runtime_hook(void);

/* Whether the address is in a runtime whose functions are all hooked. */
bool static_runtime_is_hooked_at(const void *address);

#pragma GCC visibility pop

#endif
