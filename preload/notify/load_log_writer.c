#include "preload/notify/load_log_writer.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

#include "preload/preload.h"

const char *load_log_number(char digits[static 21], uint64_t number)
{
    char *at = digits + 20;
    *at = 0;
    do
        *--at = (char)('0' + number % 10);
    while (number /= 10);
    return at;
}

uint64_t load_log_time(void)
{
    struct timespec now = {0};
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

uint64_t load_log_hash(const char *text)
{
    uint64_t hash = 0xcbf29ce484222325;
    for (; *text; text++)
        hash = (hash ^ (unsigned char)*text) * 0x100000001b3;
    return hash | 1;
}

void load_log_path_init(struct load_log_path *path, uint64_t pid, uint64_t tag, const char *suffix)
{
    char digits[21];
    path->text[0] = 0;
    if (strlen(preload.settings.pages) + 2 * sizeof digits + strlen(suffix) >= sizeof path->text)
        return;
    char *end = stpcpy(stpcpy(path->text, preload.settings.pages), "/");
    end = stpcpy(end, load_log_number(digits, pid));
    if (tag)
        end = stpcpy(stpcpy(end, "-"), load_log_number(digits, tag));
    stpcpy(end, suffix);
}

static int open_safely(const struct load_log_path *path, int flags)
{
    /* A write past this limit kills the writer. */
    struct rlimit size;
    if (getrlimit(RLIMIT_FSIZE, &size) != 0 || size.rlim_cur < 4 * (rlim_t)LOAD_LOG_MAX)
        return -1;
    int file = (int)syscall(SYS_openat, AT_FDCWD, path->text, O_WRONLY | O_CLOEXEC | flags, 0600);
    if (file >= 0)
        syscall(SYS_fchmod, file, 0600); /* whatever the umask */
    return file;
}

int load_log_open(const struct load_log_path *path, int flags)
{
    return open_safely(path, O_CREAT | O_APPEND | flags);
}

static int open_latest_start(int flags)
{
    struct load_log_path path;
    load_log_path_init(&path, 0, 0, &LATEST_START[1]);
    return open_safely(&path, flags);
}

void load_log_watch_starts(void)
{
    int file = open_latest_start(O_CREAT);
    if (file >= 0)
        load_log_close(file);
}

void load_log_note_start(void)
{
    int file = open_latest_start(0);
    if (file < 0)
        return;
    uint64_t now = load_log_time();
    syscall(SYS_write, file, &now, sizeof now);
    load_log_close(file);
}

void load_log_close(int file)
{
    syscall(SYS_close, file);
}

void load_log_remove(const struct load_log_path *path)
{
    syscall(SYS_unlinkat, AT_FDCWD, path->text, 0);
}

size_t load_log_write(int file, struct record record)
{
    char kind[] = {(char)record.kind, 0}, digits[21], cwd[PATH_MAX / 4];
    if (syscall(SYS_getcwd, cwd, sizeof cwd) < 0)
        cwd[0] = 0;
    const char *texts[RECORD_TEXTS] = {
        kind,
        load_log_number(digits, record.time ? record.time : load_log_time()),
        record.name,
        record.path,
        record.requester,
        cwd,
        record.text};
    struct iovec parts[RECORD_TEXTS];
    for (size_t i = 0; i < RECORD_TEXTS; i++) {
        const char *text = texts[i] ? texts[i] : "";
        parts[i] = (struct iovec){(void *)text, strlen(text) + 1};
    }
    long written = syscall(SYS_writev, file, parts, RECORD_TEXTS);
    return written < 0 ? 0 : (size_t)written;
}
