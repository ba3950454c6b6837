/* Sends process events to the launcher. All of it is safe in a signal handler, and keeps errno. */
#ifndef CUTRACE_PRELOAD_NOTIFY_PROCESS_EVENT_H
#define CUTRACE_PRELOAD_NOTIFY_PROCESS_EVENT_H

#include <sys/types.h>

#include "format/process_event.h"

#pragma GCC visibility push(hidden)

/* Each fills in the sender, and the time if it is 0. */
void process_event_send(struct process_event *event);
void process_event_send_with_cwd(struct process_event *event);

/* The process has asked for a CUDA library. */
void process_event_uses_cuda(void);
/* Sends nothing unless it has. */
void process_event_exiting(int code, uint64_t last_load);

/* What would keep a program that is started now from reaching a ring. */
enum obstacle process_event_obstacle(void);

/* Like clock_gettime() and getpid(), but no seccomp filter can object. */
uint64_t process_event_time(void);
pid_t own_pid(void);

#pragma GCC visibility pop

#endif
