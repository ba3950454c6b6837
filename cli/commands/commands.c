#include "cli/commands/commands.h"

#include <errno.h>
#include <glib.h>
#include <stdio.h>
#include <string.h>

#include "common/text.h"

enum { EXIT_BAD_INPUT = 2 };

int command_fail(const char *command, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *message = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_autofree char *safe = printable_masked(message);
    fprintf(stderr, "cutrace %s: %s\n", command, safe);
    return EXIT_BAD_INPUT;
}

int command_finish_output(const char *command, int status)
{
    if (fflush(stdout) == 0 && !ferror(stdout))
        return status;
    return command_fail(command, "cannot write to standard output: %s", strerror(errno));
}

int command_read_options(const struct option_spec *table, const char *usage, int *argc,
                         char ***argv)
{
    const char *command = (*argv)[0];
    bool help = false;
    struct option_spec help_spec = {"help", .target = &help, .letter = 'h'};
    g_autoptr(GArray) all = g_array_new(TRUE, FALSE, sizeof *table);
    for (; table->name; table++)
        g_array_append_vals(all, table, 1);
    g_array_append_val(all, help_spec);

    int first;
    g_autofree char *error = NULL;
    if (!option_table_read((void *)all->data, OPTIONS_ANYWHERE, *argc, *argv, &first, &error))
        return command_fail(command, "%s; see cutrace %s --help", error, command);
    if (help) {
        fputs(usage, stdout);
        return command_finish_output(command, 0);
    }
    *argc -= first;
    *argv += first;
    return COMMAND_GO_ON;
}
