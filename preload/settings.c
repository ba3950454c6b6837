/* What the launcher asked for, and the way to tell it of a gap when nothing else works. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "format/run.h"
#include "preload/preload.h"

static bool variable_is(const char *name, const char *value)
{
    const char *actual = getenv(name);
    return actual && strcmp(actual, value) == 0;
}

bool settings_read(void)
{
    static bool read;
    struct settings *settings = &preload.settings;
    if (!read) {
        read = true;
        const char *pages = getenv(ENV_PAGES);
        if (pages && strlen(pages) < sizeof settings->pages)
            memcpy(settings->pages, pages, strlen(pages));
        settings->mode = variable_is(ENV_MODE, "light")  ? MODE_LIGHT
                         : variable_is(ENV_MODE, "deep") ? MODE_DEEP
                                                         : MODE_STANDARD;
        settings->marks = !variable_is(ENV_MARKS, "off");
        settings->all_calls = variable_is(ENV_ALL_CALLS, "1");
    }
    return settings->pages[0];
}

void report_gap(const char *what, const char *detail)
{
    int saved = errno;
    __atomic_store_n(&preload.missed_calls, true, __ATOMIC_RELAXED);
    char path[PATH_MAX + 32];
    snprintf(path, sizeof path, "%s/%d" GAP_SUFFIX, preload.settings.pages, getpid());
    /* The first reason is the cause of any others. */
    int file = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (file >= 0) {
        dprintf(file, "process %d (%s): %s%s%s\n", getpid(), program_invocation_short_name, what,
                detail ? ": " : "", detail ? detail : "");
        close(file);
    }
    errno = saved;
}
