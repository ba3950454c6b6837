#include "cli/storage/slurm_shell.h"

#include "common/procfs.h"

#include <fcntl.h>
#include <glib.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static bool has_terminal(void)
{
    int terminal = open("/dev/tty", O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (terminal >= 0)
        close(terminal);
    return terminal >= 0;
}

/*
 * Slurm gives a terminal only to the task of --pty, and any other has merely inherited the
 * variable. A shell there starts each command in a process group of its own, and a script does not.
 */
static bool is_interactive(pid_t task)
{
    return g_getenv("SLURM_PTY_PORT") && has_terminal() && getpgrp() != task;
}

static bool command_has(pid_t pid, const char *part)
{
    size_t size;
    g_autofree char *words = procfs_read(pid, "cmdline", &size);
    return memmem(words, size, part, strlen(part));
}

/*
 * A script that was submitted from a step inherits all that step's variables. Its daemon has a
 * title such as "slurmstepd: [7.batch]", but may be hidden from other users.
 */
static bool is_batch_script(pid_t task)
{
    struct process_stat stat;
    return task > 0 && g_getenv("SLURM_STEP_ID") &&
           (command_has(task, "/slurm_script") ||
            (process_stat_of(task, &stat) && command_has(stat.parent, ".batch]")));
}

const char *slurm_shell_task(void)
{
    const char *task = g_getenv("SLURM_TASK_PID");
    pid_t pid = task ? (pid_t)strtol(task, NULL, 10) : 0;
    if (!is_interactive(pid) && !is_batch_script(pid))
        return NULL;
    return task ? task : "";
}
