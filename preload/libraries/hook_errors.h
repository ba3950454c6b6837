/* What the hooks on compilers, NVML, the runtime and the driver's set-up share. None of it changes
 * errno. */
#ifndef CUTRACE_PRELOAD_LIBRARIES_HOOK_ERRORS_H
#define CUTRACE_PRELOAD_LIBRARIES_HOOK_ERRORS_H

#include "preload/hook_recorder_interface.h"
#include "preload/libraries/hook.h"

#pragma GCC visibility push(hidden)

/* The recorder is loaded by the first failure, so a healthy process never pays for it. */
void hook_failed(struct hooked_call *call, unsigned step, struct event_tool_error event);
void hook_succeeded(enum library_kind library, unsigned step);

void hook_runtime_entered(struct runtime_result *call);
void hook_runtime_returned(struct runtime_result *result);
void hook_math_returned(struct math_result *result);

/* The result of the thread's latest failing driver call. A hook clears it before its own call. */
extern __thread int last_driver_error __attribute__((tls_model("initial-exec")));

/* After cuInit, and after a driver call that failed. */
void hook_driver_returned(const struct call *call, int result);
/* After cuDriverGetVersion or cuGetProcAddress. */
void hook_driver_asked(const struct call *call);
/* Starts the record of a process whose only driver is a stub that could not be hooked. */
void hook_stub_seen(void);

#pragma GCC visibility pop

#endif
