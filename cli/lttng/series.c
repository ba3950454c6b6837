#include "cli/lttng/series.h"

#include "common/error.h"

#include <dlfcn.h>
#include <glib.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define DAEMON "lttng-sessiond"

/* The library has no version to ask for. */
enum series series_loaded(void)
{
    return dlsym(RTLD_DEFAULT, "lttng_map_channel_get_name")                  ? SERIES_2_16
           : dlsym(RTLD_DEFAULT, "lttng_channel_set_watchdog_timer_interval") ? SERIES_2_15
           : dlsym(RTLD_DEFAULT, "lttng_channel_set_allocation_policy")       ? SERIES_2_14
                                                                              : SERIES_2_13;
}

char *series_ask_version(const char *daemon)
{
    g_autofree char *output = NULL;
    if (!g_spawn_sync(NULL, (char *[]){(char *)daemon, "--version", NULL}, NULL,
                      G_SPAWN_STDERR_TO_DEV_NULL | G_SPAWN_LEAVE_DESCRIPTORS_OPEN, NULL, NULL,
                      &output, NULL, NULL, NULL))
        return NULL;
    size_t length = strspn(output, "0123456789.");
    return length ? g_strndup(output, length) : NULL;
}

bool series_is_among(const char *version, const char *list)
{
    g_auto(GStrv) all = g_strsplit(list, "/", -1);
    for (char **series = all; version && *series; series++)
        if (g_str_has_prefix(version, *series) && !g_ascii_isdigit(version[strlen(*series)]))
            return true;
    return false;
}

/* The library is in PREFIX/lib, PREFIX/lib64 or PREFIX/lib/ARCHITECTURE. */
static char *find_beside_library(void)
{
    Dl_info info;
    g_autofree char *library = dladdr(dlsym(RTLD_DEFAULT, "lttng_strerror"), &info)
                                   ? realpath(info.dli_fname, NULL)
                                   : NULL;
    if (!library)
        return NULL;
    g_autofree char *folder = g_path_get_dirname(library);
    g_autofree char *near = g_canonicalize_filename("../bin/" DAEMON, folder);
    g_autofree char *far = g_canonicalize_filename("../../bin/" DAEMON, folder);
    bool is_nested = !g_str_has_prefix(basename(folder), "lib");
    return g_find_program_in_path(is_nested ? far : near);
}

/* The library and the daemon speak a private protocol, which changes with each series. */
static char *find_on_path(char **error)
{
    g_autofree char *series = g_strdup_printf("2.%d", series_loaded());
    g_auto(GStrv) folders = g_strsplit(g_getenv("PATH") ? g_getenv("PATH") : "", ":", -1);
    g_autofree char *other = NULL;
    for (char **folder = folders; *folder; folder++) {
        g_autofree char *daemon = g_build_filename(*folder, DAEMON, NULL);
        if (**folder != '/' || access(daemon, X_OK) != 0)
            continue;
        g_autofree char *version = series_ask_version(daemon);
        if (series_is_among(version, series))
            return g_steal_pointer(&daemon);
        if (!other)
            other = g_strdup_printf(", and %s is %s", daemon, version ? version : "unusable");
    }
    error_set(error, DAEMON " %s is not installed (it is in the package lttng-tools)%s", series,
              other ? other : "");
    return NULL;
}

char *series_find_daemon(const char *libraries, char **error)
{
    g_autofree char *bundle = g_build_filename(libraries, "lttng", NULL);
    if (access(bundle, F_OK) == 0)
        return g_build_filename(bundle, DAEMON, NULL);
    char *daemon = find_beside_library();
    return daemon ? daemon : find_on_path(error);
}
