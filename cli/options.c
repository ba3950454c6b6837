#include "cli/options.h"

#include "cli/commands/commands.h"
#include "common/error.h"

#include <getopt.h>
#include <glib.h>
#include <stdio.h>
#include <string.h>

#define CUPTI_DEFAULT "off"
#define MIB (1ULL << 20)
#define MAX_SIZE_DEFAULT (512 * MIB)
#define MAX_SIZE_LEAST (16 * MIB)
#define HANG_TIMEOUT_MOST 1e9

enum {
    OPT_MODE = 256,
    OPT_JSON,
    OPT_JUNIT,
    OPT_SUPPRESS,
    OPT_RELAY,
    OPT_MAX_SIZE,
    OPT_HANG_TIMEOUT,
    OPT_HANG_KILL,
    OPT_ERROR_EXITCODE,
    OPT_MARKS,
    OPT_CUPTI,
    OPT_KERNEL_TIMES,
    OPT_ALL_CALLS,
    OPT_VERSION,
};

static const struct option long_options[] = {
    {"output", required_argument, NULL, 'o'},
    {"mode", required_argument, NULL, OPT_MODE},
    {"json", required_argument, NULL, OPT_JSON},
    {"junit", required_argument, NULL, OPT_JUNIT},
    {"suppress", required_argument, NULL, OPT_SUPPRESS},
    {"relay", required_argument, NULL, OPT_RELAY},
    {"max-size", required_argument, NULL, OPT_MAX_SIZE},
    {"hang-timeout", required_argument, NULL, OPT_HANG_TIMEOUT},
    {"hang-kill", no_argument, NULL, OPT_HANG_KILL},
    {"error-exitcode", required_argument, NULL, OPT_ERROR_EXITCODE},
    {"marks", required_argument, NULL, OPT_MARKS},
    {"cupti", required_argument, NULL, OPT_CUPTI},
    {"kernel-times", no_argument, NULL, OPT_KERNEL_TIMES},
    {"all-calls", no_argument, NULL, OPT_ALL_CALLS},
    {"help", no_argument, NULL, 'h'},
    {"version", no_argument, NULL, OPT_VERSION},
    ABBREVIATION("j", required_argument, OPT_JSON),
    ABBREVIATION("ma", required_argument, OPT_MARKS),
    ABBREVIATION("h", no_argument, 'h'),
    {0},
};

void options_print_help(void)
{
    puts("  -o, --output DIR       keep the trace in DIR, which must be new or empty\n"
         "  --mode MODE            light, standard (the default) or deep\n"
         "                         light marks every 16th launch and takes stacks only at errors\n"
         "                         deep marks inside graphs and reads a GPU core dump for the\n"
         "                         thread and source line; the process ends at the fault\n"
         "  --json FILE            also write the report to FILE as JSON\n"
         "  --junit FILE           also write the report to FILE as JUnit XML\n"
         "  --suppress FILE        silence the findings that FILE lists; may be repeated\n"
         "  --hang-timeout SECONDS report GPU work that makes no progress for that long\n"
         "  --hang-kill            and then end the command\n"
         "  --relay URL            stream the trace to an lttng-relayd, as in net://HOST\n"
         "  --max-size SIZE        keep only the newest calls, within SIZE (default: 512M)\n"
         "  --error-exitcode N     exit with N when the report has an error\n"
         "  --marks on|off         queue progress marks behind launches (default: on)\n"
         "  --cupti auto|on|off    record runtime errors and NVTX ranges (default: " CUPTI_DEFAULT
         ")\n"
         "                         auto makes way for any profiler, and on does not\n"
         "  --kernel-times         record when each kernel ran; implies --cupti auto\n"
         "  --all-calls            record successful getters and polls too\n"
         "  -h, --help             print this help\n"
         "  --version              print the version");
}

static bool take_file(const char *option, const char *value, const char **file, char **error)
{
    *file = value;
    if (g_str_equal(value, "-"))
        return FAIL(error, "%s takes a file, not '-': standard output is the command's", option);
    return *value || FAIL(error, "%s needs a file name", option);
}

static bool add_suppressions(const char *file, struct options *options, char **error)
{
    size_t count = g_strv_length((char **)options->suppress);
    if (count == SUPPRESS_FILES_MAX)
        return FAIL(error, "--suppress may be given at most %d times", SUPPRESS_FILES_MAX);
    options->suppress[count] = file;
    return *file || FAIL(error, "--suppress needs a file name");
}

/* As in 512M, 1.5G or 2GiB. Each unit is 1,024 of the one before. */
static bool take_size(const char *value, uint64_t *size, char **error)
{
    static const char units[] = "KMGT";
    char *rest;
    double number = g_ascii_strtod(value, &rest);
    rest += strspn(rest, " ");
    const char *unit = *rest ? strchr(units, g_ascii_toupper(*rest)) : NULL;
    if (unit) {
        number *= (double)(1ULL << 10 * (unit - units + 1));
        rest += g_ascii_toupper(rest[1]) == 'I' ? 2 : 1;
    }
    if (!g_ascii_isdigit(*value) || (*rest && g_ascii_strcasecmp(rest, "B") != 0) || number > 1e18)
        return FAIL(error, "--max-size takes a size such as 512M or 2G, not '%s'", value);
    *size = (uint64_t)number;
    return *size >= MAX_SIZE_LEAST ||
           FAIL(error, "--max-size must be at least %lluM, not '%s'", MAX_SIZE_LEAST / MIB, value);
}

static bool take_seconds(const char *value, double *seconds, char **error)
{
    char *rest;
    *seconds = g_ascii_strtod(value, &rest);
    return (*seconds > 0 && *seconds <= HANG_TIMEOUT_MOST && (!*rest || g_str_equal(rest, "s"))) ||
           FAIL(error, "--hang-timeout takes a number of seconds above 0, not '%s'", value);
}

static bool apply(int option, const char *value, struct options *options, char **error)
{
    guint64 number;
    switch (option) {
    case 'o':
        options->output = value;
        if (g_str_equal(value, "-"))
            return FAIL(error, "-o takes a folder, not '-': a trace cannot go to standard output");
        return *value || FAIL(error, "-o needs a folder name");
    case OPT_JSON:
        return take_file("--json", value, &options->json, error);
    case OPT_JUNIT:
        return take_file("--junit", value, &options->junit, error);
    case OPT_SUPPRESS:
        return add_suppressions(value, options, error);
    case OPT_RELAY:
        options->relay = value;
        return *value || FAIL(error, "--relay needs a URL, such as net://HOST");
    case OPT_MAX_SIZE:
        return take_size(value, &options->max_size, error);
    case OPT_HANG_TIMEOUT:
        return take_seconds(value, &options->hang_timeout, error);
    case OPT_HANG_KILL:
        options->hang_kill = true;
        return true;
    case OPT_MODE:
        options->mode = value;
        options->deep = g_str_equal(value, "deep");
        return options->deep || g_str_equal(value, "light") || g_str_equal(value, "standard") ||
               FAIL(error, "--mode takes light, standard or deep, not '%s'", value);
    case OPT_MARKS:
        options->marks = g_str_equal(value, "on");
        return options->marks || g_str_equal(value, "off") ||
               FAIL(error, "--marks takes on or off, not '%s'", value);
    case OPT_CUPTI:
        options->cupti = value;
        return g_str_equal(value, "auto") || g_str_equal(value, "on") ||
               g_str_equal(value, "off") ||
               FAIL(error, "--cupti takes auto, on or off, not '%s'", value);
    case OPT_KERNEL_TIMES:
        options->kernel_times = true;
        return true;
    case OPT_ERROR_EXITCODE:
        if (!g_ascii_string_to_unsigned(value, 10, 0, 255, &number, NULL))
            return FAIL(error, "--error-exitcode takes a number from 0 to 255, not '%s'", value);
        options->error_exitcode = (int)number;
        return true;
    case OPT_ALL_CALLS:
        options->all_calls = true;
        return true;
    case OPT_VERSION:
        options->version = true;
        return true;
    default:
        options->help = true;
        return true;
    }
}

static bool settle_cupti(struct options *options, char **error)
{
    if (!options->cupti)
        options->cupti = options->kernel_times ? "auto" : CUPTI_DEFAULT;
    if (options->kernel_times && options->deep)
        return FAIL(error, "--kernel-times needs CUPTI, which would cost --mode deep its dump");
    return !options->kernel_times || !g_str_equal(options->cupti, "off") ||
           FAIL(error, "--kernel-times needs --cupti auto or on");
}

struct options options_default(void)
{
    return (struct options){
        .mode = "standard", .error_exitcode = -1, .marks = true, .max_size = MAX_SIZE_DEFAULT};
}

bool options_parse(int argc, char **argv, struct options *options, char **error)
{
    *options = options_default();
    opterr = 0;
    int start = optind;
    for (int option; (option = getopt_long(argc, argv, "+:o:h", long_options, NULL)) != -1;) {
        if (option == '?')
            return FAIL(error, "unknown option '%s'", argv[start]);
        const char *value = optarg ? optarg : "";
        if (option == ':' || g_str_equal(value, "--"))
            return FAIL(error, "%s needs a value", argv[start]);
        if (!apply(option, value, options, error))
            return false;
        start = optind;
    }
    if (options->help || options->version)
        return true;
    if (optind == argc)
        return FAIL(error, "no command to run");
    /* Without the separator, a mistyped or future subcommand would be run as a program. */
    if (!g_str_equal(argv[optind - 1], "--"))
        return FAIL(error, "'%s' is not a subcommand; to run it, put -- before it", argv[optind]);
    options->command = argv + optind;
    if (options->hang_kill && options->hang_timeout <= 0)
        return FAIL(error, "--hang-kill needs --hang-timeout");
    return settle_cupti(options, error);
}
