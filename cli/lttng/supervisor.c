#include "cli/lttng/supervisor.h"

#include "cli/lttng/series.h"
#include "cli/lttng/session.h"
#include "cli/lttng/sessiond.h"
#include "cli/storage/page_archive.h"
#include "cli/storage/scratch_watch.h"
#include "cli/storage/size_limit.h"
#include "cli/storage/stale_runs.h"
#include "common/error.h"
#include "common/file_tree.h"
#include "common/helper_process.h"
#include "common/procfs.h"
#include "format/trace_layout.h"

#include <glib.h>
#include <jansson.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    START_TIMEOUT_MS = 20 * 1000,
    STOP_TIMEOUT_MS = 15 * 1000,
    REAP_TIMEOUT_S = 2,
    METADATA_POLL_MS = 50,
};

struct controller {
    pid_t pid;
    int socket;
    enum identity identity;
    struct size_limit size_limit;
    struct scratch_watch *scratch_watch;
};

static bool receive_status(int socket, int timeout_ms, char **error)
{
    enum helper_status status = helper_receive_status(socket, timeout_ms, error);
    if (status == HELPER_SILENT)
        return FAIL(error, "the LTTng daemon stopped answering");
    if (status == HELPER_GONE)
        return FAIL(error, "the process that controls LTTng was killed");
    return status == HELPER_OK;
}

/* An orderly shutdown would add nothing to the trace, and takes half a second. */
static _Noreturn void kill_own_group(int signal)
{
    (void)signal;
    kill(-getpid(), SIGKILL);
    _exit(EXIT_FAILURE);
}

/* Without CAP_KILL, the supervisor cannot end a stuck controller that has changed user. */
static void limit_own_time(int timeout_ms)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGALRM);
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = kill_own_group}, NULL);
    sigprocmask(SIG_UNBLOCK, &set, NULL);
    alarm(timeout_ms == WAIT_FOREVER ? 0 : timeout_ms / 1000 + 1);
}

/*
 * With no timer, metadata is written whenever a program disconnects, which ours do at once. One
 * that has an LTTng-UST of its own does not, and its events could not be read until it ends.
 */
static void await_stop(int supervisor, const struct session_state *session_state)
{
    int period = series_loaded() >= SERIES_2_14 ? METADATA_POLL_MS : WAIT_FOREVER;
    for (uint32_t seen = 0; helper_receive_status(supervisor, period, NULL) == HELPER_SILENT;) {
        uint32_t count = SESSION_GET(session_state->own_lttng);
        if (count != seen)
            daemon_visit();
        seen = count;
    }
}

static _Noreturn void control(const struct controller *self, const struct workspace *workspace)
{
    int supervisor = self->socket;
    struct daemon daemon;
    char *error = NULL;
    limit_own_time(START_TIMEOUT_MS);
    if (daemon_start(workspace, self->identity, &daemon, &error) &&
        session_start(DAEMON_OUTPUT, self->size_limit.session_state, &error)) {
        helper_send_status(supervisor, NULL);
        limit_own_time(WAIT_FOREVER);
        await_stop(supervisor, self->size_limit.session_state);
        limit_own_time(STOP_TIMEOUT_MS);
        /* A stopped consumer still has events to write. */
        kill(-getpid(), SIGCONT);
        daemon_reconnect(&daemon);
        if (daemon_is_running(&daemon))
            session_stop(self->size_limit.session_state, &error);
        else
            error_set(&error, "the LTTng daemon died during the run, so events may be missing");
        daemon_disconnect();
    }
    helper_send_status(supervisor, error);
    kill_own_group(0);
}

static void controller_end(const struct controller *controller, const struct workspace *workspace)
{
    if (controller->pid > 0) {
        close(controller->socket);
        kill(-controller->pid, SIGKILL);
    }
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGCHLD);
    for (pid_t pid; (pid = waitpid(-1, NULL, WNOHANG)) >= 0;)
        if (pid == 0 && sigtimedwait(&set, NULL, &(struct timespec){REAP_TIMEOUT_S, 0}) < 0)
            break;

    tree_claim(workspace->lttng_home);
    tree_claim(workspace->ctf);
    if (controller->identity == IDENTITY_ROOT)
        tree_remove(SYSTEM_SOCKETS);
}

static bool controller_try(struct controller *controller, const struct workspace *workspace,
                           char **error)
{
    /* A folder that exists is another daemon's. */
    if (controller->identity == IDENTITY_ROOT && mkdir(SYSTEM_SOCKETS, 0700) != 0)
        return FAIL_ERRNO(error, "cannot run the daemon as root, which needs " SYSTEM_SOCKETS
                                 " to itself");
    tree_remove_contents(workspace->lttng_home);
    tree_remove_contents(workspace->ctf);
    if (controller->identity == IDENTITY_ROOT)
        stale_runs_note_sockets(workspace);

    size_limit_deinit(&controller->size_limit);
    controller->pid = -1;
    if (size_limit_init(&controller->size_limit, workspace, error)) {
        controller->size_limit.session_state->system_sockets =
            controller->identity == IDENTITY_ROOT;
        controller->size_limit.session_state->claimable =
            series_loaded() >= SERIES_2_15 ? session_buffer_count() : 0;
        controller->pid = helper_fork_detached("cutrace-control", &controller->socket, error);
    }
    if (controller->pid == 0)
        control(controller, workspace);
    g_autofree char *problem = NULL;
    if (controller->pid > 0 && receive_status(controller->socket, START_TIMEOUT_MS, &problem))
        return true;
    controller_end(controller, workspace);
    if (problem)
        *error = daemon_explain(workspace, problem);
    return false;
}

static bool controller_start(struct controller *controller, const struct workspace *workspace,
                             char **error)
{
    g_autoptr(GString) causes = g_string_new(NULL);
    controller->identity =
        getuid() == 0 && series_loaded() < SERIES_2_14 ? IDENTITY_UNUSED_UID : IDENTITY_USER;
    for (;; controller->identity++) {
        g_autofree char *cause = NULL;
        if (controller_try(controller, workspace, &cause))
            return true;
        if (cause && !strstr(causes->str, cause))
            g_string_append_printf(causes, "%s%s", causes->len ? "; " : "", cause);
        /* In a namespace the daemon had all our files' permissions, so root would do no better. */
        if (controller->identity == IDENTITY_USER || controller->identity == IDENTITY_ROOT ||
            (controller->identity == IDENTITY_USER_NAMESPACE && daemon_was_launched(workspace)))
            return FAIL(error, "cannot start recording: %s", causes->str);
    }
}

/* When LTTng cannot give a program its buffers, every call still succeeds. */
static char *check_recording(const struct workspace *workspace)
{
    if (!tree_has_file(workspace->pages, "*" PAGE_SUFFIX, 1) ||
        tree_has_file(workspace->ctf, STATE_CHANNEL "_*", 1))
        return NULL;
    return daemon_explain(workspace, "the command used CUDA, but LTTng recorded no events");
}

/* 0 if the launcher did not get as far. */
static pid_t read_command_pid(const struct workspace *workspace)
{
    g_autofree char *path = g_build_filename(workspace->trace, TRACE_MANIFEST, NULL);
    json_t *manifest = json_load_file(path, 0, NULL);
    pid_t pid = (pid_t)json_integer_value(json_object_get(manifest, "pid"));
    json_decref(manifest);
    return pid;
}

/* Looks after the run's files for a moment. True as soon as `socket`, unless -1, is readable. */
static bool tend_files(struct controller *controller, int socket)
{
    scratch_watch_step(controller->scratch_watch);
    uint64_t pause = (uint64_t)size_limit_enforce(&controller->size_limit) * MILLISECOND;
    scratch_watch_tidy(controller->scratch_watch);
    for (uint64_t now = clock_now(), end = now + pause; now < end; now = clock_now()) {
        struct pollfd sources[] = {
            {.fd = socket, .events = POLLIN},
            {.fd = scratch_watch_descriptor(controller->scratch_watch), .events = POLLIN}};
        poll(sources, G_N_ELEMENTS(sources), (int)((end - now) / MILLISECOND) + 1);
        if (sources[1].revents)
            scratch_watch_step(controller->scratch_watch);
        if (sources[0].revents)
            return true;
    }
    return false;
}

/* Returns once the command has ended. False if the launcher is gone. */
static bool await_end(int launcher, struct controller *controller)
{
    while (!tend_files(controller, launcher))
        continue;
    if (receive_status(launcher, WAIT_FOREVER, NULL))
        return true;
    /* The command outlives a launcher that is killed, and is recorded to its end. */
    pid_t pid = read_command_pid(controller->size_limit.workspace);
    struct process_stat first, now;
    if (process_stat_of(pid, &first))
        while (process_stat_of(pid, &now) && !now.ended && now.born == first.born)
            tend_files(controller, -1);
    return false;
}

/* Returns a sentence on what the trace lacks, or NULL. */
static char *stop(struct controller *controller, const struct workspace *workspace, bool wanted)
{
    char *error = NULL;
    size_limit_release(&controller->size_limit);
    kill(controller->pid, SIGCONT);
    helper_send_status(controller->socket, NULL);
    if (wanted && receive_status(controller->socket, STOP_TIMEOUT_MS, &error))
        error = check_recording(workspace);
    controller_end(controller, workspace);
    scratch_watch_finish(controller->scratch_watch);
    size_limit_enforce(&controller->size_limit);
    ended_pages_gather(workspace->trace);

    char *cause = size_limit_find_gap(&controller->size_limit);
    if (!cause && !(cause = session_find_full_file(workspace->ctf)))
        return error;
    g_free(error);
    return cause;
}

static _Noreturn void supervise(int launcher, struct workspace *workspace)
{
    /* Otherwise the daemons' zombies would stay in a container that has no init. */
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    stale_runs_hold(workspace);
    stale_runs_sweep();
    char *error = NULL;
    struct controller controller = {.size_limit.reserve = -1};
    bool started = controller_start(&controller, workspace, &error);
    if (started)
        controller.scratch_watch = scratch_watch_create(workspace);
    helper_send_status(launcher, error);
    if (started) {
        bool abandoned = !await_end(launcher, &controller);
        helper_send_status(
            launcher, error = stop(&controller, workspace, !abandoned || !workspace->temporary));
    }
    while (receive_status(launcher, WAIT_FOREVER, NULL)) {
        workspace->temporary = false;
        stale_runs_release_trace(workspace);
    }
    if (started && !workspace->temporary)
        stale_runs_finish_trace(workspace, error);
    workspace_deinit(workspace);
    _exit(EXIT_SUCCESS);
}

bool supervisor_init(struct supervisor *supervisor, struct workspace *workspace, char **error)
{
    stale_runs_claim(workspace);
    supervisor->pid = helper_fork_detached("cutrace-super", &supervisor->socket, error);
    if (supervisor->pid == 0)
        supervise(supervisor->socket, workspace);
    return supervisor->pid > 0 && receive_status(supervisor->socket, WAIT_FOREVER, error);
}

bool supervisor_leave_removing(struct supervisor *supervisor)
{
    enum { REMOVAL_MS = 1000 };
    /* The end of PID 1 is the end of all. */
    if (getpid() == 1 || shutdown(supervisor->socket, SHUT_WR) != 0 ||
        helper_receive_status(supervisor->socket, REMOVAL_MS, NULL) != HELPER_SILENT)
        return false;
    close(supervisor->socket);
    supervisor->pid = 0;
    return true;
}

void supervisor_deinit(struct supervisor *supervisor)
{
    if (supervisor->pid <= 0)
        return;
    close(supervisor->socket);
    waitpid(supervisor->pid, NULL, 0);
}

bool supervisor_stop(const struct supervisor *supervisor, char **error)
{
    kill(supervisor->pid, SIGCONT);
    helper_send_status(supervisor->socket, NULL);
    return receive_status(supervisor->socket, WAIT_FOREVER, error);
}

void supervisor_release_trace(const struct supervisor *supervisor)
{
    helper_send_status(supervisor->socket, NULL);
}
