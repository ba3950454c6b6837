#include "cli/lttng/sessiond.h"

#include "cli/lttng/series.h"
#include "cli/lttng/session.h"
#include "cli/lttng/shim/libc_overrides.h"
#include "common/error.h"
#include "common/file_tree.h"
#include "format/trace_layout.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <lttng/lttng.h>
#include <pwd.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define LOG_FILE "log"
#define CLIENT_SOCKET DAEMON_SOCKETS "/client-lttng-sessiond"

/* For members of the tracing group, liblttng-ctl would prefer the system daemon. */
#define NO_GROUP "no:group"

/* Distributions leave this range unassigned, and containers with 65536 ids still have it. */
enum { UNUSED_UID_FIRST = 60578, UNUSED_UID_LAST = 61183 };

enum { DAEMON_STACK = 2 * 1024 * 1024 }; /* the least that LTTng gives a thread */

/* Folders as paths through inherited descriptors, which work below one that only root may enter. */
struct folders {
    char libraries[32];
    char home[32];
};

static bool open_folder(const char *folder, char path[static 32], char **error)
{
    int fd = open(folder, O_RDONLY | O_DIRECTORY);
    snprintf(path, 32, "/proc/self/fd/%d", fd);
    return fd >= 0 || FAIL_ERRNO(error, "cannot open %s", folder);
}

static uid_t unused_uid(void)
{
    uid_t uid = UNUSED_UID_FIRST;
    while (uid < UNUSED_UID_LAST && getpwuid(uid))
        uid++;
    return uid;
}

/* The group stays ours, so a root that may not override permissions still gets in. */
static bool become_unused_uid(const struct workspace *workspace, char **error)
{
    uid_t uid = unused_uid();
    g_autofree char *sockets = g_build_filename(workspace->lttng_home, DAEMON_SOCKETS, NULL);
    mkdir(sockets, 0700);
    const char *folders[] = {sockets, workspace->lttng_home, workspace->ctf};
    for (size_t i = 0; i < G_N_ELEMENTS(folders); i++)
        if (chmod(folders[i], 0770) != 0 || chown(folders[i], uid, getgid()) != 0)
            return FAIL_ERRNO(error, "cannot hand %s to user %u", folders[i], uid);
    if (setresuid(uid, uid, uid) != 0)
        return FAIL_ERRNO(error, "cannot become user %u", uid);
    /* Changing user has made /proc/self unreadable. */
    prctl(PR_SET_DUMPABLE, 1);
    return true;
}

static bool write_setting(const char *path, const char *value)
{
    int fd = open(path, O_WRONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    bool ok = write(fd, value, strlen(value)) >= 0;
    close(fd);
    return ok;
}

static bool enter_user_namespace(char **error)
{
    g_autofree char *uids = g_strdup_printf("%u %u 1", unused_uid(), geteuid());
    g_autofree char *gids = g_strdup_printf("%u %u 1", getegid(), getegid());
    if (unshare(CLONE_NEWUSER) != 0)
        return FAIL_ERRNO(error, "cannot create a user namespace");
    write_setting("/proc/self/setgroups", "deny");
    return (write_setting("/proc/self/uid_map", uids) &&
            write_setting("/proc/self/gid_map", gids)) ||
           FAIL_ERRNO(error, "cannot map ids in a user namespace");
}

static bool assume(enum identity identity, const struct workspace *workspace, char **error)
{
    if (identity == IDENTITY_UNUSED_UID)
        return become_unused_uid(workspace, error);
    return identity != IDENTITY_USER_NAMESPACE || enter_user_namespace(error);
}

static void set_path(const char *variable, const char *folder, const char *name)
{
    g_autofree char *path = g_build_filename(folder, name, NULL);
    setenv(variable, path, 1);
}

/* LTTng 2.13 knows only the first, and ignores it for root. */
static void set_home(const char *home)
{
    setenv("LTTNG_HOME", home, 1);
    set_path("LTTNG_RUNDIR", home, DAEMON_SOCKETS);
    set_path("LTTNG_UST_CTL_PATH", home, DAEMON_SOCKETS);
}

/* Replaces our environment with the daemon's. */
static void prepare_environment(const struct folders *folders, bool bundled)
{
    clearenv();
    set_home(folders->home);
    /* Babeltrace 2.0 reads no other. */
    setenv("LTTNG_SESSIOND_DEFAULT_TRACE_FORMAT", "ctf-1.8", 1);
    /* An arena for each thread would reserve gigabytes of addresses, against `ulimit -v`. */
    setenv("MALLOC_ARENA_MAX", "1", 1);
    g_autofree char *cpus = g_strdup_printf("%u", session_buffer_count());
    setenv(SHIM_CPUS_VARIABLE, cpus, 1);
    set_path("LD_PRELOAD", folders->libraries, SHIM_FILE);
    if (bundled) {
        set_path("LD_LIBRARY_PATH", folders->libraries, "runtime");
        set_path("LTTNG_CONSUMERD64_LIBDIR", folders->libraries, "runtime");
        set_path("LTTNG_CONSUMERD64_BIN", folders->libraries, "lttng/lttng-consumerd");
        set_path("LTTNG_SESSION_CONFIG_XSD_PATH", folders->libraries, "lttng");
    }
}

static void raise_limit(int resource)
{
    struct rlimit limit;
    if (getrlimit(resource, &limit) == 0)
        setrlimit(resource, &(struct rlimit){limit.rlim_max, limit.rlim_max});
}

static _Noreturn void become_daemon(const char *program, const struct folders *folders)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    umask(0007);
    const int resources[] = {RLIMIT_NOFILE, RLIMIT_FSIZE, RLIMIT_AS, RLIMIT_DATA, RLIMIT_NPROC};
    for (size_t i = 0; i < G_N_ELEMENTS(resources); i++)
        raise_limit(resources[i]);
    /* Each of the daemons' two dozen threads would reserve a whole `ulimit -s` of addresses. */
    setrlimit(RLIMIT_STACK, &(struct rlimit){DAEMON_STACK, DAEMON_STACK});
    for (int number = 1; number < NSIG; number++)
        signal(number, SIG_DFL);
    /* Slurm sends these to every process of a step, and the record of that moment matters most. */
    const int meant_for_job[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
    sigset_t held;
    sigemptyset(&held);
    for (size_t i = 0; i < G_N_ELEMENTS(meant_for_job); i++)
        sigaddset(&held, meant_for_job[i]);
    sigprocmask(SIG_SETMASK, &held, NULL);

    char *log = g_build_filename(folders->home, LOG_FILE, NULL);
    dup2(open(log, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0660), STDERR_FILENO);
    /* Loading sessions from a folder that has none keeps the machine's own ones out. */
    execl(program, "lttng-sessiond", "--no-kernel", "--sig-parent", "--group", NO_GROUP, "--load",
          folders->home, NULL);
    fprintf(stderr, "Error: cannot run %s: %s\n", program, strerror(errno));
    _exit(EXIT_FAILURE);
}

static bool await_ready(const struct daemon *daemon)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGUSR1);
    sigaddset(&set, SIGCHLD);
    siginfo_t info;
    while (daemon_is_running(daemon))
        if (sigwaitinfo(&set, &info) == SIGUSR1 && info.si_pid == daemon->pid)
            return true;
    return false;
}

bool daemon_start(const struct workspace *workspace, enum identity identity, struct daemon *daemon,
                  char **error)
{
    g_autofree char *bundle = g_build_filename(workspace->libraries, "lttng", NULL);
    struct folders folders;
    if (!open_folder(workspace->libraries, folders.libraries, error) ||
        !open_folder(workspace->lttng_home, folders.home, error))
        return false;
    if (chdir(workspace->ctf) != 0)
        return FAIL_ERRNO(error, "cannot enter %s", workspace->ctf);
    g_autofree char *program = series_find_daemon(folders.libraries, error);
    if (!program)
        return false;
    prepare_environment(&folders, access(bundle, F_OK) == 0);
    if (!assume(identity, workspace, error))
        return false;
    if (access(g_getenv("LD_PRELOAD"), R_OK) != 0)
        return FAIL_ERRNO(error, "cannot read %s/" SHIM_FILE, workspace->libraries);

    lttng_set_tracing_group(NO_GROUP);
    daemon->pid = fork();
    if (daemon->pid < 0)
        return FAIL_ERRNO(error, "cannot create a process for lttng-sessiond");
    if (daemon->pid == 0)
        become_daemon(program, &folders);
    if (!await_ready(daemon))
        return FAIL(error, "lttng-sessiond did not start");
    g_autofree char *socket = g_build_filename(folders.home, CLIENT_SOCKET, NULL);
    daemon->socket = open(socket, O_PATH | O_CLOEXEC);
    return true;
}

void daemon_visit(void)
{
    pid_t pid = fork();
    if (pid == 0) {
        set_path("LTTNG_UST_APP_PATH", g_getenv("LTTNG_HOME"), DAEMON_SOCKETS);
        _exit(!dlopen(UST_SONAME, RTLD_NOW));
    }
    if (pid > 0)
        waitpid(pid, NULL, 0);
}

void daemon_reconnect(const struct daemon *daemon)
{
    struct stat info;
    if (fstat(daemon->socket, &info) != 0 || info.st_nlink > 0)
        return;
    /* Our working folder is the only one that the daemon's user is sure to be able to write. */
    g_autofree char *target = g_strdup_printf("/proc/self/fd/%d", daemon->socket);
    if (mkdir(DAEMON_SOCKETS, 0700) == 0 && symlink(target, CLIENT_SOCKET) == 0)
        set_home(DAEMON_OUTPUT);
}

void daemon_disconnect(void)
{
    tree_remove(DAEMON_SOCKETS);
}

bool daemon_is_running(const struct daemon *daemon)
{
    return waitpid(daemon->pid, NULL, WNOHANG) == 0;
}

bool daemon_was_launched(const struct workspace *workspace)
{
    g_autofree char *path = g_build_filename(workspace->lttng_home, LOG_FILE, NULL);
    return access(path, F_OK) == 0;
}

static bool tells_of_failure(const char *line)
{
    /* Root's daemon asks for 65,535 files, and a process can leave before its number is noted. */
    if (strstr(line, "failed to set open files limit") || strstr(line, "not present in garbage"))
        return false;
    return strcasestr(line, "error") || g_str_has_prefix(line, "ERR ") || strstr(line, "not found");
}

char *daemon_explain(const struct workspace *workspace, const char *sentence)
{
    g_autofree char *path = g_build_filename(workspace->lttng_home, LOG_FILE, NULL);
    g_autofree char *log = NULL;
    if (g_file_get_contents(path, &log, NULL, NULL)) {
        g_auto(GStrv) lines = g_strsplit(log, "\n", -1);
        for (char **line = lines; *line; line++)
            if (tells_of_failure(*line))
                return g_strdup_printf("%s (%s)", sentence, *line);
    }
    return g_strdup(sentence);
}
