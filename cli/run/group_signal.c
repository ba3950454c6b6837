#include "cli/run/group_signal.h"

#include "cli/processes/process_tree.h"
#include "common/file_tree.h"
#include "common/helper_process.h"

#include <errno.h>
#include <glib.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#define HELPER_NAME "signal-probe"

/* The delay allows for senders that walk a list of processes, such as service managers. */
enum { SIGNAL_DELAY_NS = 20 * 1000 * 1000, STOP_POLL_MS = 100, ANSWER_TIMEOUT_MS = 2000 };

struct question {
    int signal; /* 0 asks to watch a stop */
    pid_t sender;
};

static bool readable(int socket, int timeout_ms)
{
    return poll(&(struct pollfd){.fd = socket, .events = POLLIN}, 1, timeout_ms) > 0;
}

static bool received(const struct question *question)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, question->signal);
    siginfo_t info;
    while (sigtimedwait(&set, &info, &(struct timespec){.tv_nsec = SIGNAL_DELAY_NS}) > 0)
        if (info.si_pid == question->sender)
            return true;
    return false;
}

static void watch_stop(int socket, pid_t child)
{
    while (!readable(socket, STOP_POLL_MS))
        if (!process_is_stopped(child) && process_is_stopped(getppid()))
            kill(getppid(), SIGCONT);
}

/* A signal sent by name or pattern must reach the probe only if it reaches the command. */
static void drop_our_name(char **command)
{
    prctl(PR_SET_NAME, HELPER_NAME);
    size_t room = command[0] - program_invocation_name;
    memset(program_invocation_name, 0, room);
    g_strlcpy(program_invocation_name, HELPER_NAME, room);
}

static _Noreturn void serve(int socket, pid_t child)
{
    struct question question;
    while (recv(socket, &question, sizeof question, 0) > 0) {
        if (question.signal == 0) {
            watch_stop(socket, child);
            continue;
        }
        bool answer = received(&question);
        send(socket, &answer, sizeof answer, MSG_NOSIGNAL);
    }
    _exit(0);
}

void group_signal_init(struct group_signal *group_signal, pid_t child, char **command)
{
    group_signal->pid = helper_fork(SOCK_SEQPACKET, &group_signal->socket, NULL);
    if (group_signal->pid == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        descriptors_isolate(group_signal->socket);
        drop_our_name(command);
        serve(group_signal->socket, child);
    }
}

void group_signal_deinit(struct group_signal *group_signal)
{
    helper_kill(group_signal->pid, group_signal->socket);
}

static bool ask(const struct group_signal *group_signal, struct question question)
{
    return send(group_signal->socket, &question, sizeof question, MSG_NOSIGNAL) > 0;
}

bool group_signal_received(const struct group_signal *group_signal, const siginfo_t *info)
{
    /* It may have been stopped with the group, and we continued alone. */
    if (group_signal->pid > 0 && process_is_stopped(group_signal->pid))
        kill(group_signal->pid, SIGCONT);
    bool answer = false;
    return ask(group_signal, (struct question){info->si_signo, info->si_pid}) &&
           readable(group_signal->socket, ANSWER_TIMEOUT_MS) &&
           recv(group_signal->socket, &answer, sizeof answer, 0) > 0 && answer;
}

void group_signal_watch_stop(const struct group_signal *group_signal)
{
    ask(group_signal, (struct question){0});
}
