#include "cli/commands/commands.h"

#include <glib.h>
#include <stdio.h>

#include "common/text.h"

enum { EXIT_BAD_INPUT = 2 };

int command_fail(const char *command, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *message = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_autofree char *safe = printable(message);
    fprintf(stderr, "cutrace %s: %s\n", command, safe);
    return EXIT_BAD_INPUT;
}
