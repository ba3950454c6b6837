/* Installs a seccomp filter that kills for calls which the program itself never makes. */
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "tests/programs/core/support.h"

enum { CALLS_MAX = 16 };

/* The listed calls get the first result, and all others the second. */
static void install(const int *calls, size_t count, uint32_t listed, uint32_t others)
{
    struct sock_filter steps[CALLS_MAX + 3] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0)};
    for (size_t i = 0; i < count; i++)
        steps[1 + i] =
            (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, calls[i], count - i, 0);
    steps[count + 1] = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, others);
    steps[count + 2] = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, listed);
    struct sock_fprog filter = {count + 3, steps};
    expect(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0, "no new privileges");
    /* As libseccomp does it, or the older way. */
    expect((getenv("BY_PRCTL") ? prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter)
                               : syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &filter)) == 0,
           "a filter");
}

static void forbid(int call)
{
    install(&call, 1, SECCOMP_RET_KILL_PROCESS, SECCOMP_RET_ALLOW);
}

/* With only the calls that fork, kill, wait and exit need. */
static int manage_children(void)
{
    static const int calls[] = {SYS_clone, SYS_set_robust_list, SYS_ppoll,
                                SYS_kill,  SYS_wait4,           SYS_exit_group};
    install(calls, sizeof calls / sizeof *calls, SECCOMP_RET_ALLOW, SECCOMP_RET_KILL_PROCESS);
    int killed = 0, exited = 0;
    pid_t child = fork();
    if (child == 0)
        ppoll(NULL, 0, NULL, NULL);
    kill(child, SIGKILL);
    wait(&killed);
    if (fork() == 0)
        _exit(3);
    wait(&exited);
    _exit(killed == SIGKILL && exited == W_EXITCODE(3, 0) ? 0 : 1);
}

static int use_gpu(void)
{
    gpu_open();
    healthy_work(gpu.stream, 3);
    return cuStreamSynchronize(gpu.stream);
}

static int use_gpu_without_sockets(void)
{
    forbid(SYS_socket);
    return use_gpu();
}

static int use_gpu_then_forbid_threads(void)
{
    use_gpu();
    healthy_work(gpu.stream, 1);
    forbid(SYS_clone3);
    return 0;
}

static int fault_without_reboot(void)
{
    forbid(SYS_reboot);
    gpu_open();
    plant_wild_store(gpu.stream);
    return cuStreamSynchronize(gpu.stream) != 0;
}

static int run_without_sockets(void)
{
    forbid(SYS_socket);
    return execlp(option(0, ""), option(0, ""), option(1, NULL), NULL);
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"manage-children", manage_children},
        {"use-gpu", use_gpu_without_sockets},
        {"use-gpu-first", use_gpu_then_forbid_threads},
        {"fault", fault_without_reboot},
        {"run", run_without_sockets},
        {NULL, NULL},
    };
    return run_scenario(argc, argv, scenarios);
}
