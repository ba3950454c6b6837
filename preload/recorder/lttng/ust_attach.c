/*
 * Left alone, LTTng-UST keeps two threads and dozens of descriptors that the program may close and
 * reuse, and offers the process to any system daemon. Writing events needs none of that, only the
 * mapped buffers. So its calls to libc are redirected before its constructor runs: its listener
 * runs once, with a descriptor table of its own, until our daemon has handed the buffers over.
 */
#include "preload/recorder/lttng/ust_attach.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <semaphore.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#include "format/host/old_glibc.h"
#include "preload/elf/loaded_object.h"
#include "preload/recorder/dispatch.h"
#include "preload/recorder/lttng/true_clock.h"

#define DEFAULT_PATIENCE (3 * SECOND)
#define FULL_DISK_CHECK (200 * MILLISECOND)
#define UNLIMITED_PATIENCE (3600 * SECOND)

enum {
    SOCKETS = 2, /* for commands and for notifications */
    DESCRIPTORS_MAX = 128,
    TRACKED_MAX = 1 << 20,
    SYSCALL_CLOSE_RANGE = 436,
    CLOSE_IN_A_COPY = 2,
};

struct session_state *session_state;

static struct {
    void *(*run)(void *); /* NULL if the program had loaded LTTng itself */
    void *argument;
    sem_t *registered;
    uint64_t patience, deadline;
    bool has_wait_file, found_no_socket;
    pid_t thread;
    unsigned connections;
    const void *command; /* where it reads each command to */
    int descriptors[DESCRIPTORS_MAX];
    unsigned descriptor_count;
    jmp_buf done;
} listener = {.patience = DEFAULT_PATIENCE};

static pthread_mutex_t attaching = PTHREAD_MUTEX_INITIALIZER;
static bool begun, disk_is_full;
static int session_state_error;
static bool is_other_ust; /* not the LTTng-UST that the redirections were made for */

/* ---- What the constructor calls ---- */

/* It would clear a bit for every descriptor that the limit allows: 128 MiB in some containers. */
static int get_modest_limit(int resource, struct rlimit *limit)
{
    int result = getrlimit(resource, limit);
    if (result == 0 && resource == RLIMIT_NOFILE && limit->rlim_max > TRACKED_MAX)
        limit->rlim_max = TRACKED_MAX;
    return result;
}

/* With this one it would look for its wait file, or make one, in another daemon's folder. */
static char *get_variable(const char *name)
{
    return strcmp(name, "LTTNG_UST_APP_PATH") == 0 ? NULL : getenv(name);
}

/* It has a listener for each wait file that it can open, and one is enough. */
static int open_wait_file(const char *name, int flags, mode_t mode)
{
    (void)name, (void)flags, (void)mode;
    int file = listener.has_wait_file ? -1 : open("/dev/zero", O_RDONLY | O_CLOEXEC);
    listener.has_wait_file = true;
    errno = EACCES;
    return file;
}

/* The wait file says that a daemon is up. Buffers count as resident only where they are written. */
static void *map_lazily(void *address, size_t size, int protection, int flags, int file, off_t at)
{
    static int32_t daemon_is_up = 1;
    if (!listener.run && protection == PROT_READ)
        return &daemon_is_up;
    return mmap(address, size, protection, flags & ~MAP_POPULATE, file, at);
}

/* The probes register after this, and would use the listener's socket from the wrong thread. */
static int postpone_thread(pthread_t *thread, const pthread_attr_t *attributes,
                           void *(*run)(void *), void *argument)
{
    if (listener.run)
        return pthread_create(thread, attributes, run, argument);
    listener.run = run;
    listener.argument = argument;
    return 0;
}

static int note_semaphore(sem_t *semaphore, int shared, unsigned value)
{
    listener.registered = semaphore;
    return sem_init(semaphore, shared, value);
}

static int postpone_timed_wait(sem_t *semaphore, const struct timespec *until)
{
    (void)semaphore;
    time_t seconds = until->tv_sec - (time_t)(read_clock(CLOCK_REALTIME) / SECOND);
    if (seconds > 0 && (uint64_t)seconds * SECOND > listener.patience)
        listener.patience = (uint64_t)seconds * SECOND;
    return 0;
}

static int postpone_wait(sem_t *semaphore)
{
    (void)semaphore;
    listener.patience = UNLIMITED_PATIENCE;
    return 0;
}

/* ---- What the listener calls ---- */

/* Whatever the program has done to LTTNG_HOME. */
static int connect_to_our_daemon(int socket, const struct sockaddr_un *asked, socklen_t length)
{
    (void)length;
    struct sockaddr_un ours = {.sun_family = AF_UNIX};
    int size = snprintf(ours.sun_path, sizeof ours.sun_path, "%s%s/%s",
                        session_state->system_sockets ? "" : preload->settings.pages,
                        session_state->system_sockets ? SYSTEM_SOCKETS : SOCKETS_FROM_PAGES,
                        basename(asked->sun_path));
    if (listener.connections++ >= SOCKETS || size >= (int)sizeof ours.sun_path) {
        errno = ECONNREFUSED;
        return -1;
    }
    int result = connect(socket, (const struct sockaddr *)&ours, sizeof ours);
    /* The socket's name has the version of the protocol. */
    if (result != 0 && errno == ENOENT)
        listener.found_no_socket = true;
    return result;
}

/* Between two commands it holds no lock. A daemon that is too late is made to look gone. */
static ssize_t receive_until_registered(int socket, struct msghdr *message, int flags)
{
    if (!listener.command)
        listener.command = message->msg_iov->iov_base;
    if (message->msg_iov->iov_base == listener.command && sem_trywait(listener.registered) == 0)
        longjmp(listener.done, 1);
    uint64_t time = now();
    int wait = time < listener.deadline ? (int)((listener.deadline - time) / MILLISECOND) : 0;
    int ready = poll(&(struct pollfd){.fd = socket, .events = POLLIN}, 1, wait);
    return ready <= 0 ? ready : recvmsg(socket, message, flags);
}

/* It sleeps, with no lock, when it has failed twice. */
static unsigned give_up(unsigned seconds)
{
    (void)seconds;
    longjmp(listener.done, 1);
}

static int note_descriptor(int descriptor)
{
    if (listener.descriptor_count < DESCRIPTORS_MAX)
        listener.descriptors[listener.descriptor_count++] = descriptor;
    return descriptor;
}

static void forget_descriptor(int descriptor)
{
    for (unsigned i = 0; i < listener.descriptor_count; i++)
        if (listener.descriptors[i] == descriptor)
            listener.descriptors[i] = listener.descriptors[--listener.descriptor_count];
}

/* It would read every loaded library's file, for events that we do not record. */
static int skip_libraries(int (*visit)(struct dl_phdr_info *, size_t, void *), void *data)
{
    (void)visit, (void)data;
    return 0;
}

static void *replace_in_lttng(const char *name, void *bound)
{
    static const struct {
        const char *name;
        void *function;
    } replacements[] = {
        {"getenv", get_variable},
        {"shm_open", open_wait_file},
        {"mmap", map_lazily},
        {"mmap64", map_lazily},
        {"pthread_create", postpone_thread},
        {"sem_init", note_semaphore},
        {"sem_timedwait", postpone_timed_wait},
        {"sem_wait", postpone_wait},
        {"connect", connect_to_our_daemon},
        {"recvmsg", receive_until_registered},
        {"sleep", give_up},
        {"lttng_ust_add_fd_to_tracker", note_descriptor},
        {"lttng_ust_delete_fd_from_tracker", forget_descriptor},
        {"dl_iterate_phdr", skip_libraries},
    };
    for (size_t i = 0; i < COUNT_OF(replacements); i++)
        if (strcmp(name, replacements[i].name) == 0)
            return replacements[i].function;
    return bound;
}

static void *replace_in_common(const char *name, void *bound)
{
    return strcmp(name, "getrlimit") == 0 || strcmp(name, "getrlimit64") == 0
               ? (void *)get_modest_limit
               : bound;
}

/* The library that is loaded may not be that of the build, and has no version to ask for. */
static bool starts_as_expected(const struct object *ust)
{
    static const char *const needed[] = {"shm_open", "pthread_create", "sem_init", "sem_timedwait",
                                         "connect",  "recvmsg",        "sleep"};
    for (size_t i = 0; i < COUNT_OF(needed); i++)
        if (!object_imports(ust, needed[i]))
            return false;
    return true;
}

static int redirect(struct dl_phdr_info *info, size_t size, void *unused)
{
    (void)size, (void)unused;
    struct object object;
    if (!object_init(&object, info))
        return 0;
    if (strcmp(object.soname, UST_SONAME) == 0) {
        is_other_ust = !starts_as_expected(&object) || !object_rebind(&object, replace_in_lttng);
        if (is_other_ust)
            object_cancel_constructors(&object); /* which would call on every daemon */
    } else if (strcmp(object.soname, "liblttng-ust-common.so.1") == 0) {
        object_rebind(&object, replace_in_common);
    }
    return 0;
}

EXPORTED void cutrace_recorder_prepare(void);
EXPORTED void cutrace_recorder_prepare(void)
{
    dl_iterate_phdr(redirect, NULL);
    true_clock_bind();
}

/* Containers forbid unshare, and old kernels lack close_range. With neither, the table is shared.
 */
static void leave_descriptor_table(void)
{
    if (syscall(SYSCALL_CLOSE_RANGE, STDERR_FILENO + 1, ~0U, CLOSE_IN_A_COPY) == 0 ||
        access("/proc/thread-self/fd", R_OK) != 0 || unshare(CLONE_FILES) != 0)
        return;
    DIR *folder = opendir("/proc/thread-self/fd");
    for (const struct dirent *entry; folder && (entry = readdir(folder));) {
        long descriptor = strtol(entry->d_name, NULL, 10);
        if (descriptor > STDERR_FILENO && descriptor != dirfd(folder))
            syscall(SYS_close, descriptor);
    }
    if (folder)
        closedir(folder);
}

static void *listen_once(void *unused)
{
    (void)unused;
    listener.thread = gettid();
    leave_descriptor_table();
    if (!setjmp(listener.done))
        listener.run(listener.argument);
    while (listener.descriptor_count)
        close(listener.descriptors[--listener.descriptor_count]);
    return NULL;
}

static void run_listener(void)
{
    listener.deadline = now() + listener.patience;
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_t thread;
    bool started = pthread_create(&thread, NULL, listen_once, NULL) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    /* With an old glibc it may need the loader's lock, which our caller may hold. */
    struct timespec until = to_time_of_day(now() + 2 * listener.patience);
    if (!started)
        return;
    if (pthread_timedjoin_np(thread, NULL, &until) != 0) {
        pthread_detach(thread);
        return;
    }
    /* A thread is joined a moment before the kernel stops counting it. */
    for (uint64_t end = now() + SECOND; tgkill(getpid(), listener.thread, 0) == 0 && now() < end;)
        pause_for(20 * MICROSECOND);
}

/* Once one process has waited in vain for the disk, the others only look whether it is still so. */
static void join(void)
{
    uint32_t waits = SESSION_GET(session_state->waits);
    for (uint64_t end = now() + FULL_DISK_CHECK;
         SESSION_GET(session_state->attach_blocked) && now() < end;) {
        pause_for(5 * MILLISECOND);
        if ((disk_is_full = SESSION_GET(session_state->waits) != waits))
            return;
    }
    run_listener();
    disk_is_full =
        now() + MILLISECOND >= listener.deadline && SESSION_GET(session_state->waits) != waits;
    SESSION_SET(session_state->attach_blocked, disk_is_full);
}

static struct session_state *map_session_state(void)
{
    int folder = open(preload->settings.pages, O_PATH | O_CLOEXEC);
    if (folder < 0)
        return NULL;
    int file = openat(folder, SESSION_FROM_PAGES, O_RDWR | O_CLOEXEC);
    close(folder);
    if (file < 0)
        return NULL;
    void *memory = mmap(NULL, sizeof *session_state, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    close(file);
    return memory == MAP_FAILED ? NULL : memory;
}

static void hold(void)
{
    pthread_mutex_lock(&attaching);
}

static void let_go(void)
{
    pthread_mutex_unlock(&attaching);
}

/* The caller lets one thread in at a time. A fork waits, or its child would be half attached. */
void attach(void)
{
    if (begun)
        return;
    pthread_atfork(hold, let_go, let_go);
    writers_watch_forks();
    hold();
    begun = true;
    session_state = map_session_state();
    if (!session_state)
        session_state_error = errno;
    else if (!listener.run)
        __atomic_add_fetch(&session_state->own_lttng, 1, __ATOMIC_SEQ_CST);
    else if (listener.registered && !SESSION_GET(session_state->stopping))
        join();
    let_go();
}

void attach_report_failure(void)
{
    char text[512];
    const char *cause = "it has ended or stalled, or the process is out of descriptors or memory";
    if (session_state_error) {
        snprintf(text, sizeof text, "%.256s: %s%s", preload->settings.pages,
                 strerror(session_state_error),
                 session_state_error == ENOENT ? " (the process has other mounts or another root)"
                                               : "");
        cause = text;
    } else if (is_other_ust) {
        cause = "the " UST_SONAME " that it loads is not one that cutrace knows";
    } else if (listener.found_no_socket) {
        cause = "it has ended, or the " UST_SONAME " that the process loads is of another series";
    } else if (disk_is_full) {
        cause = "the disk that holds the trace is full";
    }
    preload->report_gap("cannot reach the tracing session", cause);
}
