/* Chooses between a subcommand and a run. */
#include "cli/commands/commands.h"
#include "cli/commands/run.h"
#include "cli/options.h"
#include "cli/run/child.h"
#include "cli/run/old_glib.h"
#include "cli/storage/deliver.h"
#include "common/text.h"

#include <glib.h>
#include <stdio.h>
#include <string.h>

static const struct {
    const char *name;
    int (*run)(int argc, char **argv);
    const char *summary;
} commands[] = {
    {"report", report_command, "analyse stored traces"},
    {"log", log_command, "list the CUDA calls in a trace"},
    {"export", export_command, "write a timeline for Perfetto"},
    {"inspect", inspect_command, "list a file's device code, and whether a GPU can run it"},
    {"doctor", doctor_command, "check the driver, the GPUs and the CUDA libraries"},
    {"explain", explain_command, "say what a finding id or a CUDA error means"},
    {"kernel", kernel_command, "install a Jupyter kernel that runs under cutrace"},
};

static void print_help(void)
{
    puts("Usage: cutrace [options] -- COMMAND [ARG...]\n"
         "       cutrace SUBCOMMAND [ARG...]\n\n"
         "Runs COMMAND, records its CUDA calls, and reports the first failure on standard error.\n"
         "A healthy run prints nothing.\n\n"
         "Options:");
    options_print_help();
    puts("\nSubcommands (each takes --help):");
    for (size_t i = 0; i < G_N_ELEMENTS(commands); i++)
        printf("  %-23s%s\n", commands[i].name, commands[i].summary);
    puts("\nA run exits as COMMAND did; with 125 for a wrong option or a report that cannot be\n"
         "made, 126 if COMMAND cannot be run, and 127 if it is not found. Where recording cannot\n"
         "start, COMMAND runs unrecorded and the verdict is unknown.");
}

int main(int argc, char **argv)
{
    old_glib_escape(argv);
    for (size_t i = 0; argc > 1 && i < G_N_ELEMENTS(commands); i++)
        if (strcmp(argv[1], commands[i].name) == 0)
            return commands[i].run(argc - 1, argv + 1);

    struct options options;
    char *error = NULL;
    if (!options_parse(argc, argv, &options, &error)) {
        g_autofree char *safe = printable_masked(error);
        fprintf(stderr, "cutrace: %s\nTry 'cutrace --help'.\n", safe);
        deliver_withdraw(&options,
                         "the command was not run, because of an error in cutrace's options");
        g_free(error);
        return EXIT_LAUNCHER_FAILED;
    }
    if (options.help)
        print_help();
    else if (options.version)
        puts("cutrace " CUTRACE_VERSION);
    else
        return run_command(&options);
    return 0;
}
