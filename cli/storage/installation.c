#include "cli/storage/installation.h"

#include "common/error.h"
#include "format/trace_layout.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const struct part {
    const char *name;
    int mode;
    bool only_bundled;
} parts[] = {
    {RECORDER_FILE, R_OK, false},         {SHIM_FILE, R_OK, false},
    {"lttng/lttng-sessiond", X_OK, true}, {"lttng/lttng-consumerd", X_OK, true},
    {"lttng/session.xsd", R_OK, true},
};

char *installation_find(char **error)
{
    g_autofree char *self = realpath("/proc/self/exe", NULL);
    if (!self) {
        error_set_errno(error, "cannot find this program through /proc/self/exe");
        return NULL;
    }
    return g_canonicalize_filename("../../lib/cutrace", self);
}

/*
 * A program whose loader cannot use the preload runs all the same, and would seem to have made no
 * CUDA call. Only the loader knows which copy it takes, and RTLD_NOLOAD has it check that one.
 */
static bool check_preload(const char *libraries, char **error)
{
    /* The folder's own name may hold a dollar sign. */
    int folder = open(libraries, O_PATH | O_DIRECTORY | O_CLOEXEC);
    g_autofree char *path =
        g_strdup_printf("/proc/self/fd/%d/" PLATFORM_FOLDER "/" PRELOAD_FILE, folder);
    dlerror();
    const char *problem = dlopen(path, RTLD_LAZY | RTLD_NOLOAD) ? NULL : dlerror();
    close(folder);
    const char *reason = problem ? strstr(problem, ": ") : NULL;
    return !problem || FAIL(error, INSTALLATION_INCOMPLETE ": %s/*/" PRELOAD_FILE "%s", libraries,
                            reason ? reason : "");
}

bool installation_check(const char *libraries, char **error)
{
    g_autofree char *bundle = g_build_filename(libraries, "lttng", NULL);
    bool is_bundled = access(bundle, F_OK) == 0;
    for (size_t i = 0; i < G_N_ELEMENTS(parts); i++) {
        g_autofree char *path = g_build_filename(libraries, parts[i].name, NULL);
        if ((is_bundled || !parts[i].only_bundled) && access(path, parts[i].mode) != 0)
            return FAIL_ERRNO(error, INSTALLATION_INCOMPLETE ": %s", path);
    }
    return check_preload(libraries, error);
}
