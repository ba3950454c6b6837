/* Reads /proc/PID/stat. Safe in a signal handler, and no cancellation point. */
#ifndef CUTRACE_FORMAT_PROC_STAT_H
#define CUTRACE_FORMAT_PROC_STAT_H

#include <fcntl.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

struct process_stat {
    char name[16];
    bool stopped; /* by a signal or by a debugger */
    bool running; /* on a CPU, or waiting for one or for a disk */
    bool ending;  /* past saving */
    bool ended;
    int pid, parent, group;
    int status;     /* once it has ended; 0 also if that is withheld */
    uint64_t born;  /* in clock ticks; tells two processes with one id apart */
    uint64_t pages; /* resident */
};

static inline bool process_stat_read(const char *path, struct process_stat *stat)
{
    /* Numbered as in proc(5). */
    enum { PARENT = 4, GROUP, FLAGS = 9, THREADS = 20, BORN = 22, PAGES = 24 };
    enum { PENDING = 31, STATUS = 52 };
    enum { FLAG_EXITING = 4 };
    char line[768];
    long file = syscall(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return false;
    long size = syscall(SYS_read, file, line, sizeof line - 1);
    syscall(SYS_close, file);
    line[size < 0 ? 0 : size] = 0;
    const char *name = strchr(line, '('), *at = strrchr(line, ')');
    if (!name || !at || at < name || !at[1] || !at[2])
        return false;

    int pid = 0;
    for (const char *digit = line; *digit >= '0' && *digit <= '9'; digit++)
        pid = pid * 10 + (*digit - '0');
    size_t name_length = (size_t)(at - name) - 1;
    char state = at[2];
    uint64_t fields[STATUS + 1] = {0};
    for (unsigned field = PARENT - 2; *at && field <= STATUS; at++) {
        if (*at == ' ')
            field++;
        else if (*at >= '0' && *at <= '9')
            fields[field] = fields[field] * 10 + (uint64_t)(*at - '0');
    }
    /* The first thread may be gone while the others work on. */
    bool alone = fields[THREADS] <= 1, dead = state == 'Z' || state == 'X';
    bool doomed = dead ? alone || fields[STATUS]
                       : (fields[FLAGS] & FLAG_EXITING) || (fields[PENDING] & 1U << (SIGKILL - 1));
    *stat = (struct process_stat){.stopped = state == 'T' || state == 't',
                                  .running = state == 'R' || state == 'D',
                                  .ending = doomed,
                                  .ended = dead && alone,
                                  .pid = pid,
                                  .parent = (int)fields[PARENT],
                                  .group = (int)fields[GROUP],
                                  .status = (int)fields[STATUS],
                                  .born = fields[BORN],
                                  .pages = fields[PAGES]};
    memcpy(stat->name, name + 1,
           name_length < sizeof stat->name ? name_length : sizeof stat->name - 1);
    return true;
}

enum { PROC_PATH_SIZE = 48 };

/* Joins three short parts, as snprintf() is not safe in a signal handler. */
static inline char *proc_path_of(char path[PROC_PATH_SIZE], const char *before, unsigned number,
                                 const char *after)
{
    char digits[11] = "", *first = digits + sizeof digits - 1;
    do
        *--first = (char)('0' + number % 10);
    while (number /= 10);
    stpcpy(stpcpy(stpcpy(path, before), first), after);
    return path;
}

static inline bool process_stat_of(int pid, struct process_stat *stat)
{
    char path[PROC_PATH_SIZE];
    return process_stat_read(proc_path_of(path, "/proc/", (unsigned)pid, "/stat"), stat);
}

/* Equal in processes that agree on ids. */
static inline uint64_t process_id_space(void)
{
    struct stat link;
    return syscall(SYS_newfstatat, AT_FDCWD, "/proc/self/ns/pid", &link, 0) == 0 ? link.st_ino : 0;
}

#endif
