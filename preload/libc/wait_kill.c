/*
 * A process cannot report its own death without a signal handler, and those are the program's. So
 * whoever sends a signal says so, and whoever collects a status passes it on.
 */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "format/proc_stat.h"
#include "preload/notify/load_log_writer.h"
#include "preload/notify/process_event.h"
#include "preload/preload.h"

enum { GENERATIONS_MAX = 64 };

/* clang-format off */
#define FUNCTIONS(F) F(wait) F(waitpid) F(wait3) F(wait4) F(waitid) F(system) F(pclose) \
    F(kill) F(killpg) F(sigqueue) F(setuid) F(setreuid) F(setresuid) F(prctl)
/* clang-format on */

static struct {
#define DECLARE(name) __typeof__(&name) name;
    FUNCTIONS(DECLARE)
    bool found;
} next;

/* Early, because these are called where dlsym must not be. */
__attribute__((constructor)) void wait_kill_prepare(void)
{
    if (next.found)
        return;
#define FIND(name) next.name = dlsym(RTLD_NEXT, #name);
    FUNCTIONS(FIND)
    next.found = true;
}

#define NEXT(name) (wait_kill_prepare(), next.name)

static void reaped(pid_t child, int status)
{
    if (WIFEXITED(status) || WIFSIGNALED(status))
        process_event_send((struct process_event){PROC_REAPED, .other = child, .value = status},
                           NULL);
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
    return command ? reaped_shell(NEXT(system)(command)) : NEXT(system)(command);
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

static bool read_stat(pid_t pid, struct process_stat *stat)
{
    char path[48], digits[21];
    stpcpy(stpcpy(stpcpy(path, "/proc/"), load_log_number(digits, (uint64_t)pid)), "/stat");
    return process_stat_read(path, stat);
}

/* Before the signal, so that the launcher hears of it ahead of the death. */
static void announce(pid_t target, int signal)
{
    if (!can_end_process(signal) || !settings_read())
        return;
    int saved = errno;
    pid_t self = getpid();
    struct process_stat stat = {0};
    bool known = target > 0 && target != self && read_stat(target, &stat);
    /* Clearing up after a child that is dead already does not explain its death. */
    if (!stat.ending) {
        for (int i = 0; known && stat.parent != self && i < GENERATIONS_MAX; i++)
            known = stat.parent > 1 && read_stat(stat.parent, &stat);
        process_event_send((struct process_event){known ? PROC_SIGNAL_TO_DESCENDANT : PROC_SIGNAL,
                                                  .other = target ? target : -getpgrp(),
                                                  .value = signal},
                           NULL);
    }
    errno = saved;
}

EXPORTED int kill(pid_t target, int signal)
{
    announce(target, signal);
    return NEXT(kill)(target, signal);
}

EXPORTED int killpg(pid_t group, int signal)
{
    if (group >= 0)
        announce(-group, signal);
    return NEXT(killpg)(group, signal);
}

EXPORTED int sigqueue(pid_t target, int signal, const union sigval value)
{
    if (target > 0)
        announce(target, signal);
    return NEXT(sigqueue)(target, signal, value);
}

/* Like glibc's own, it passes on four arguments however many there are. */
EXPORTED int prctl(int option, ...)
{
    unsigned long words[4];
    va_list rest;
    va_start(rest, option);
    for (size_t i = 0; i < sizeof words / sizeof *words; i++)
        words[i] = va_arg(rest, unsigned long);
    va_end(rest);
    if (option == PR_SET_PDEATHSIG)
        process_event_send((struct process_event){PROC_PDEATHSIG, .value = (int32_t)words[0]},
                           NULL);
    /* An allocator may get here while it sets itself up, and dlsym may allocate. */
    if (!next.found)
        return (int)syscall(SYS_prctl, option, words[0], words[1], words[2], words[3]);
    return next.prctl(option, words[0], words[1], words[2], words[3]);
}

/* Beforehand too: another user cannot reach the folder. A tool such as setpriv has the program
 * that it will run among its arguments. */
static void announce_user(uid_t real, uid_t effective)
{
    int saved = errno;
    if (effective != (uid_t)-1 && effective != geteuid() && settings_read())
        gap_prepare();
    errno = saved;
    if (real != effective || real == 0 || real == (uid_t)-1 || getuid() != 0)
        return;
    char words[PROC_TEXT_MAX / 2] = "";
    long file = syscall(SYS_openat, AT_FDCWD, "/proc/self/cmdline", O_RDONLY | O_CLOEXEC);
    if (file >= 0) {
        for (long at = syscall(SYS_read, file, words, sizeof words - 1); at-- > 0;)
            if (!words[at])
                words[at] = '\n';
        syscall(SYS_close, file);
    }
    process_event_send((struct process_event){PROC_NEW_USER, .other = recorder_loaded() != NULL,
                                              .value = (int32_t)real},
                       strchrnul(words, '\n'));
    errno = saved;
}

EXPORTED int setuid(uid_t user)
{
    announce_user(user, user);
    return NEXT(setuid)(user);
}

EXPORTED int setreuid(uid_t real, uid_t effective)
{
    announce_user(real, effective);
    return NEXT(setreuid)(real, effective);
}

EXPORTED int setresuid(uid_t real, uid_t effective, uid_t saved)
{
    announce_user(real, effective);
    return NEXT(setresuid)(real, effective, saved);
}
