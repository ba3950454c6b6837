#include "common/user.h"

#include <glib.h>
#include <pwd.h>
#include <unistd.h>

static gboolean has_account(void)
{
    struct passwd entry, *found = NULL;
    char text[4096];
    return getpwuid_r(getuid(), &entry, text, sizeof text, &found) == 0 && found;
}

const char *user_name(void)
{
    const char *given = g_getenv("USER");
    return has_account() ? g_get_user_name() : given ? given : "";
}

const char *user_home(void)
{
    return g_getenv("HOME") || has_account() ? g_get_home_dir() : "/";
}
