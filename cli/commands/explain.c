/* cutrace explain: says what a finding id or a CUDA error code means. */
#include <glib.h>
#include <string.h>

#include "analyzer/explain/explain.h"
#include "cli/commands/commands.h"
#include "common/text.h"

enum { EXIT_NOT_EXPLAINED = 2 };

static const char usage[] =
    "Usage: cutrace explain [ID | CODE]\n"
    "Explain a finding, or an error of the CUDA driver or runtime. With no argument, list the\n"
    "finding ids. Case does not matter.\n"
    "\n"
    "  cutrace explain kernel-fault\n"
    "  cutrace explain 700\n"
    "  cutrace explain cudaErrorIllegalAddress\n"
    "\n"
    "Exit status: 0, or 2 if the id or code is not known.\n";

static int refuse(const char *topic)
{
    g_autofree char *safe = printable(topic);
    g_autofree char *suggestion = explain_suggest(topic);
    fprintf(stderr, "cutrace explain: '%s' is not a finding id or an error code of CUDA 12 or 13\n",
            safe);
    const char *finding = explain_finding_of_status(topic);
    if (finding)
        fprintf(stderr, "For a status of that library, see 'cutrace explain %s'.\n", finding);
    if (suggestion)
        fprintf(stderr, "Did you mean '%s'?\n", suggestion);
    fputs("Run 'cutrace explain' for the list of ids.\n", stderr);
    return EXIT_NOT_EXPLAINED;
}

int explain_command(int argc, char **argv)
{
    if (argc > 2) {
        fputs("cutrace explain: give one id or code; see cutrace explain --help\n", stderr);
        return EXIT_NOT_EXPLAINED;
    }
    if (argc == 1)
        explain_write_ids(stdout);
    else if (strcmp(argv[1], "--help") == 0 || strcmp(argv[1], "-h") == 0)
        fputs(usage, stdout);
    else if (!explain_write(argv[1], stdout))
        return refuse(argv[1]);
    return command_finish_output("explain", 0);
}
