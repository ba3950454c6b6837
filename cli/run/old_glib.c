#include "cli/run/old_glib.h"

#include <glib.h>
#include <stdbool.h>
#include <stdlib.h>
#include <unistd.h>

#define ENV_HELD_PRELOAD "CUTRACE_HELD_PRELOAD"

static void rename_variable(const char *from, const char *to)
{
    const char *value = getenv(from);
    if (value && setenv(to, value, true) == 0)
        unsetenv(from);
}

void old_glib_escape(char **argv)
{
    if (getenv("LD_PRELOAD") && glib_check_version(GLIB_MAJOR_VERSION, GLIB_MINOR_VERSION, 0)) {
        /* By its own path, or the process would be named "exe". */
        g_autofree char *self = realpath("/proc/self/exe", NULL);
        rename_variable("LD_PRELOAD", ENV_HELD_PRELOAD);
        if (self)
            execv(self, argv);
    }
    rename_variable(ENV_HELD_PRELOAD, "LD_PRELOAD");
}
