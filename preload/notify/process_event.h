/* Tells the launcher how processes begin and end. All of it is safe in a signal handler. */
#ifndef CUTRACE_PRELOAD_NOTIFY_PROCESS_EVENT_H
#define CUTRACE_PRELOAD_NOTIFY_PROCESS_EVENT_H

#include "format/process_event.h"

#pragma GCC visibility push(hidden)

/* Fills in the sender, and the time if it is 0. Never waits, and leaves errno alone. */
void process_event_send(struct process_event event, const char *program);

/* The process has asked for a CUDA library. */
void process_event_uses_cuda(uint64_t load_log);
void process_event_exiting(int code);

/* preload/libc/wait_kill.c: finds the functions that it passes calls on to. */
void wait_kill_prepare(void);

#pragma GCC visibility pop

#endif
