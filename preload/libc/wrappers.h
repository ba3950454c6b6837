/* Between the wrappers of libc's functions. */
#ifndef CUTRACE_PRELOAD_LIBC_WRAPPERS_H
#define CUTRACE_PRELOAD_LIBC_WRAPPERS_H

#include <sys/types.h>

#pragma GCC visibility push(hidden)

/* Each finds the functions that its file passes calls on to: early, because those are called where
 * dlsym must not be. */
void exec_prepare(void);
void wait_kill_prepare(void);
void syscall_prepare(void);

/* wait_kill.c. To be called before the signal is sent. */
void announce_signal(pid_t target, int signal);
void announce_signal_by_pidfd(int pidfd, int signal, unsigned flags);

/* exec.c. system() or popen() is about to start a shell, out of the wrappers' sight. */
void announce_shell(const char *command);

#pragma GCC visibility pop

#endif
