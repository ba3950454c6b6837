/* parent HOW COMMAND: runs a shell command, collects it in one of many ways, and exits with 0. */
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

/* Runs the words as on a kernel without pidfd_open. */
static int run_without_pidfds(char **words)
{
    struct sock_filter filter[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_pidfd_open, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOSYS),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog program = {sizeof filter / sizeof *filter, filter};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0)
        execvp(words[0], words);
    return 1;
}

static int collect(const char *how, pid_t child)
{
    int status = 0;
    siginfo_t info = {0};
    if (strcmp(how, "wait") == 0)
        wait(NULL);
    else if (strcmp(how, "wait3") == 0)
        wait3(&status, 0, NULL);
    else if (strcmp(how, "wait4") == 0)
        wait4(child, &status, 0, NULL);
    else if (strcmp(how, "raw") == 0)
        syscall(SYS_wait4, child, &status, 0, NULL);
    else if (strcmp(how, "waitid") == 0)
        waitid(P_PID, (id_t)child, &info, WEXITED | WNOWAIT);
    waitpid(child, &status, 0);
    return status + info.si_status;
}

int main(int argc, char **argv)
{
    if (argc < 3)
        return 2;
    const char *how = argv[1], *command = argv[2];
    if (strcmp(how, "without-pidfds") == 0)
        return run_without_pidfds(argv + 2);
    if (strcmp(how, "system") == 0)
        return printf("%d\n", system(command)) < 0;
    if (strcmp(how, "popen") == 0) {
        FILE *stream = popen(command, "w");
        return !stream || printf("%d\n", pclose(stream)) < 0;
    }
    if (strcmp(how, "ignore") == 0)
        signal(SIGCHLD, SIG_IGN);
    pid_t child = fork();
    if (child == 0)
        _exit(execl("/bin/sh", "sh", "-c", command, NULL));
    return printf("%d\n", collect(how, child)) < 0;
}
