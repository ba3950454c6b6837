/* The recorder's parts for compilers, NVML, the runtime and the driver's set-up. */
#ifndef CUTRACE_PRELOAD_RECORDER_LIBRARIES_LIBRARY_ERRORS_H
#define CUTRACE_PRELOAD_RECORDER_LIBRARIES_LIBRARY_ERRORS_H

#include "preload/hook_recorder_interface.h"
#include "preload/recorder/dispatch.h"

#define COMPILER_LOG_SIZE 4096

#pragma GCC visibility push(hidden)

/* jit_log.c */
void jit_returned(const struct call *call, int result);

/* machine_facts.c. Writes the event only if something has changed. */
void machine_describe(void);

/* math_errors.c */
void math_hook_returned(const struct math_result *told);

/* runtime_calls.c */
void runtime_hook_entered(struct runtime_result *told);
void runtime_hook_returned(struct runtime_result *told);

/* static_runtime.c. Code at that address has started the driver as a CUDA runtime does. */
void static_runtime_started(void *address);

/* process.c. The version is 0 if no driver is loaded. */
int process_driver_version(void);
void process_note_driver(void);

#pragma GCC visibility pop

#endif
