/* Reports the process's attempts to load CUDA libraries. */
#ifndef CUTRACE_PRELOAD_NOTIFY_LOAD_LOG_H
#define CUTRACE_PRELOAD_NOTIFY_LOAD_LOG_H

#include <stdbool.h>

#pragma GCC visibility push(hidden)

/* Objects were loaded since the last call, and their constructors have yet to run. */
void libraries_loaded(void);

/* The code at `caller` is about to call dlopen. */
void libraries_opening(const char *name, int flags, const void *caller);

/* Whether this thread's last dlopen may have failed, and dlerror has not been asked why. */
bool libraries_awaiting_reason(void);

/* dlerror gave this, or NULL. */
void libraries_note_dlerror(const char *message);

/* The process exits with that code, or with EXIT_BY_EXEC. Safe in a signal handler. */
void libraries_ending(int code);

/* preload/libc/dlopen.c: finds the functions that it passes calls on to. */
void dlopen_prepare(void);

#pragma GCC visibility pop

#endif
