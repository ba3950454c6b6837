/* cutrace report: analyses stored traces. */
#include <errno.h>
#include <getopt.h>
#include <glib.h>
#include <string.h>
#include <sys/stat.h>

#include "analyzer/analyzer.h"
#include "analyzer/output/html/html.h"
#include "cli/commands/commands.h"
#include "common/spinner.h"

enum { GO_ON = -1 };

static const int exit_statuses[] = {
    [VERDICT_HEALTHY] = 0, [VERDICT_FAILED] = 1, [VERDICT_UNKNOWN] = 3};

static const struct format {
    const char *name;
    void (*write)(const struct report *report, FILE *out);
} formats[] = {{"text", report_write_text},
               {"json", report_write_json},
               {"junit", report_write_junit},
               {"html", report_write_html}};

static const char usage[] =
    "Usage: cutrace report [options] TRACE...\n"
    "Analyse stored traces as one job, and print the report.\n"
    "\n"
    "  --format FORMAT  text (the default), json, junit or html\n"
    "  --suppress FILE  only count the findings that FILE lists; may be repeated\n"
    "  --redact         leave out what does not belong in a public bug report\n"
    "  --all            in text, show every finding and gap instead of one screen\n"
    "  -h, --help       show this help\n"
    "\n"
    "Exit status: 0 healthy, 1 failed, 3 unknown, 2 if a trace or FILE cannot be read.\n";

struct request {
    const struct format *format;
    GPtrArray *suppress;
    bool redact, all;
};

static const struct format *find_format(const char *name)
{
    for (size_t i = 0; i < G_N_ELEMENTS(formats); i++)
        if (strcmp(formats[i].name, name) == 0)
            return &formats[i];
    return NULL;
}

/* Gives GO_ON or an exit status. */
static int parse(int argc, char **argv, struct request *request)
{
    static const struct option options[] = {
        {"format", required_argument, NULL, 'f'}, {"suppress", required_argument, NULL, 's'},
        {"redact", no_argument, NULL, 'r'},       {"all", no_argument, NULL, 'a'},
        {"help", no_argument, NULL, 'h'},         {0}};
    optind = 0;
    for (int option; (option = getopt_long(argc, argv, ":h", options, NULL)) != -1;) {
        switch (option) {
        case 'h':
            return fputs(usage, stdout) < 0;
        case 'f':
            request->format = find_format(optarg);
            if (!request->format)
                return command_fail("report", "--format takes text, json, junit or html, not %s",
                                    optarg);
            break;
        case 's':
            g_ptr_array_add(request->suppress, optarg);
            break;
        case 'r':
            request->redact = true;
            break;
        case 'a':
            request->all = true;
            break;
        default:
            return command_fail("report", "%s %s",
                                option == ':' ? "a value is missing after" : "unknown option",
                                argv[optind - 1]);
        }
    }
    g_ptr_array_add(request->suppress, NULL);
    if (optind == argc)
        return command_fail("report", "name a trace folder; see cutrace report --help");
    return GO_ON;
}

static int print(const struct request *request, const struct report *report)
{
    struct report *redacted = request->redact ? report_redact(report) : NULL;
    const struct report *shown = redacted ? redacted : report;
    if (request->all && request->format->write == report_write_text)
        report_write_full_text(shown, stdout);
    else
        request->format->write(shown, stdout);
    report_destroy(redacted);
    progress_stop();
    if (fflush(stdout) != 0 || ferror(stdout))
        return command_fail("report", "cannot write the report: %s", strerror(errno));
    return exit_statuses[report_verdict(report)];
}

int report_command(int argc, char **argv)
{
    g_autoptr(GPtrArray) files = g_ptr_array_new();
    struct request request = {.format = &formats[0], .suppress = files};
    int status = parse(argc, argv, &request);
    if (status != GO_ON)
        return status;

    g_autofree char *error = NULL;
    struct suppressions *suppressions =
        suppressions_create((const char *const *)files->pdata, &error);
    if (!suppressions)
        return command_fail("report", "%s", error);
    progress_start();
    struct report *report =
        report_create_with((const char *const *)argv + optind, argc - optind, suppressions, &error);
    /* Writing can be slow too, but a pipe may lead back to the terminal. */
    struct stat output;
    if (!report || fstat(fileno(stdout), &output) != 0 || !S_ISREG(output.st_mode))
        progress_stop();
    status = report ? print(&request, report) : command_fail("report", "%s", error);
    report_destroy(report);
    suppressions_destroy(suppressions);
    return status;
}
