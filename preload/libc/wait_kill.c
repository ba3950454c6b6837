/*
 * A process cannot report its own death without a signal handler, and those are the program's. So
 * whoever sends a signal says so, and whoever collects a status passes it on.
 */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "format/host/old_glibc.h"
#include "format/proc_stat.h"
#include "preload/libc/sandbox.h"
#include "preload/libc/wrappers.h"
#include "preload/notify/process_event.h"
#include "preload/preload.h"

enum { GENERATIONS_MAX = 64 };

/* clang-format off */
#define FUNCTIONS(F) F(wait) F(waitpid) F(wait3) F(wait4) F(waitid) F(system) F(popen) \
    F(pclose) F(kill) F(killpg) F(sigqueue)
/* clang-format on */

static struct {
#define DECLARE(name) __typeof__(&name) name;
    FUNCTIONS(DECLARE)
    bool found;
} next;

__attribute__((constructor)) void wait_kill_prepare(void)
{
    if (next.found)
        return;
#define FIND(name) next.name = next_function(#name);
    FUNCTIONS(FIND)
    next.found = true;
}

#define NEXT(name) (wait_kill_prepare(), next.name)

static void reaped(pid_t child, int status)
{
    if (WIFEXITED(status) || WIFSIGNALED(status))
        process_event_send(&(struct process_event){.kind = PROC_REAPED, .reaped = {child, status}});
}

#define WAIT(function, ...)                                                                        \
    int unwanted = 0;                                                                              \
    status = status ? status : &unwanted;                                                          \
    pid_t child = NEXT(function)(__VA_ARGS__);                                                     \
    if (child > 0)                                                                                 \
        reaped(child, *status);                                                                    \
    return child

EXPORTED pid_t wait(int *status)
{
    WAIT(wait, status);
}

EXPORTED pid_t waitpid(pid_t pid, int *status, int options)
{
    WAIT(waitpid, pid, status, options);
}

EXPORTED pid_t wait3(int *status, int options, struct rusage *usage)
{
    WAIT(wait3, status, options, usage);
}

EXPORTED pid_t wait4(pid_t pid, int *status, int options, struct rusage *usage)
{
    WAIT(wait4, pid, status, options, usage);
}

EXPORTED int waitid(idtype_t type, id_t id, siginfo_t *info, int options)
{
    siginfo_t unwanted = {0};
    info = info ? info : &unwanted;
    int result = NEXT(waitid)(type, id, info, options);
    if (result != 0 || info->si_pid <= 0)
        return result;
    if (info->si_code == CLD_EXITED)
        reaped(info->si_pid, W_EXITCODE(info->si_status & 0xff, 0));
    else if (info->si_code == CLD_KILLED || info->si_code == CLD_DUMPED)
        reaped(info->si_pid, W_EXITCODE(0, info->si_status));
    return result;
}

/* These two wait inside libc, and keep the child's id to themselves. */
static int reaped_shell(int status)
{
    if (status > 0 && WIFSIGNALED(status))
        reaped(0, status);
    return status;
}

EXPORTED int system(const char *command)
{
    announce_shell(command);
    return command ? reaped_shell(NEXT(system)(command)) : NEXT(system)(command);
}

EXPORTED FILE *popen(const char *command, const char *mode)
{
    announce_shell(command);
    return NEXT(popen)(command, mode);
}

EXPORTED int pclose(FILE *stream)
{
    return reaped_shell(NEXT(pclose)(stream));
}

static bool can_end_process(int signal)
{
    static const int harmless[] = {SIGCHLD, SIGCONT, SIGSTOP, SIGTSTP,
                                   SIGTTIN, SIGTTOU, SIGURG,  SIGWINCH};
    for (size_t i = 0; i < sizeof harmless / sizeof *harmless; i++)
        if (signal == harmless[i])
            return false;
    return signal > 0 && signal < SIGRTMIN;
}

static bool may_read_proc(void)
{
    return SANDBOX_ALLOWS(SYS_openat, SYS_read, SYS_close);
}

static void send_signal_event(pid_t target, int signal)
{
    pid_t self = own_pid();
    struct process_stat stat = {0};
    bool below = target > 0 && target != self && may_read_proc() && process_stat_of(target, &stat);
    /* Clearing up after a child that is dead already does not explain its death. */
    if (stat.ending)
        return;
    for (int i = 0; below && stat.parent != self; i++)
        below = i < GENERATIONS_MAX && stat.parent > 1 && process_stat_of(stat.parent, &stat);
    process_event_send(
        &(struct process_event){.kind = PROC_SIGNAL, .signal = {target, signal, below}});
}

void announce_signal(pid_t target, int signal)
{
    if (!can_end_process(signal) || !settings_read())
        return;
    int saved = errno;
    send_signal_event(!target && SANDBOX_ALLOWS(CPU_SYS_GETPGRP) ? -getpgrp() : target, signal);
    errno = saved;
}

/* 0 if there is no telling, and negative if the process is gone. */
static pid_t read_pidfd_target(int pidfd)
{
    char path[PROC_PATH_SIZE], text[256] = "";
    proc_path_of(path, "/proc/self/fdinfo/", (unsigned)pidfd, "");
    long file = may_read_proc() ? syscall(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC) : -1;
    if (file < 0)
        return 0;
    syscall(SYS_read, file, text, sizeof text - 1);
    syscall(SYS_close, file);
    const char *line = strstr(text, "\nPid:");
    return line ? (pid_t)strtol(line + strlen("\nPid:"), NULL, 10) : 0;
}

void announce_signal_by_pidfd(int pidfd, int signal, unsigned flags)
{
    enum { TO_PROCESS_GROUP = 1 << 2 }; /* which older headers lack */
    if (!can_end_process(signal) || !settings_read())
        return;
    int saved = errno;
    pid_t target = read_pidfd_target(pidfd);
    if (target >= 0)
        send_signal_event(flags & TO_PROCESS_GROUP ? -target : target, signal);
    errno = saved;
}

/* glibc has had this since 2.36, so it may have none to pass the call on to. */
EXPORTED int pidfd_send_signal(int pidfd, int signal, siginfo_t *info, unsigned flags);
EXPORTED int pidfd_send_signal(int pidfd, int signal, siginfo_t *info, unsigned flags)
{
    return (int)syscall(SYS_pidfd_send_signal, pidfd, signal, info, flags);
}

EXPORTED int kill(pid_t target, int signal)
{
    announce_signal(target, signal);
    return NEXT(kill)(target, signal);
}

EXPORTED int killpg(pid_t group, int signal)
{
    if (group >= 0)
        announce_signal(-group, signal);
    return NEXT(killpg)(group, signal);
}

EXPORTED int sigqueue(pid_t target, int signal, const union sigval value)
{
    if (target > 0)
        announce_signal(target, signal);
    return NEXT(sigqueue)(target, signal, value);
}
