/*
 * Preloaded into our LTTng daemons, never into the command. It keeps them off the resources that
 * they would otherwise share with the command and with other daemons, and makes them stop sooner.
 */
#include "cli/lttng/shim/libc_overrides.h"

#include "cli/lttng/shim/shim.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

enum {
    OPEN_AT_START_MAX = 256,
    METADATA_POLL_US = 200 * 1000,
    START_POLL_US = 100 * 1000,
    SHORT_POLL_US = 2 * 1000,
    US_PER_S = 1000 * 1000
};

/* Schedulers send it to a whole job, and a thread of liburcu's unblocks it. */
__attribute__((constructor)) static void ignore_user_signal(void)
{
    signal(SIGUSR1, SIG_IGN);
}

/*
 * Buffers reach programs as descriptors and need no name. In /dev/shm they would take the command's
 * space, or silently not fit; and the wait file there belongs to the user's own daemon.
 */
EXPORT int shm_open(const char *name, int flags, mode_t mode)
{
    (void)flags;
    (void)mode;
    int file = memfd_create(name, MFD_CLOEXEC);
    blocked_ring_watch(file);
    return file;
}

EXPORT int shm_unlink(const char *name)
{
    (void)name;
    return 0;
}

/* LTTng-UST counts the CPUs with this or with the next function, depending on its release. */
EXPORT long sysconf(int name)
{
    /* A worker closes every number up to this, one by one, and the daemons start with few. */
    if (name == _SC_OPEN_MAX)
        return OPEN_AT_START_MAX;
    const char *cpus = getenv(SHIM_CPUS_VARIABLE);
    if (name == _SC_NPROCESSORS_CONF && cpus)
        return strtol(cpus, NULL, 10);
    __typeof__(sysconf) *next = dlsym(RTLD_NEXT, "sysconf");
    return next(name);
}

EXPORT int open(const char *path, int flags, ...)
{
    if (strcmp(path, POSSIBLE_CPUS_FILE) == 0) {
        int fd = memfd_create("possible", MFD_CLOEXEC);
        dprintf(fd, "0-%ld\n", sysconf(_SC_NPROCESSORS_CONF) - 1);
        lseek(fd, 0, SEEK_SET);
        return fd;
    }
    va_list args;
    va_start(args, flags);
    mode_t mode = flags & (O_CREAT | O_TMPFILE) ? va_arg(args, mode_t) : 0;
    va_end(args);
    return openat(AT_FDCWD, path, flags, mode);
}

/* The daemon has no switch for its Java and Python agent port, but goes on when it is taken. */
EXPORT int bind(int fd, __CONST_SOCKADDR_ARG address, socklen_t length)
{
    if (address.__sockaddr__->sa_family != AF_UNIX) {
        errno = EADDRINUSE;
        return -1;
    }
    __typeof__(bind) *next = dlsym(RTLD_NEXT, "bind");
    return next(fd, address, length);
}

/* Run as root, the daemon would open its folder and the programs' socket to every user. */
EXPORT int chmod(const char *path, mode_t mode)
{
    return fchmodat(AT_FDCWD, path, mode & ~(mode_t)S_IRWXO, 0);
}

/* The consumer's loops that wait for its threads and for metadata would each add a period. */
EXPORT int usleep(useconds_t us)
{
    long wait = us == METADATA_POLL_US || us == START_POLL_US ? SHORT_POLL_US : us;
    return nanosleep(&(struct timespec){wait / US_PER_S, wait % US_PER_S * 1000}, NULL);
}
