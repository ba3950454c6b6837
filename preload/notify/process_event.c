#include "preload/notify/process_event.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/shm.h>
#include <time.h>

#include "format/event_ring.h"
#include "format/proc_stat.h"
#include "format/time_units.h"
#include "preload/libc/sandbox.h"
#include "preload/preload.h"

/* A full ring means that the launcher is busy, stopped or dead. Only the first is worth a wait. */
enum { WAITS_FOR_ROOM = 1000, CWD_SIZE = 1024 };

static struct event_ring *ring;
static char ring_path[EVENT_RING_PATH_MAX + sizeof EVENT_RING_FILE];
static int fallback_id = -1;
static pid_t last_known_pid;
static pid_t announced_as; /* the process that has sent PROC_USES_CUDA */

uint64_t process_event_time(void)
{
    struct timespec now = {0};
    if (SANDBOX_ALLOWS(SYS_clock_gettime))
        syscall(SYS_clock_gettime, CLOCK_MONOTONIC, &now); /* libfaketime shifts the function */
    else
        clock_gettime(CLOCK_MONOTONIC_COARSE, &now); /* which never needs a system call */
    return (uint64_t)now.tv_sec * SECOND + (uint64_t)now.tv_nsec;
}

pid_t own_pid(void)
{
    return SANDBOX_ALLOWS(SYS_getpid) ? getpid() : last_known_pid;
}

static struct event_ring *map_ring_file(void)
{
    long file = syscall(SYS_openat, AT_FDCWD, ring_path, O_RDWR | O_CLOEXEC);
    if (file < 0)
        return NULL;
    /* Not through mmap(), which a sanitizer may have replaced and not yet set up. */
    long address =
        syscall(SYS_mmap, NULL, sizeof *ring, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    syscall(SYS_close, file);
    return address == -1 ? NULL : (struct event_ring *)address;
}

static bool can_see_fallback(void)
{
    struct shmid_ds info;
    return fallback_id >= 0 && syscall(SYS_shmctl, fallback_id, IPC_STAT, &info) == 0 &&
           info.shm_segsz == sizeof *ring;
}

static struct event_ring *attach_fallback(void)
{
    long address = can_see_fallback() ? syscall(SYS_shmat, fallback_id, NULL, 0) : -1;
    if (address == -1)
        return NULL;
    struct event_ring *found = (struct event_ring *)address;
    if (strncmp(found->pages, preload.settings.pages, sizeof found->pages) == 0)
        return found;
    syscall(SYS_shmdt, found);
    return NULL;
}

/* The first event is sent as the program starts, before it can have a second thread. */
static struct event_ring *find_ring(void)
{
    static bool sought;
    if (sought || !settings_read())
        return ring;
    sought = true;
    last_known_pid = getpid();
    const char *id = getenv(ENV_FALLBACK_RING);
    fallback_id = id ? (int)strtol(id, NULL, 10) : -1;
    if (strlen(preload.settings.pages) < EVENT_RING_PATH_MAX)
        stpcpy(stpcpy(ring_path, preload.settings.pages), "/" EVENT_RING_FILE);
    ring = map_ring_file();
    return ring = ring ? ring : attach_fallback();
}

enum obstacle process_event_obstacle(void)
{
    if (!ring || syscall(SYS_faccessat, AT_FDCWD, ring_path, R_OK | W_OK) == 0)
        return OBSTACLE_NONE;
    if (getuid() != ring->user)
        return OBSTACLE_OTHER_USER;
    return can_see_fallback() ? OBSTACLE_NONE : OBSTACLE_ISOLATED;
}

static void write_or_count_loss(struct process_event *event)
{
    for (int waits = 0; !event_ring_write(ring, event); waits++) {
        if (waits == WAITS_FOR_ROOM)
            __atomic_store_n(&ring->unread, true, __ATOMIC_RELAXED);
        if (waits == WAITS_FOR_ROOM || __atomic_load_n(&ring->unread, __ATOMIC_RELAXED) ||
            !SANDBOX_ALLOWS(SYS_nanosleep)) {
            __atomic_fetch_add(&ring->lost, 1, __ATOMIC_RELAXED);
            return;
        }
        /* Not through nanosleep(), which is a cancellation point. */
        syscall(SYS_nanosleep, &(struct timespec){.tv_nsec = MILLISECOND}, NULL);
    }
}

void process_event_send(struct process_event *event)
{
    int saved = errno;
    if (find_ring()) {
        event->pid = own_pid();
        event->time = event->time ? event->time : process_event_time();
        const char *name = program_invocation_short_name;
        if (name)
            memcpy(event->process_name, name, strnlen(name, PROCESS_NAME_SIZE - 1));
        write_or_count_loss(event);
    }
    errno = saved;
}

__attribute__((noinline)) void process_event_send_with_cwd(struct process_event *event)
{
    int saved = errno;
    char cwd[CWD_SIZE];
    if (SANDBOX_ALLOWS(SYS_getcwd) && syscall(SYS_getcwd, cwd, sizeof cwd) > 0)
        event->cwd = cwd;
    errno = saved;
    process_event_send(event);
    event->cwd = NULL;
}

void report_gap(const char *what, const char *detail)
{
    static pid_t reported_as = -1;
    __atomic_store_n(&preload.missed_calls, true, __ATOMIC_RELAXED);
    pid_t pid = own_pid();
    if (__atomic_exchange_n(&reported_as, pid, __ATOMIC_RELAXED) != pid)
        process_event_send(
            &(struct process_event){.kind = PROC_GAP, .name = what, .message = detail});
}

/* GoogleTest runs one in a copy of the program, whose stderr it captures in a file of this name. */
static bool is_death_test(pid_t parent)
{
    char text[256] = "", own[256] = "", path[PROC_PATH_SIZE];
    if (!SANDBOX_ALLOWS(CPU_SYS_READLINK) ||
        readlink("/proc/self/fd/2", text, sizeof text - 1) < 0 || !strstr(text, "captured_stream."))
        return false;
    ssize_t size =
        readlink(proc_path_of(path, "/proc/", (unsigned)parent, "/exe"), text, sizeof text);
    return size > 0 && readlink("/proc/self/exe", own, sizeof own) == size &&
           memcmp(text, own, (size_t)size) == 0;
}

static void announce(bool forked)
{
    int saved = errno;
    struct process_stat self = {0};
    if (SANDBOX_ALLOWS(SYS_openat, SYS_read, SYS_close))
        process_stat_read("/proc/self/stat", &self);
    int pdeathsig = 0;
    if (SANDBOX_ALLOWS(SYS_prctl))
        syscall(SYS_prctl, PR_GET_PDEATHSIG, &pdeathsig, 0, 0, 0);
    pid_t parent = SANDBOX_ALLOWS(SYS_getppid) ? getppid() : self.parent;
    __atomic_store_n(&announced_as, own_pid(), __ATOMIC_RELAXED);
    struct process_event event = {
        .kind = PROC_USES_CUDA,
        .uses_cuda = {.born = self.born,
                      .pages = self.pages,
                      .id_space = SANDBOX_ALLOWS(SYS_newfstatat) ? process_id_space() : 0,
                      .parent = parent,
                      .forked = forked,
                      .death_test = is_death_test(parent),
                      .has_pdeathsig = pdeathsig != 0}};
    process_event_send(&event);
    errno = saved;
}

void process_event_uses_cuda(void)
{
    if (__atomic_load_n(&announced_as, __ATOMIC_RELAXED) != own_pid())
        announce(false);
}

static void forked(void)
{
    /* A child that may not ask for its id has none, rather than its parent's. */
    last_known_pid = SANDBOX_ALLOWS(SYS_getpid) ? getpid() : 0;
    if (announced_as && last_known_pid)
        announce(true);
}

__attribute__((constructor)) static void watch_forks(void)
{
    if (settings_read())
        pthread_atfork(NULL, NULL, forked);
}

/* A signal is blocked while its handler runs. With several blocked, there is no telling. */
static int fault_being_handled(void)
{
    static const int faults[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT};
    sigset_t blocked;
    int found = 0, count = 0;
    if (!SANDBOX_ALLOWS(SYS_rt_sigprocmask))
        return 0;
    pthread_sigmask(SIG_BLOCK, NULL, &blocked);
    for (size_t i = 0; i < sizeof faults / sizeof *faults; i++) {
        if (sigismember(&blocked, faults[i])) {
            found = faults[i];
            count++;
        }
    }
    return count == 1 ? found : 0;
}

void process_event_exiting(int code, uint64_t last_load)
{
    pid_t pid = __atomic_load_n(&announced_as, __ATOMIC_RELAXED);
    if (pid && pid == own_pid())
        process_event_send(&(struct process_event){
            .kind = PROC_EXITING,
            .exiting = {last_load, code, code > 0 ? fault_being_handled() : 0}});
}
