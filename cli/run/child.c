#include "cli/run/child.h"

#include "cli/hangs/monitor.h"
#include "cli/processes/monitor.h"
#include "common/helper_process.h"
#include "common/procfs.h"

#include <errno.h>
#include <glib.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum { TWIN_DELAY_NS = 5 * 1000 * 1000 };

static sigset_t inherited_mask;
static sighandler_t inherited_sigchld;

/* glibc takes this signal when a thread starts, and its sigaction() refuses to touch it. */
enum { GLIBC_SIGNAL = 33, KERNEL_SIGSET_SIZE = 8 };
static unsigned long inherited_glibc_action[4];

void signals_hold(void)
{
    syscall(SYS_rt_sigaction, GLIBC_SIGNAL, NULL, inherited_glibc_action, KERNEL_SIGSET_SIZE);
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, &inherited_mask);
    /* While it is ignored, children leave no status to wait for. */
    inherited_sigchld = signal(SIGCHLD, SIG_DFL);
}

void signals_allow_interrupt(void)
{
    const int interrupts[] = {SIGINT, SIGQUIT, SIGTERM, SIGTSTP};
    sigset_t set;
    sigemptyset(&set);
    for (size_t i = 0; i < G_N_ELEMENTS(interrupts); i++)
        if (!sigismember(&inherited_mask, interrupts[i]))
            sigaddset(&set, interrupts[i]);
    /* Those that are pending were meant for the command. */
    while (sigtimedwait(&set, NULL, &(struct timespec){0}) > 0)
        continue;
    sigprocmask(SIG_UNBLOCK, &set, NULL);
}

/* Returns the errno with which exec failed. */
static int exec_command(char **command, char **environment)
{
    signal(SIGCHLD, inherited_sigchld);
    syscall(SYS_rt_sigaction, GLIBC_SIGNAL, inherited_glibc_action, NULL, KERNEL_SIGSET_SIZE);
    sigprocmask(SIG_SETMASK, &inherited_mask, NULL);
    execvpe(command[0], command, environment);
    return errno;
}

int child_exec_in_place(char **command)
{
    /* A write of ours that failed has left a signal, which would end the command. */
    sigset_t ours;
    sigemptyset(&ours);
    sigaddset(&ours, SIGPIPE);
    sigaddset(&ours, SIGXFSZ);
    fflush(NULL);
    while (sigtimedwait(&ours, NULL, &(struct timespec){0}) > 0)
        continue;
    return exec_command(command, environ);
}

static _Noreturn void become_command(int gate, char **command, char **environment)
{
    char go;
    if (recv(gate, &go, sizeof go, 0) <= 0)
        _exit(EXIT_LAUNCHER_FAILED);
    int cause = exec_command(command, environment);
    send(gate, &cause, sizeof cause, MSG_NOSIGNAL);
    _exit(EXIT_CANNOT_RUN);
}

bool child_init(struct child *child, char **command, char **environment, char **error)
{
    child->pid = helper_fork(SOCK_SEQPACKET, &child->gate, error);
    if (child->pid < 0)
        return false;
    if (child->pid == 0)
        become_command(child->gate, command, environment);
    group_signal_init(&child->group_signal, child->pid, command);
    return true;
}

void child_deinit(struct child *child)
{
    group_signal_deinit(&child->group_signal);
    close(child->gate);
    if (child->pid > 0)
        waitpid(child->pid, NULL, 0);
}

int child_start(const struct child *child)
{
    int cause = 0;
    send(child->gate, "", 1, MSG_NOSIGNAL);
    return recv(child->gate, &cause, sizeof cause, 0) > 0 ? cause : 0;
}

static void raise_with_default_action(int number)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, number);
    sighandler_t previous = signal(number, SIG_DFL);
    /* Sent to the process, not the thread, so that it merges with one that is pending. */
    kill(getpid(), number);
    sigprocmask(SIG_UNBLOCK, &set, NULL);
    sigprocmask(SIG_BLOCK, &set, NULL);
    signal(number, previous);
}

/* Only signals that merge while they are pending; SIGCHLD may be about a child of ours. */
static bool take_twin(int number, siginfo_t *twin)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, number);
    return number < SIGRTMIN && number != SIGCHLD &&
           sigtimedwait(&set, twin, &(struct timespec){.tv_nsec = TWIN_DELAY_NS}) > 0;
}

static void pass_on(const struct child *child, const siginfo_t *info)
{
    if (info->si_code == SI_QUEUE)
        sigqueue(child->pid, info->si_signo, info->si_value);
    else
        kill(child->pid, info->si_signo);
}

/*
 * timeout(1) signals us and at once our group. In the command the two would have merged, but we
 * may take them one by one, and the witness accounts for only one.
 */
static void forward(const struct child *child, siginfo_t info)
{
    for (pid_t group_sender = -1;; group_sender = info.si_pid) {
        if (group_sender >= 0 && !take_twin(info.si_signo, &info))
            return;
        bool sent_to_group = group_signal_received(&child->group_signal, &info);
        bool arrived =
            sent_to_group ? getpgid(child->pid) == getpgrp() : info.si_pid == group_sender;
        if (!arrived && info.si_pid != child->group_signal.pid)
            pass_on(child, &info);
        if (!sent_to_group)
            return;
    }
}

/* The kernel tells of a child of ours, or of a write of ours that failed. */
static bool is_about_us(const siginfo_t *info)
{
    if (info->si_signo == SIGCHLD)
        return info->si_code > 0;
    return (info->si_signo == SIGPIPE || info->si_signo == SIGXFSZ) && info->si_pid == getpid();
}

/* Before the signal is passed on, while the command is still as the sender found it. */
static void note_signal(struct hang_monitor *watch, const siginfo_t *info)
{
    const int endings[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, SIGALRM};
    for (size_t i = 0; i < G_N_ELEMENTS(endings); i++)
        if (info->si_signo == endings[i])
            process_monitor_note_signal(info->si_signo, info->si_pid);
    if (info->si_signo == SIGINT || info->si_signo == SIGTERM)
        hang_monitor_interrupt(watch, info->si_signo);
}

/* A container's first process inherits the orphans. Its own helpers, which have its name or one
 * that begins so, are left to the code that started them. */
static void reap_orphans(const struct child *child)
{
    g_autofree char *own_name = procfs_name(getpid());
    g_autoptr(GArray) children = g_array_new(false, false, sizeof(pid_t));
    procfs_add_children(getpid(), children);
    for (guint i = 0; i < children->len; i++) {
        pid_t pid = g_array_index(children, pid_t, i);
        struct process_stat stat;
        int status;
        if (pid != child->pid && process_stat_of(pid, &stat) && stat.ended &&
            !g_str_has_prefix(stat.name, own_name) && waitpid(pid, &status, WNOHANG) > 0)
            process_monitor_note_orphan(pid, status);
    }
}

int child_wait(struct child *child, const struct workspace *workspace)
{
    struct hang_monitor *watch = workspace ? hang_monitor_create(workspace, child->pid) : NULL;
    sigset_t all;
    sigfillset(&all);
    for (;;) {
        siginfo_t info;
        struct timespec pause = watch ? hang_monitor_step(watch) : (struct timespec){.tv_sec = 1};
        if (sigtimedwait(&all, &info, &pause) < 0)
            continue;
        if (!is_about_us(&info)) {
            if (watch)
                note_signal(watch, &info);
            forward(child, info);
        }
        if (info.si_signo == SIGCHLD && getpid() == 1)
            reap_orphans(child);

        int status;
        if (waitpid(child->pid, &status, WNOHANG | WUNTRACED) <= 0)
            continue;
        if (!WIFSTOPPED(status)) {
            child->pid = 0;
            if (watch) {
                hang_monitor_finish(watch, status);
                hang_monitor_destroy(watch);
            }
            return status;
        }
        /* The shell learns that the job has stopped only if we stop too. */
        group_signal_watch_stop(&child->group_signal);
        raise_with_default_action(WSTOPSIG(status));
    }
}

int child_imitate_exit(int wait_status)
{
    if (!WIFSIGNALED(wait_status))
        return WEXITSTATUS(wait_status);
    fflush(NULL);
    /* Our core must not replace the command's. A piped core_pattern ignores the limit alone. */
    setrlimit(RLIMIT_CORE, &(struct rlimit){0});
    prctl(PR_SET_DUMPABLE, 0);
    raise_with_default_action(WTERMSIG(wait_status));
    return 128 + WTERMSIG(wait_status);
}
