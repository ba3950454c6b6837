/* cutrace export: writes a timeline for Perfetto. */
#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "analyzer/analyzer.h"
#include "analyzer/output/timeline/perfetto.h"
#include "cli/commands/commands.h"
#include "common/error.h"
#include "format/time_units.h"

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

static bool take_seconds(const struct option_spec *spec, const char *text, char **error)
{
    char *end;
    double seconds = g_ascii_strtod(text, &end);
    if (end == text || *end || !(seconds >= 0 && seconds < 1e10))
        return FAIL(error, "--%s takes seconds, such as 1.5, not '%s'", spec->name, text);
    *(uint64_t *)spec->target = (uint64_t)(seconds * SECOND);
    return true;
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
    struct export_options options = {.rank = -1, .to = UINT64_MAX};
    const char *output = "-";
    int64_t pid = 0;
    const struct option_spec table[] = {
        {"output", option_text, &output, .letter = 'o'},
        {"rank", option_number, &options.rank, .most = INT32_MAX},
        {"pid", option_number, &pid, .least = 1, .most = INT32_MAX},
        {"from", take_seconds, .target = &options.from},
        {"to", take_seconds, .target = &options.to},
        {0},
    };
    int status = command_read_options(table, usage, &argc, &argv);
    if (status != COMMAND_GO_ON)
        return status;
    options.pid = (uint32_t)pid;
    const char *path = g_str_equal(output, "-") ? NULL : output;
    if (options.from > options.to)
        return command_fail("export", "--from is later than --to");
    if (argc == 0)
        return command_fail("export", "name a trace folder; see cutrace export --help");

    g_autofree char *error = NULL;
    struct report *report = report_create((const char *const *)argv, argc, &error);
    if (!report)
        return command_fail("export", "%s", error);
    status = !path && isatty(STDOUT_FILENO)
                 ? command_fail("export", "the timeline is long, so give -o FILE or redirect it")
                 : write_timeline(report, &options, path);
    report_destroy(report);
    return status;
}
