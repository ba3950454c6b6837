/* Keeps what the consumer writes within the run's limit, and sees it through a full disk. */
#include "cli/lttng/shim/shim.h"
#include "cli/storage/flow_files.h"
#include "format/ctf_packet.h"
#include "format/trace_layout.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum { RETRY_NS = 50 * 1000 * 1000 };

struct session_state *session_state;

__attribute__((constructor)) static void find_session_state(void)
{
    const char *home = getenv("LTTNG_HOME");
    if (!home || !strstr(program_invocation_short_name, "consumerd"))
        return;
    int folder = open(home, O_PATH | O_CLOEXEC);
    int fd = openat(folder, SESSION_FILE, O_RDWR | O_CLOEXEC);
    void *memory = mmap(NULL, sizeof *session_state, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    session_state = memory == MAP_FAILED ? NULL : memory;
    close(fd);
    close(folder);
    if (session_state)
        blocked_ring_check_version();
}

static bool disk_was_full;

/* After a call that failed: whether to repeat it. Meanwhile the buffers count what they drop. */
static bool await_room(void)
{
    int cause = errno;
    if (cause != ENOSPC && cause != EDQUOT)
        return false;
    if (unlink(SPARE_FILE) == 0)
        return true;
    errno = cause;
    if (!session_state)
        return false;
    SESSION_SET(disk_was_full, true);
    static _Thread_local bool last_chance;
    if (last_chance) {
        SESSION_SET(session_state->disk_full, true);
        return false;
    }
    last_chance = SESSION_GET(session_state->stopping);
    __atomic_add_fetch(&session_state->waits, 1, __ATOMIC_SEQ_CST);
    flow_files_prune(".", 0, 0);
    nanosleep(&(struct timespec){.tv_nsec = RETRY_NS}, NULL);
    return true;
}

/* The session daemon makes its folders for the first process, and tries only once. */
EXPORT int mkdirat(int folder, const char *path, mode_t mode)
{
    long result;
    while ((result = syscall(SYS_mkdirat, folder, path, mode)) < 0 && await_room())
        continue;
    return (int)result;
}

static bool is_flow_file(const char *path)
{
    const char *name = basename(path);
    return strncmp(name, FLOW_CHANNEL "_", strlen(FLOW_CHANNEL "_")) == 0 && !strchr(name, '.');
}

/* Room is made before each new file, so the limit holds however fast events come. */
EXPORT int openat(int folder, const char *path, int flags, ...)
{
    va_list args;
    va_start(args, flags);
    mode_t mode = flags & (O_CREAT | O_TMPFILE) ? va_arg(args, mode_t) : 0;
    va_end(args);
    if (session_state && flags & O_CREAT && is_flow_file(path))
        flow_files_prune(".", SESSION_GET(session_state->ctf_limit), session_state->flow_file_size);
    long fd;
    while ((fd = syscall(SYS_openat, folder, path, flags, mode)) < 0 && flags & O_TRUNC &&
           await_room())
        continue;
    return (int)fd;
}

static bool find_path(int fd, char path[PATH_MAX])
{
    char link[32];
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    ssize_t length = readlink(link, path, PATH_MAX - 1);
    path[MAX(length, 0)] = 0;
    return length > 0;
}

/* The room that the supervisor frees at the end is meant for what the verdict needs. */
static bool must_give_way(int fd, size_t size)
{
    struct statvfs space;
    if (!SESSION_GET(disk_was_full) || !SESSION_GET(session_state->stopping) ||
        fstatvfs(fd, &space) != 0 ||
        space.f_bavail * space.f_frsize >= size + session_state->reserve / 2)
        return false;
    char path[PATH_MAX];
    return find_path(fd, path) && is_flow_file(path);
}

/* After one failure the consumer would give the stream up for good. */
static ssize_t write_patiently(int fd, const void *data, size_t size)
{
    while (!must_give_way(fd, size)) {
        ssize_t count = syscall(SYS_write, fd, data, size);
        if (count >= 0 || fd == STDERR_FILENO || !await_room())
            return count;
    }
    SESSION_SET(session_state->disk_full, true);
    errno = ENOSPC;
    return -1;
}

/* Readers can do without it. The consumer may have no right to the folders above its own. */
static void remove_index(const char *stream)
{
    char index[PATH_MAX];
    if (!getcwd(index, sizeof index) || strncmp(stream, index, strlen(index)) != 0)
        return;
    const char *folder = stream + strlen(index), *name = basename(stream);
    snprintf(index, sizeof index, ".%.*sindex/%s.idx", (int)(name - folder), folder, name);
    unlink(index);
}

/*
 * LTTng pads each packet to a page, which may be 64 KiB, and a state packet of one event is kept
 * for good. Returns the size that is left. Flow files stay whole: their names count on their size.
 */
static size_t trim_padding(int fd, struct packet_header *packet, size_t size)
{
    char path[PATH_MAX];
    if (!session_state || size <= PACKET_ALIGNMENT || packet->magic != PACKET_MAGIC ||
        packet->packet_size != size * 8)
        return size;
    size_t needed = roundup(packet->content_size / 8, PACKET_ALIGNMENT);
    if (needed >= size || !find_path(fd, path) || is_flow_file(path))
        return size;
    packet->packet_size = needed * 8;
    remove_index(path);
    return needed;
}

/* A packet is written from its buffer, where the consumer has it to itself. */
EXPORT ssize_t write(int fd, const void *data, size_t size)
{
    size_t needed = trim_padding(fd, (struct packet_header *)data, size);
    if (needed == size)
        return write_patiently(fd, data, size);
    for (ssize_t done = 0, count; (size_t)done < needed; done += count)
        if ((count = write_patiently(fd, (const char *)data + done, needed - done)) < 0)
            return -1;
    return (ssize_t)size;
}

/* With these two the consumer would wait for the disk after every packet, and fall behind. */
EXPORT int sync_file_range(int fd, off64_t offset, off64_t size, unsigned flags)
{
    (void)fd, (void)offset, (void)size, (void)flags;
    return 0;
}

EXPORT int posix_fadvise(int fd, off_t offset, off_t size, int advice)
{
    (void)fd, (void)offset, (void)size, (void)advice;
    return 0;
}
