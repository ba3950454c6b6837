/* cutrace log: lists the calls in a stored trace. */
#include <errno.h>
#include <glib.h>
#include <signal.h>
#include <string.h>

#include "analyzer/output/log.h"
#include "cli/commands/commands.h"

static const char usage[] =
    "Usage: cutrace log [OPTION]... TRACE\n"
    "List the driver calls of a trace or a job: seconds, process/thread, call, result.\n"
    "\n"
    "  --errors       only calls that failed\n"
    "  --call GLOB    only these functions, such as 'cuMemcpy*'\n"
    "  --kernel GLOB  only launches of these kernels\n"
    "  --test GLOB    only calls made during these tests\n"
    "  --rank N       only this rank\n"
    "  --pid PID      only this process\n"
    "  --thread TID   only this thread\n"
    "  --last N       only the last N calls that pass the filters\n"
    "  --stacks       show the host stack of each call that has one\n"
    "  --summary      count the calls instead, with the getters and polls that are not listed\n"
    "  -h, --help     show this help\n";

static int write_log(const char *trace, const struct log_options *options)
{
    /* When a pager quits, the reader still has its scratch folder to remove. */
    signal(SIGPIPE, SIG_IGN);
    g_autofree char *error = NULL;
    if (!log_write(trace, options, stdout, stderr, &error))
        return command_fail("log", "%s", error);
    return 0;
}

int log_command(int argc, char **argv)
{
    struct log_options options = {0};
    int64_t rank = -1, pid = 0, thread = 0, last = 0;
    const struct option_spec table[] = {
        {"errors", .target = &options.errors},
        {"call", option_text, .target = &options.call},
        {"kernel", option_text, .target = &options.kernel},
        {"test", option_text, .target = &options.test},
        {"rank", option_number, &rank, .most = UINT32_MAX},
        {"pid", option_number, &pid, .least = 1, .most = UINT32_MAX},
        {"thread", option_number, &thread, .least = 1, .most = UINT32_MAX},
        {"last", option_number, &last, .least = 1, .most = UINT32_MAX},
        {"stacks", .target = &options.stacks},
        {"summary", .target = &options.summary},
        {0},
    };
    int status = command_read_options(table, usage, &argc, &argv);
    if (status != COMMAND_GO_ON)
        return status;
    options.by_rank = rank >= 0;
    options.rank = (uint32_t)MAX(rank, 0);
    options.pid = (uint32_t)pid;
    options.thread = (uint32_t)thread;
    options.last = (uint32_t)last;
    if (options.summary && (options.last || options.stacks))
        return command_fail("log",
                            "--summary lists no calls, so it takes neither --last nor --stacks");
    if (argc != 1)
        return command_fail("log", "name one trace folder; see cutrace log --help");
    return write_log(argv[0], &options);
}
