/* Keeps a journal of the process's attempts to load CUDA libraries. */
#ifndef CUTRACE_PRELOAD_NOTIFY_LOAD_LOG_H
#define CUTRACE_PRELOAD_NOTIFY_LOAD_LOG_H

#include <stdbool.h>

#pragma GCC visibility push(hidden)

/* Objects were loaded since the last call, and their constructors have yet to run. */
void libraries_loaded(void);

/* The code at `caller` is about to call dlopen. */
void libraries_opening(const char *name, int flags, const void *caller);

/* Whether this thread's last dlopen may have failed, with its reason still unheard. */
bool libraries_awaiting_reason(void);

/* dlerror gave this, or NULL. */
void libraries_heard(const char *message);

/* The process exits, or with -1 becomes another program. Safe in a signal handler. */
void libraries_ending(int status);

/* preload/libc/dlopen.c: finds the functions that it passes calls on to. */
void dlopen_prepare(void);

/* preload/libc/exec.c: the loader has let this program start. */
void starts_confirm(void);

#pragma GCC visibility pop

#endif
