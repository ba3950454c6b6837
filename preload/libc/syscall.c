/* Watches syscall() and prctl(), through which programs send signals and install seccomp filters.
 */
#include <dlfcn.h>
#include <errno.h>
#include <linux/seccomp.h>
#include <stdarg.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "format/host/old_glibc.h"
#include "preload/cpu/cpu.h"
#include "preload/libc/sandbox.h"
#include "preload/libc/wrappers.h"
#include "preload/notify/process_event.h"
#include "preload/preload.h"

typedef long syscall_function(long number, long a, long b, long c, long d, long e, long f);

#pragma GCC visibility push(hidden)
extern syscall_function *next_syscall;
syscall_function watched_syscall;
#pragma GCC visibility pop

/* An allocator may make a system call while it sets itself up, and dlsym may allocate. */
static long direct_syscall(long number, long a, long b, long c, long d, long e, long f)
{
    long result = cpu_syscall(number, a, b, c, d, e, f);
    if ((unsigned long)result <= -4096UL)
        return result;
    errno = (int)-result;
    return -1;
}

__attribute__((used)) syscall_function *next_syscall = direct_syscall;
static int (*next_prctl)(int option, ...);

__attribute__((constructor)) void syscall_prepare(void)
{
    if (next_prctl)
        return;
    next_syscall = next_function("syscall");
    next_prctl = next_function("prctl");
}

#define WATCH(number) ASM_JUMP_IF(number, watched_syscall)

/* Any other call is passed on by a jump: vfork and clone would not survive a frame of ours. */
/* clang-format off */
__asm__(ASM_FUNCTION(syscall, ASM_LANDING
    WATCH(SYS_kill) WATCH(SYS_tgkill) WATCH(SYS_rt_sigqueueinfo) WATCH(SYS_pidfd_send_signal)
    WATCH(SYS_prctl) WATCH(SYS_seccomp)
    ASM_JUMP_THROUGH(next_syscall)));
/* clang-format on */

static void note_filter(const struct sock_fprog *filter)
{
    sandbox_add_filter(filter);
    if (recorder_loaded() && !sandbox_allows_recorder()) {
        recorder_stop();
        report_gap(SANDBOX_GAP, NULL);
    }
}

static void note_prctl(int option, long first, long second)
{
    if (option == PR_SET_PDEATHSIG)
        process_event_send(
            &(struct process_event){.kind = PROC_PDEATHSIG, .signal.number = (int)first});
    else if (option == PR_SET_SECCOMP)
        note_filter(first == SECCOMP_MODE_FILTER ? (const struct sock_fprog *)second : NULL);
}

__attribute__((used)) long watched_syscall(long number, long a, long b, long c, long d, long e,
                                           long f)
{
    if (number == SYS_kill || number == SYS_rt_sigqueueinfo)
        announce_signal((pid_t)a, (int)b);
    else if (number == SYS_tgkill && (pid_t)a > 0 && (pid_t)a != own_pid())
        announce_signal((pid_t)a, (int)c);
    else if (number == SYS_pidfd_send_signal)
        announce_signal_by_pidfd((int)a, (int)b, (unsigned)d);

    long result = next_syscall(number, a, b, c, d, e, f);
    if (result >= 0 && number == SYS_prctl)
        note_prctl((int)a, b, c);
    else if (result >= 0 && number == SYS_seccomp && (unsigned)a <= SECCOMP_SET_MODE_FILTER)
        note_filter((unsigned)a == SECCOMP_SET_MODE_FILTER ? (const struct sock_fprog *)c : NULL);
    return result;
}

/* Like glibc's own, it passes on four arguments however many there are. */
EXPORTED int prctl(int option, ...)
{
    long words[4];
    va_list rest;
    va_start(rest, option);
    for (size_t i = 0; i < sizeof words / sizeof *words; i++)
        words[i] = va_arg(rest, long);
    va_end(rest);
    int result = next_prctl ? next_prctl(option, words[0], words[1], words[2], words[3])
                            : (int)direct_syscall(SYS_prctl, option, words[0], words[1], words[2],
                                                  words[3], 0);
    if (result >= 0)
        note_prctl(option, words[0], words[1]);
    return result;
}
