#include "preload/libc/ctest_command.h"

#include <errno.h>

#include "preload/notify/load_log_writer.h"
#include "preload/preload.h"

static void write_note(const struct lineage *self)
{
    static char text[32768];
    struct ctest_note note = {0};
    struct load_log_path path;
    if (!ctest_note_path(text, preload.settings.pages, self->pid) ||
        strlen(text) >= sizeof path.text)
        return;
    memcpy(path.text, text, strlen(text) + 1);
    read_file_start(path.text, &note, sizeof note);
    if (note.pid == self->pid && note.started == self->started)
        return;
    note = (struct ctest_note){self->pid, self->started};
    memcpy(text, &note, sizeof note);
    if (!getcwd(text + sizeof note, PATH_MAX))
        return;
    size_t size = sizeof note + strlen(text + sizeof note) + 1;
    size += read_file_start("/proc/self/cmdline", text + size, sizeof text - size);
    if (size == sizeof text)
        return;
    int file = load_log_open(&path, O_TRUNC);
    if (file < 0)
        return;
    bool whole = write(file, text, size) == (ssize_t)size;
    load_log_close(file);
    if (!whole)
        load_log_remove(&path);
}

__attribute__((constructor)) static void note_ctest_command(void)
{
    /* CTest sets one or the other. */
    if (!getenv("CTEST_INTERACTIVE_DEBUG_MODE") && !getenv("DASHBOARD_TEST_FROM_CTEST"))
        return;
    int saved = errno;
    struct lineage self, parent;
    if (settings_read() && lineage_read((uint64_t)getppid(), &parent) && parent.is_ctest &&
        lineage_read((uint64_t)getpid(), &self))
        write_note(&self);
    errno = saved;
}
