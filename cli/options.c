#include "cli/options.h"

#include "common/error.h"
#include "common/option_table.h"

#include <glib.h>
#include <stdio.h>
#include <string.h>

#define MIB (1ULL << 20)
#define MAX_SIZE_DEFAULT (512 * MIB)
#define MAX_SIZE_LEAST (16 * MIB)
#define HANG_TIMEOUT_MOST 1e9

void options_print_help(void)
{
    puts("  -o, --output DIR       keep the trace in DIR, which must be new or empty\n"
         "  --keep-in DIR          keep each trace that has a report in a new folder below DIR\n"
         "  --mode MODE            light, standard (the default) or deep\n"
         "                         light records no arguments, and stacks only at errors\n"
         "                         deep marks every graph node and reads a GPU core dump for\n"
         "                         the thread and source line; the process ends at the fault\n"
         "  --json FILE            also write the report to FILE as JSON\n"
         "  --junit FILE           also write the report to FILE as JUnit XML\n"
         "  --on-error CMD         run CMD as soon as there is an error, with the path of the\n"
         "                         JSON report as its last argument\n"
         "  --suppress FILE        silence the findings that FILE lists; may be repeated\n"
         "  --hang-timeout SECONDS report GPU work that makes no progress for that long\n"
         "  --hang-kill            and then end the command\n"
         "  --relay URL            stream the trace to an lttng-relayd, as in net://HOST\n"
         "  --max-size SIZE        keep only the newest calls, within SIZE (default: 512M)\n"
         "  --error-exitcode N     exit with N when the report has an error\n"
         "  --marks auto|on|off    auto (default) marks progress only where the driver's\n"
         "                         counters cannot tell; on uses marks alone, off neither\n"
         "  --cupti auto|on|off    record runtime calls and NVTX ranges; auto makes way for\n"
         "                         a profiler (default: off)\n"
         "  --kernel-times         record when each kernel ran; implies --cupti auto\n"
         "  --all-calls            record successful getters and polls too\n"
         "  -h, --help             print this help\n"
         "  --version              print the version");
}

static bool take_folder(const struct option_spec *spec, const char *value, char **error)
{
    if (g_str_equal(value, "-"))
        return FAIL(error, "-o takes a folder, not '-': a trace cannot go to standard output");
    return *value ? option_text(spec, value, error) : FAIL(error, "-o needs a folder name");
}

static bool take_parent(const struct option_spec *spec, const char *value, char **error)
{
    return *value ? option_text(spec, value, error) : FAIL(error, "--keep-in needs a folder name");
}

static bool take_file(const struct option_spec *spec, const char *value, char **error)
{
    if (g_str_equal(value, "-"))
        return FAIL(error, "--%s takes a file, not '-': standard output is the command's",
                    spec->name);
    return *value ? option_text(spec, value, error)
                  : FAIL(error, "--%s needs a file name", spec->name);
}

static bool add_suppressions(const struct option_spec *spec, const char *file, char **error)
{
    const char **files = spec->target;
    size_t count = g_strv_length((char **)files);
    if (count == SUPPRESS_FILES_MAX)
        return FAIL(error, "--suppress may be given at most %d times", SUPPRESS_FILES_MAX);
    files[count] = file;
    return *file || FAIL(error, "--suppress needs a file name");
}

static bool take_relay(const struct option_spec *spec, const char *value, char **error)
{
    return *value ? option_text(spec, value, error)
                  : FAIL(error, "--relay needs a URL, such as net://HOST");
}

static bool take_script(const struct option_spec *spec, const char *value, char **error)
{
    return value[strspn(value, " \t\n")] ? option_text(spec, value, error)
                                         : FAIL(error, "--on-error needs a command");
}

/* As in 512M, 1.5G or 2GiB. Each unit is 1,024 of the one before. */
static bool take_size(const struct option_spec *spec, const char *value, char **error)
{
    uint64_t *size = spec->target;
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

static bool take_seconds(const struct option_spec *spec, const char *value, char **error)
{
    double *seconds = spec->target;
    char *rest;
    *seconds = g_ascii_strtod(value, &rest);
    return (*seconds > 0 && *seconds <= HANG_TIMEOUT_MOST && (!*rest || g_str_equal(rest, "s"))) ||
           FAIL(error, "--hang-timeout takes a number of seconds above 0, not '%s'", value);
}

static bool settle_cupti(struct options *options, char **error)
{
    if (!options->cupti)
        options->cupti = options->kernel_times ? "auto" : "off";
    if (options->kernel_times && options->deep)
        return FAIL(error, "--kernel-times needs CUPTI, which would cost --mode deep its dump");
    return !options->kernel_times || !g_str_equal(options->cupti, "off") ||
           FAIL(error, "--kernel-times needs --cupti auto or on");
}

struct options options_default(void)
{
    return (struct options){
        .mode = "standard", .error_exitcode = -1, .marks = "auto", .max_size = MAX_SIZE_DEFAULT};
}

bool options_parse(int argc, char **argv, struct options *options, char **error)
{
    *options = options_default();
    const struct option_spec table[] = {
        {"output", take_folder, &options->output, .letter = 'o'},
        {"keep-in", take_parent, .target = &options->keep_in},
        {"mode", option_choice, &options->mode, CHOICES("light", "standard", "deep")},
        {"json", take_file, .target = &options->json},
        {"junit", take_file, .target = &options->junit},
        {"suppress", add_suppressions, .target = options->suppress},
        {"on-error", take_script, .target = &options->on_error},
        {"relay", take_relay, .target = &options->relay},
        {"max-size", take_size, .target = &options->max_size},
        {"hang-timeout", take_seconds, .target = &options->hang_timeout},
        {"hang-kill", .target = &options->hang_kill},
        {"error-exitcode", option_number, &options->error_exitcode, .most = UINT8_MAX},
        {"marks", option_choice, &options->marks, CHOICES("auto", "on", "off")},
        {"cupti", option_choice, &options->cupti, CHOICES("auto", "on", "off")},
        {"kernel-times", .target = &options->kernel_times},
        {"all-calls", .target = &options->all_calls},
        {"help", .target = &options->help, .letter = 'h'},
        {"version", .target = &options->version},
        {0},
    };
    int command;
    if (!option_table_read(table, OPTIONS_FIRST, argc, argv, &command, error))
        return false;
    options->deep = g_str_equal(options->mode, "deep");
    if (options->help || options->version)
        return true;
    if (command == argc)
        return FAIL(error, "no command to run");
    /* Without the separator, a mistyped or future subcommand would be run as a program. */
    if (!g_str_equal(argv[command - 1], "--"))
        return FAIL(error, "'%s' is not a subcommand; if it is a program to run, put -- before it",
                    argv[command]);
    options->command = argv + command;
    if (options->output && options->keep_in)
        return FAIL(error, "give -o or --keep-in, not both");
    if (options->hang_kill && options->hang_timeout <= 0)
        return FAIL(error, "--hang-kill needs --hang-timeout");
    return settle_cupti(options, error);
}
