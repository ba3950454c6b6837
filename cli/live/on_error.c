#include "cli/live/on_error.h"

#include "cli/storage/deliver.h"
#include "cli/storage/report_file.h"
#include "cli/storage/workspace.h"
#include "common/file_tree.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define ENV_COMMAND_PID "CUTRACE_COMMAND_PID"

enum { PATIENCE_MS = 10 * 1000 };

/* A pipe whose writing end each running command's parent holds. */
static int running[2] = {-1, -1};

void on_error_init(const struct options *options)
{
    if (options->on_error && running[0] < 0 && pipe2(running, O_CLOEXEC) != 0)
        running[0] = running[1] = -1;
}

static void complain(const char *problem)
{
    g_autofree char *message = g_strconcat("--on-error: ", problem, NULL);
    deliver_complaint(message);
}

/* A copy of its own, since the file of --json is written again while the command may be reading. */
static char *write_copy(const struct report *report)
{
    const char *const folders[] = {g_get_tmp_dir(), "/tmp", SHARED_MEMORY};
    for (size_t i = 0; i < G_N_ELEMENTS(folders); i++) {
        g_autofree char *path = g_build_filename(folders[i], "cutrace-report-XXXXXX.json", NULL);
        int file = g_mkstemp(path);
        if (file < 0)
            continue;
        close(file);
        if (report_file_write(path, report_write_json, report, NULL))
            return g_steal_pointer(&path);
        unlink(path);
    }
    return NULL;
}

static void prepare_shell(void *unused)
{
    (void)unused;
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    /* Standard output is the traced command's. */
    dup2(STDERR_FILENO, STDOUT_FILENO);
}

static void run_shell(const char *script, const char *path, pid_t command)
{
    g_autofree char *trimmed = g_strchomp(g_strdup(script));
    g_autofree char *line = g_strconcat(trimmed, " \"$@\"", NULL);
    g_autofree char *pid = g_strdup_printf("%d", command);
    g_auto(GStrv) environment = g_environ_unsetenv(g_get_environ(), ENV_COMMAND_PID);
    if (command)
        environment = g_environ_setenv(environment, ENV_COMMAND_PID, pid, TRUE);
    const char *words[] = {"/bin/sh", "-c", line, "sh", path, NULL};
    g_autoptr(GError) problem = NULL;
    int status;
    if (!g_spawn_sync(NULL, (char **)words, environment, G_SPAWN_DEFAULT, prepare_shell, NULL, NULL,
                      NULL, &status, &problem) ||
        !g_spawn_check_wait_status(status, &problem))
        complain(problem->message);
}

/* In a session of its own, so that it may signal the whole job. It holds none of the job's pipes.
 */
static _Noreturn void attend(const char *script, const char *path, pid_t command)
{
    setsid();
    prctl(PR_SET_NAME, "on-error");
    descriptors_isolate_but_errors(running[1]);
    run_shell(script, path, command);
    unlink(path);
    _exit(EXIT_SUCCESS);
}

void on_error_start(const struct options *options, const struct report *report, pid_t command)
{
    if (!options->on_error)
        return;
    g_autofree char *path = write_copy(report);
    if (!path) {
        complain("not run, since no temporary folder has room for the report");
        return;
    }
    pid_t pid = fork();
    if (pid == 0)
        attend(options->on_error, path, command);
    if (pid < 0) {
        complain(g_strerror(errno));
        unlink(path);
    }
}

void on_error_finish(void)
{
    if (running[0] < 0)
        return;
    close(running[1]);
    if (poll(&(struct pollfd){.fd = running[0]}, 1, PATIENCE_MS) == 0)
        complain("the command is left running");
    close(running[0]);
    running[0] = running[1] = -1;
}
