/*
 * The driver logs every call that it refuses to CUDA_LOG_FILE, and some of the recorder's questions
 * can only be answered by a refusal. It writes each line with one vfprintf, on the calling thread.
 */
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "preload/elf/loaded_object.h"
#include "preload/preload.h"

/* Whatever else the driver prints meanwhile, such as a kernel's output, is the program's. */
static bool is_log_line(const char *format, va_list arguments)
{
    if (strcmp(format, "%s") != 0)
        return false;
    va_list copy;
    va_copy(copy, arguments);
    const char *text = va_arg(copy, const char *);
    va_end(copy);
    return text && text[0] == '[' && strstr(text, "][CUDA][");
}

static int print_unless_ours(FILE *file, const char *format, va_list arguments)
{
    if (this_thread.busy && !this_thread.in_driver && is_log_line(format, arguments))
        return (int)strlen(va_arg(arguments, const char *));
    return vfprintf(file, format, arguments);
}

static void *replace(const char *name, void *bound)
{
    return strcmp(name, "vfprintf") == 0 ? (void *)print_unless_ours : bound;
}

void driver_log_keep_quiet(const struct object *driver)
{
    object_rebind(driver, replace);
}
