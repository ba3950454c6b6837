/* cutrace kernel: a Jupyter kernel that runs under cutrace. The rest is in the Python package. */
#include <errno.h>
#include <glib.h>
#include <unistd.h>

#include "cli/commands/commands.h"
#include "cli/commands/run.h"
#include "cli/run/environment.h"
#include "cli/storage/installation.h"

static const char usage[] =
    "Usage: cutrace kernel install [options] [-- OPTION...]\n"
    "Add a Jupyter kernel that runs under cutrace, and shows reports below the failing cell.\n"
    "Each OPTION is one of a run, such as --mode light.\n"
    "\n"
    "  --python FILE  the interpreter, which needs ipykernel (default: python3)\n"
    "  --name NAME    the kernel's name (default: cutrace); one of that name is replaced\n"
    "  --prefix DIR   install in DIR/share/jupyter, and not for this user\n"
    "  -h, --help     show this help\n";

/* Puts the package that was installed with this command within Python's reach; gives its folder. */
static char *export_package(char **error)
{
    g_autofree char *self = realpath("/proc/self/exe", NULL);
    g_autofree char *folder = g_canonicalize_filename("../../share/cutrace/python", self);
    if (access(folder, X_OK) != 0) {
        *error = g_strdup_printf(INSTALLATION_INCOMPLETE ": %s: %s", folder, g_strerror(errno));
        return NULL;
    }
    const char *theirs = g_getenv("PYTHONPATH");
    g_autofree char *path = g_strjoin(":", folder, theirs && *theirs ? theirs : NULL, NULL);
    bool exported = g_setenv("PYTHONPATH", path, TRUE) && g_setenv(ENV_COMMAND, self, TRUE);
    return exported ? g_steal_pointer(&folder) : NULL;
}

/* What Jupyter runs: `cutrace kernel start [options] -- COMMAND`. */
static int start(int argc, char **argv)
{
    struct options options;
    g_autofree char *error = NULL;
    g_autofree char *folder =
        options_parse(argc, argv, &options, &error) ? export_package(&error) : NULL;
    if (!folder)
        return command_fail("kernel", "%s", error);
    return options.command ? run_command(&options) : command_fail("kernel", "no command to run");
}

/* A mistake would otherwise show only as a kernel that dies at its start. */
static bool check_run_options(int count, char **words, char **error)
{
    g_autoptr(GPtrArray) line = g_ptr_array_new();
    g_ptr_array_add(line, "cutrace");
    for (int i = 0; i < count; i++)
        g_ptr_array_add(line, words[i]);
    g_ptr_array_add(line, "--");
    g_ptr_array_add(line, "python");
    g_ptr_array_add(line, NULL);
    struct options options;
    if (!options_parse((int)line->len - 1, (char **)line->pdata, &options, error))
        return false;
    for (const char **file = options.suppress; *file; file++)
        if (!g_path_is_absolute(*file)) {
            *error = g_strdup_printf("a kernel starts in its notebook's folder, so give %s as an "
                                     "absolute path",
                                     *file);
            return false;
        }
    if (options.output)
        *error = g_strdup("-o takes a new folder each time, so a kernel cannot have it");
    else if (!options.command || options.command[1])
        *error = g_strdup("only options of a run can follow --");
    return !*error;
}

int kernel_command(int argc, char **argv)
{
    if (argc > 1 && g_str_equal(argv[1], "start"))
        return start(argc - 1, argv + 1);
    const char *python = "python3", *name = "cutrace", *prefix = "";
    const struct option_spec table[] = {
        {"python", option_text, .target = &python},
        {"name", option_text, .target = &name},
        {"prefix", option_text, .target = &prefix},
        {0},
    };
    int status = command_read_options(table, usage, &argc, &argv);
    if (status != COMMAND_GO_ON)
        return status;
    if (argc == 0 || !g_str_equal(argv[0], "install"))
        return command_fail("kernel", "say what to do: install; see cutrace kernel --help");
    g_autofree char *error = NULL;
    g_autofree char *folder =
        check_run_options(argc - 1, argv + 1, &error) ? export_package(&error) : NULL;
    if (!folder)
        return command_fail("kernel", "%s", error);

    /* As a script, it can explain that this Python is too old for the package. */
    g_autofree char *script = g_build_filename(folder, "cutrace/_install.py", NULL);
    const char *first[] = {python, script, name, prefix};
    g_autoptr(GPtrArray) line = g_ptr_array_new();
    for (size_t i = 0; i < G_N_ELEMENTS(first); i++)
        g_ptr_array_add(line, (void *)first[i]);
    for (int i = 1; i < argc; i++)
        g_ptr_array_add(line, argv[i]);
    g_ptr_array_add(line, NULL);
    execvp(python, (char **)line->pdata);
    return command_fail("kernel", "cannot run %s: %s", python, g_strerror(errno));
}
