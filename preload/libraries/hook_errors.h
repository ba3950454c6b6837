/* What the hooks on compilers, NVML and the driver's set-up share. None of it changes errno. */
#ifndef CUTRACE_PRELOAD_LIBRARIES_HOOK_ERRORS_H
#define CUTRACE_PRELOAD_LIBRARIES_HOOK_ERRORS_H

#include "preload/hook_recorder_interface.h"
#include "preload/libraries/hook.h"

#pragma GCC visibility push(hidden)

/* The recorder is loaded by the first failure, so a healthy process never pays for it. */
void hook_failed(struct hooked_call *call, unsigned step, struct event_tool_error event);
void hook_succeeded(enum library_kind tool, unsigned step);

/* After a recorded driver call. */
void hook_driver_returned(const struct call *call, int result);
/* After cuDriverGetVersion or cuGetProcAddress. */
void hook_driver_asked(const struct call *call);
/* Starts the record of a process whose only driver is a stub that could not be hooked. */
void hook_stub_seen(void);

#pragma GCC visibility pop

#endif
