/*
 * libunwind tests an address by writing from it to a pipe that it keeps. If the program has reused
 * the pipe's numbers, it reads, writes and closes the program's files. So it gets no pipe.
 */
#ifdef __x86_64__
#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "preload/elf/loaded_object.h"
#include "preload/recorder/stacks/unwinder.h"

enum { NO_PIPE = -2, KERNEL_SIGSET_SIZE = 8 };

static bool usable;

static int make_no_pipe(int ends[2], int flags)
{
    (void)flags;
    ends[0] = ends[1] = NO_PIPE;
    return 0;
}

static ssize_t read_unless_pipe(int file, void *data, size_t size)
{
    if (file != NO_PIPE)
        return read(file, data, size);
    errno = EAGAIN;
    return -1;
}

/* The kernel fetches a signal mask before it finds that the request makes no sense. */
static long call_unless_pipe(long number, long a, long b, long c, long d, long e, long f)
{
    if (number != SYS_write || (int)a != NO_PIPE)
        return syscall(number, a, b, c, d, e, f);
    long word = b & -KERNEL_SIGSET_SIZE;
    bool readable =
        syscall(SYS_rt_sigprocmask, -1, word, NULL, KERNEL_SIGSET_SIZE) != 0 && errno == EINVAL;
    return readable ? c : -1;
}

static void *replace(const char *name, void *bound)
{
    if (strcmp(name, "pipe2") == 0)
        return make_no_pipe;
    if (strcmp(name, "read") == 0 || strcmp(name, "__read_chk") == 0)
        return read_unless_pipe;
    return strcmp(name, "syscall") == 0 ? (void *)call_unless_pipe : bound;
}

/* It has no version to ask for, so its imports stand in for one. */
static bool uses_pipe_as_expected(const struct object *library)
{
    return object_imports(library, "pipe2") && object_imports(library, "syscall") &&
           (object_imports(library, "read") || object_imports(library, "__read_chk"));
}

static int redirect(struct dl_phdr_info *info, size_t size, void *unused)
{
    (void)size, (void)unused;
    struct object object;
    if (!object_init(&object, info) || strcmp(object.soname, "libunwind.so.8") != 0)
        return 0;
    bool has_pipe = object_imports(&object, "pipe") || object_imports(&object, "pipe2");
    usable = !has_pipe || (uses_pipe_as_expected(&object) && object_rebind(&object, replace));
    return 1;
}

bool libunwind_is_usable(void)
{
    return usable;
}

__attribute__((constructor)) static void remove_pipe(void)
{
    dl_iterate_phdr(redirect, NULL);
}
#endif
