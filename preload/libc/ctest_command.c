#include "preload/libc/ctest_command.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/resource.h>

#include "preload/preload.h"

static size_t read_file_start(const char *path, void *to, size_t size)
{
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return 0;
    ssize_t count = read(file, to, size);
    close(file);
    return count < 0 ? 0 : (size_t)count;
}

static void write_file(const char *path, const char *bytes, size_t size)
{
    /* A write past this limit kills the writer. */
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) != 0 || limit.rlim_cur < size)
        return;
    int file = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (file < 0)
        return;
    fchmod(file, 0600); /* whatever the umask */
    if (write(file, bytes, size) != (ssize_t)size)
        unlink(path);
    close(file);
}

static void write_note(const struct process_stat *self)
{
    static char path[PATH_MAX], text[32768];
    struct ctest_note note = {(uint64_t)self->pid, self->born}, earlier = {0};
    if (!ctest_note_path(path, preload.settings.pages, note.pid))
        return;
    read_file_start(path, &earlier, sizeof earlier);
    if (memcmp(&earlier, &note, sizeof note) == 0)
        return;
    memcpy(text, &note, sizeof note);
    if (!getcwd(text + sizeof note, PATH_MAX))
        return;
    size_t size = sizeof note + strlen(text + sizeof note) + 1;
    size += read_file_start("/proc/self/cmdline", text + size, sizeof text - size);
    if (size < sizeof text)
        write_file(path, text, size);
}

__attribute__((constructor)) static void note_ctest_command(void)
{
    /* CTest sets one or the other. */
    if (!getenv("CTEST_INTERACTIVE_DEBUG_MODE") && !getenv("DASHBOARD_TEST_FROM_CTEST"))
        return;
    int saved = errno;
    struct process_stat self, parent;
    if (settings_read() && process_stat_of(getppid(), &parent) && is_ctest(&parent) &&
        process_stat_of(getpid(), &self))
        write_note(&self);
    errno = saved;
}
