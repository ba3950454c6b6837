/* What the hooks on compilers, NVML and the driver's set-up share. None of it changes errno. */
#ifndef CUTRACE_PRELOAD_LIBRARIES_HOOK_ERRORS_H
#define CUTRACE_PRELOAD_LIBRARIES_HOOK_ERRORS_H

#include "preload/hook_recorder_interface.h"
#include "preload/libraries/hook.h"

#pragma GCC visibility push(hidden)

/* The recorder is loaded by the first failure, so a healthy process never pays for it. */
void tool_failed(struct tool_call *call, unsigned step, struct event_tool_error event);
void tool_succeeded(enum tool_kind tool, unsigned step);

/* After a recorded driver call. */
void tool_driver_returned(const struct call *call, int result);
/* After cuDriverGetVersion or cuGetProcAddress. */
void tool_driver_asked(const struct call *call);
/* Starts the record of a process whose only driver is a stub that could not be hooked. */
void tool_stub_seen(void);

#pragma GCC visibility pop

#endif
