/* Reports an exit that skips the exit handlers. */
#include <dlfcn.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "preload/notify/load_log.h"
#include "preload/preload.h"

static void (*next_exit)(int status);

/* Now, because _exit is called where dlsym must not be. */
__attribute__((constructor)) static void find_next_exit(void)
{
    next_exit = next_function("_exit");
}

/* Python's workers end this way, which skips the exit handlers. */
EXPORTED void _exit(int status)
{
    const struct recorder *recorder = recorder_loaded();
    if (recorder)
        recorder->before_immediate_exit();
    libraries_ending(status & 0xff);
    if (next_exit)
        next_exit(status);
    for (;;)
        syscall(SYS_exit_group, status);
}

EXPORTED void _Exit(int status)
{
    _exit(status);
}

/* AddressSanitizer otherwise refuses to start behind a preload. */
EXPORTED const char *__asan_default_options(void);
EXPORTED const char *__asan_default_options(void)
{
    return "verify_asan_link_order=0";
}
