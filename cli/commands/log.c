/* cutrace log: lists the calls in a stored trace. */
#include <errno.h>
#include <getopt.h>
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

static bool parse_number(const char *text, uint32_t least, uint32_t *number)
{
    guint64 value = 0;
    bool ok = g_ascii_string_to_unsigned(text, 10, least, UINT32_MAX, &value, NULL);
    *number = (uint32_t)value;
    return ok;
}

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
    static const struct option known[] = {
        {"errors", no_argument, NULL, 'e'},
        {"call", required_argument, NULL, 'c'},
        {"kernel", required_argument, NULL, 'k'},
        {"pid", required_argument, NULL, 'p'},
        {"thread", required_argument, NULL, 't'},
        {"last", required_argument, NULL, 'n'},
        {"stacks", no_argument, NULL, 's'},
        {"summary", no_argument, NULL, 'u'},
        {"test", required_argument, NULL, 'T'},
        {"rank", required_argument, NULL, 'r'},
        {"help", no_argument, NULL, 'h'},
        ABBREVIATION("t", required_argument, 't'),
        {0},
    };
    struct log_options options = {0};
    optind = 0;
    for (int option, index = 0; (option = getopt_long(argc, argv, ":h", known, &index)) != -1;) {
        uint32_t *number = NULL;
        switch (option) {
        case 'e':
            options.errors = true;
            break;
        case 'c':
            options.call = optarg;
            break;
        case 'k':
            options.kernel = optarg;
            break;
        case 'T':
            options.test = optarg;
            break;
        case 'r':
            options.by_rank = true;
            number = &options.rank;
            break;
        case 'p':
            number = &options.pid;
            break;
        case 't':
            number = &options.thread;
            break;
        case 'n':
            number = &options.last;
            break;
        case 's':
            options.stacks = true;
            break;
        case 'u':
            options.summary = true;
            break;
        case 'h':
            return fputs(usage, stdout) < 0;
        case ':':
            return command_fail("log", "a value is missing after %s", argv[optind - 1]);
        default:
            return command_fail("log", "unknown option %s", argv[optind - 1]);
        }
        uint32_t least = option != 'r';
        if (number && !parse_number(optarg, least, number))
            return command_fail("log", "--%s takes a number from %u, not %s", known[index].name,
                                least, optarg);
    }
    if (options.summary && (options.last || options.stacks))
        return command_fail("log",
                            "--summary lists no calls, so it takes neither --last nor --stacks");
    if (argc - optind != 1)
        return command_fail("log", "name one trace folder; see cutrace log --help");
    return write_log(argv[optind], &options);
}
