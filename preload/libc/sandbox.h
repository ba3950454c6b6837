/*
 * A program may install a seccomp filter that kills it for any system call that it does not make
 * itself. So each filter is read as it is installed, and the wrappers ask before they add a call.
 * All of it is safe in a signal handler.
 */
#ifndef CUTRACE_PRELOAD_LIBC_SANDBOX_H
#define CUTRACE_PRELOAD_LIBC_SANDBOX_H

#include <linux/filter.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/syscall.h>

#include "preload/cpu/cpu.h"

#pragma GCC visibility push(hidden)

/* The kernel has accepted this filter. NULL stands for seccomp's strict mode. */
void sandbox_add_filter(const struct sock_fprog *filter);

/* Whether none of these calls can be fatal, whatever their arguments. They may still fail. */
bool sandbox_allows(const int *calls, size_t count);
#define SANDBOX_ALLOWS(...)                                                                        \
    sandbox_allows((const int[]){__VA_ARGS__}, sizeof((const int[]){__VA_ARGS__}) / sizeof(int))

/* The same for all that the preload, the recorder and LTTng call. */
bool sandbox_allows_recorder(void);
#define SANDBOX_GAP "its seccomp filter forbids system calls that recording needs"

#pragma GCC visibility pop

#endif
