#include "common/error.h"

#include <errno.h>
#include <glib.h>
#include <string.h>

void error_set(char **error, const char *format, ...)
{
    if (!error || *error)
        return;
    va_list args;
    va_start(args, format);
    *error = g_strdup_vprintf(format, args);
    va_end(args);
}

void error_set_errno(char **error, const char *format, ...)
{
    const char *cause = strerror(errno);
    va_list args;
    va_start(args, format);
    g_autofree char *what = g_strdup_vprintf(format, args);
    va_end(args);
    error_set(error, "%s: %s", what, cause);
}
