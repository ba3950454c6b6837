#include "cli/hangs/hang_kill.h"

#include "cli/hangs/process_watch.h"
#include "cli/processes/monitor.h"
#include "cli/processes/process_tree.h"
#include "common/arena.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

enum { POLL_US = 20 * 1000 };

struct hang_kill {
    GPtrArray *dumping;        /* struct process_watch */
    struct process_tree *tree; /* begun before the dumps, whose ends may orphan others */
    gint64 deadline;
    bool done;
};

static bool is_ours(const struct process_watch *watched)
{
    return watched->alive && process_maps_file(watched->pid, strrchr(watched->path, '/'));
}

static bool ask_for_dump(const struct workspace *workspace, const struct process_watch *watched)
{
    g_autofree char *path =
        g_strdup_printf("%s/" DUMP_PIPE_PREFIX "%d", workspace->scratch, watched->pid);
    int pipe = open(path, O_WRONLY | O_NONBLOCK | O_CLOEXEC);
    if (pipe < 0)
        return false;
    /* The driver aborts afterwards, and a core of the host's memory would only litter. */
    if (is_ours(watched))
        prlimit(watched->pid, RLIMIT_CORE, &(struct rlimit){0}, NULL);
    bool asked = write(pipe, "1", 1) == 1;
    close(pipe);
    return asked;
}

/* A recorded process belongs to the command even if its parent has gone. */
static struct process_tree *find_tree(pid_t command, const GPtrArray *processes)
{
    struct process_tree *tree = process_tree_create();
    process_tree_add(tree, command);
    process_tree_extend(tree);
    FOR_EACH (const struct process_watch, watched, processes)
        if (is_ours(watched))
            process_tree_add(tree, watched->pid);
    process_tree_extend(tree);
    return tree;
}

struct hang_kill *hang_kill_create(const struct workspace *workspace, pid_t command,
                                   const GPtrArray *processes)
{
    process_monitor_note_signal(SIGKILL, getpid());
    struct hang_kill *kill = g_new(struct hang_kill, 1);
    *kill = (struct hang_kill){.tree = find_tree(command, processes),
                               .dumping = g_ptr_array_new(),
                               .deadline =
                                   g_get_monotonic_time() + (gint64)(DUMP_TIME_MAX / MICROSECOND)};
    FOR_EACH (struct process_watch, watched, processes) {
        if (!process_watch_timed_out(watched))
            continue;
        process_watch_note_kill(watched);
        if (workspace->dumps && ask_for_dump(workspace, watched))
            g_ptr_array_add(kill->dumping, watched);
    }
    if (job_folder_may_print(&workspace->job, "hang-kill", PRIORITY_ASIDE))
        fprintf(stderr, "cutrace: GPU work has made no progress for %g s; %sending the command\n",
                workspace->options->hang_timeout,
                kill->dumping->len ? "taking a core dump and " : "");
    return kill;
}

void hang_kill_step(struct hang_kill *kill)
{
    if (kill->done)
        return;
    FOR_EACH (const struct process_watch, watched, kill->dumping)
        if (process_watch_is_alive(watched) && g_get_monotonic_time() < kill->deadline)
            return;
    process_tree_kill(kill->tree);
    kill->done = true;
}

void hang_kill_finish(struct hang_kill *kill)
{
    for (hang_kill_step(kill); !kill->done; hang_kill_step(kill))
        g_usleep(POLL_US);
    g_ptr_array_unref(kill->dumping);
    process_tree_destroy(kill->tree);
    g_free(kill);
}
