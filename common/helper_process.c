#include "common/helper_process.h"

#include "common/error.h"
#include "common/file_tree.h"

#include <glib.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum { STATUS_MAX = 4096 };

pid_t helper_fork(int type, int *socket, char **error)
{
    int ends[2];
    *socket = -1;
    if (socketpair(AF_UNIX, type | SOCK_CLOEXEC, 0, ends) != 0) {
        error_set_errno(error, "cannot create a socket");
        return -1;
    }
    pid_t pid = fork();
    if (pid < 0) {
        error_set_errno(error, "cannot create a process");
        close(ends[0]);
    } else {
        *socket = ends[pid == 0];
    }
    close(ends[pid != 0]);
    return pid;
}

pid_t helper_fork_detached(const char *name, int *socket, char **error)
{
    pid_t pid = helper_fork(SOCK_SEQPACKET, socket, error);
    if (pid == 0) {
        setsid();
        prctl(PR_SET_NAME, name);
        descriptors_isolate(*socket);
    }
    return pid;
}

void helper_set_deadline(unsigned seconds)
{
    sigset_t none;
    sigemptyset(&none);
    signal(SIGALRM, SIG_DFL);
    sigprocmask(SIG_SETMASK, &none, NULL);
    alarm(seconds);
}

void helper_kill(pid_t pid, int socket)
{
    if (pid <= 0)
        return;
    kill(pid, SIGKILL);
    close(socket);
    waitpid(pid, NULL, 0);
}

bool helper_send_status(int socket, const char *problem)
{
    const char *text = problem ? problem : "";
    return send(socket, text, MIN(strlen(text) + 1, STATUS_MAX), MSG_NOSIGNAL) > 0;
}

enum helper_status helper_receive_status(int socket, int timeout_ms, char **error)
{
    char text[STATUS_MAX + 1] = "";
    if (poll(&(struct pollfd){.fd = socket, .events = POLLIN}, 1, timeout_ms) == 0)
        return HELPER_SILENT;
    if (recv(socket, text, STATUS_MAX, 0) <= 0)
        return HELPER_GONE;
    if (!*text)
        return HELPER_OK;
    error_set(error, "%s", text);
    return HELPER_FAILED;
}
