/* Tells the launcher of a gap when nothing else works. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/shm.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "format/fallback_shm.h"
#include "format/trace_layout.h"
#include "preload/preload.h"

int fallback_shm_id = -1;
static struct fallback_shm *box;

void gap_prepare(void)
{
    struct shmid_ds info;
    if (__atomic_load_n(&box, __ATOMIC_RELAXED) || fallback_shm_id < 0 ||
        shmctl(fallback_shm_id, IPC_STAT, &info) != 0 || info.shm_segsz != sizeof *box)
        return;
    struct fallback_shm *found = shmat(fallback_shm_id, NULL, 0);
    if ((intptr_t)found == -1)
        return;
    if (strncmp(found->pages, preload.settings.pages, sizeof found->pages) == 0)
        __atomic_store_n(&box, found, __ATOMIC_RELAXED);
    else
        shmdt(found);
}

static bool put_in_file(const char *line)
{
    /* A write past this limit kills the writer. */
    struct rlimit limit;
    size_t size = strlen(line);
    if (getrlimit(RLIMIT_FSIZE, &limit) != 0 || limit.rlim_cur < size)
        return false;
    char path[PATH_MAX + 32];
    snprintf(path, sizeof path, "%s/%d" GAP_SUFFIX, preload.settings.pages, getpid());
    long file = syscall(SYS_openat, AT_FDCWD, path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (file < 0)
        return errno == EEXIST;
    bool written = syscall(SYS_write, file, line, size) > 0;
    syscall(SYS_close, file);
    /* Without a box, even an empty file is a gap. */
    if (!written && __atomic_load_n(&box, __ATOMIC_RELAXED))
        unlink(path);
    return written;
}

static void put_in_box(const char *line)
{
    gap_prepare();
    struct fallback_shm *ours = __atomic_load_n(&box, __ATOMIC_RELAXED);
    uint32_t index =
        ours ? __atomic_fetch_add(&ours->count, 1, __ATOMIC_SEQ_CST) : FALLBACK_SHM_LINES;
    if (index < FALLBACK_SHM_LINES)
        memcpy(ours->lines[index], line, strlen(line) + 1);
}

void gap_leave_signal(const struct process_event *event)
{
    gap_prepare();
    struct fallback_shm *ours = __atomic_load_n(&box, __ATOMIC_RELAXED);
    if (!ours)
        return;
    uint32_t index = __atomic_fetch_add(&ours->signal_count, 1, __ATOMIC_SEQ_CST);
    struct boxed_signal *slot = &ours->signals[index % FALLBACK_SHM_SIGNALS];
    slot->event = *event;
    __atomic_store_n(&slot->serial, index + 1, __ATOMIC_RELEASE);
}

void report_gap(const char *what, const char *detail)
{
    static pid_t reported_as;
    __atomic_store_n(&preload.missed_calls, true, __ATOMIC_RELAXED);
    /* The first reason is the cause of any others. */
    pid_t pid = getpid();
    if (__atomic_exchange_n(&reported_as, pid, __ATOMIC_RELAXED) == pid)
        return;
    int saved = errno;
    char line[GAP_LINE_SIZE];
    snprintf(line, sizeof line, "process %d (%s): %s%s%s\n", pid, program_invocation_short_name,
             what, detail ? ": " : "", detail ? detail : "");
    if (!put_in_file(line))
        put_in_box(line);
    errno = saved;
}
