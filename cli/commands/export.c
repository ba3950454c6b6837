/* cutrace export: writes a timeline for Perfetto. */
#include <errno.h>
#include <fcntl.h>
#include <getopt.h>
#include <glib.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "analyzer/analyzer.h"
#include "analyzer/output/timeline/perfetto.h"
#include "cli/commands/commands.h"

static const char usage[] =
    "Usage: cutrace export [OPTION]... TRACE...\n"
    "Write the timeline of a trace or a job as JSON, to open in Perfetto.\n"
    "\n"
    "  -o, --output FILE  write there, and not to standard output\n"
    "  --rank N           only this rank\n"
    "  --pid PID          only this process\n"
    "  --from SECONDS     only from this time on, as cutrace log counts it\n"
    "  --to SECONDS       only up to this time\n"
    "  -h, --help         show this help\n";

static bool parse_seconds(const char *text, uint64_t *nanoseconds)
{
    char *end;
    double seconds = g_ascii_strtod(text, &end);
    bool ok = end != text && !*end && seconds >= 0 && seconds < 1e10;
    *nanoseconds = ok ? (uint64_t)(seconds * 1e9) : 0;
    return ok;
}

/* It holds what the trace does, so it is as private. */
static FILE *open_output(const char *path)
{
    int file = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    return file < 0 ? NULL : fdopen(file, "w");
}

static int write_timeline(const struct report *report, const struct export_options *options,
                          const char *path)
{
    FILE *out = path ? open_output(path) : stdout;
    if (!out)
        return command_fail("export", "cannot write %s: %s", path, strerror(errno));
    /* When a pipe's reader quits, the trace's reader still has to clean up. */
    signal(SIGPIPE, SIG_IGN);
    g_autofree char *error = NULL;
    bool ok = report_export(report, options, out, stderr, &error);
    bool written = fflush(out) == 0 && !ferror(out);
    written &= !path || fclose(out) == 0;
    if (!ok)
        return command_fail("export", "%s", error);
    if (!written && errno != EPIPE)
        return command_fail("export", "cannot write %s: %s", path ? path : "the timeline",
                            strerror(errno));
    return 0;
}

int export_command(int argc, char **argv)
{
    static const struct option known[] = {
        {"output", required_argument, NULL, 'o'},
        {"rank", required_argument, NULL, 'r'},
        {"pid", required_argument, NULL, 'p'},
        {"from", required_argument, NULL, 'f'},
        {"to", required_argument, NULL, 't'},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    struct export_options options = {.rank = -1, .to = UINT64_MAX};
    const char *path = NULL;
    optind = 0;
    for (int option, index = 0; (option = getopt_long(argc, argv, ":ho:", known, &index)) != -1;) {
        guint64 number;
        switch (option) {
        case 'o':
            path = strcmp(optarg, "-") == 0 ? NULL : optarg;
            break;
        case 'r':
        case 'p':
            if (!g_ascii_string_to_unsigned(optarg, 10, option == 'p', INT32_MAX, &number, NULL))
                return command_fail("export", "--%s takes a number from %d, not %s",
                                    known[index].name, option == 'p', optarg);
            if (option == 'r')
                options.rank = (int64_t)number;
            else
                options.pid = (uint32_t)number;
            break;
        case 'f':
        case 't':
            if (!parse_seconds(optarg, option == 'f' ? &options.from : &options.to))
                return command_fail("export", "--%s takes seconds, such as 1.5, not %s",
                                    known[index].name, optarg);
            break;
        case 'h':
            return fputs(usage, stdout) < 0;
        case ':':
            return command_fail("export", "a value is missing after %s", argv[optind - 1]);
        default:
            return command_fail("export", "unknown option %s", argv[optind - 1]);
        }
    }
    if (options.from > options.to)
        return command_fail("export", "--from is later than --to");
    if (optind == argc)
        return command_fail("export", "name a trace folder; see cutrace export --help");

    g_autofree char *error = NULL;
    struct report *report =
        report_create((const char *const *)argv + optind, argc - optind, &error);
    if (!report)
        return command_fail("export", "%s", error);
    int status =
        !path && isatty(STDOUT_FILENO)
            ? command_fail("export", "the timeline is long, so give -o FILE or redirect it")
            : write_timeline(report, &options, path);
    report_destroy(report);
    return status;
}
