/* cutrace inspect: lists a file's device code, and says whether it runs on a GPU. */
#include <stdlib.h>
#include <string.h>

#include "analyzer/binary/inspection.h"
#include "cli/commands/commands.h"
#include "cli/commands/gpu_query.h"
#include "common/error.h"
#include "common/ptx_versions.h"
#include "common/text.h"

static const int exit_statuses[] = {[ANSWER_NO_CODE] = 0,
                                    [ANSWER_RUNS] = 0,
                                    [ANSWER_UNKNOWN] = 3,
                                    [ANSWER_PARTLY] = 3,
                                    [ANSWER_DOES_NOT_RUN] = 1};

static const char usage[] =
    "Usage: cutrace inspect [--arch sm_NN]... [--format FORMAT] FILE\n"
    "List the device code in an executable, library, object, fat binary, cubin or PTX\n"
    "file, and say whether it runs on a GPU.\n"
    "\n"
    "  --arch sm_NN     the GPU to check for; repeatable (default: the GPUs present)\n"
    "  --format FORMAT  text (the default) or json\n"
    "  -h, --help       show this help\n"
    "\n"
    "Exit status: 0 if it runs or there is nothing to check, 1 if it does not run,\n"
    "3 if only part of it is known to run, 2 if the file cannot be read.\n";

static bool is_architecture(unsigned arch)
{
    static const unsigned older[] = {20, 21, 30, 32, 35, 37, 50, 52, 53, 60, 61,
                                     62, 70, 72, 75, 80, 86, 87, 88, 89, 90};
    for (size_t i = 0; i < G_N_ELEMENTS(older); i++)
        if (older[i] == arch)
            return true;
    /* The newest families still gain members. */
    return arch >= 100 && arch < 130;
}

/* Takes nvcc's "sm_90" and "sm_90a", CMake's "90" and nvidia-smi's "9.0". 0 for anything else. */
static unsigned parse_arch(const char *text)
{
    if (!g_regex_match_simple("^(sm_?|compute_)?[1-9][0-9]?\\.?[0-9][af]?$", text, G_REGEX_CASELESS,
                              0))
        return 0;
    unsigned arch = 0;
    for (; *text; text++)
        if (g_ascii_isdigit(*text))
            arch = arch * 10 + (unsigned)(*text - '0');
    return is_architecture(arch) ? arch : 0;
}

static void add_fit(GArray *fits, struct fit fit)
{
    for (unsigned i = 0; i < fits->len; i++) {
        const struct fit *known = &g_array_index(fits, struct fit, i);
        if (known->arch == fit.arch && g_strcmp0(known->gpu, fit.gpu) == 0)
            return;
    }
    g_array_append_val(fits, fit);
}

static bool take_arch(const struct option_spec *spec, const char *value, char **error)
{
    unsigned arch = parse_arch(value);
    if (!arch)
        return FAIL(error, "--arch takes one architecture such as sm_90, not '%s'", value);
    add_fit(spec->target, (struct fit){.arch = arch});
    return true;
}

/* Returns why there are none, or NULL. */
static const char *add_present_gpus(GArray *fits, struct gpus *gpus)
{
    gpus_query(GPUS_DEADLINE_MS, gpus);
    if (gpus->outcome != GPUS_LISTED)
        return gpus->problem;
    for (unsigned i = 0; i < gpus->count; i++)
        add_fit(fits, (struct fit){.arch = gpus->gpus[i].arch,
                                   .gpu = gpus->gpus[i].name,
                                   .newest_ptx = ptx_newest_for(gpus->driver_version)});
    return gpus->count ? NULL : "the driver shows none";
}

static int inspect(const char *path, const struct binary *binary, GArray *fits, bool json)
{
    struct gpus gpus;
    struct inspection inspection = {.path = path, .binary = binary};
    if (fits->len == 0 && binary_images(binary) > 0)
        inspection.no_gpu = add_present_gpus(fits, &gpus);

    enum answer worst = ANSWER_NO_CODE;
    for (unsigned i = 0; i < fits->len; i++) {
        struct fit *fit = &g_array_index(fits, struct fit, i);
        fit_judge(fit, binary);
        worst = MAX(worst, fit->answer);
    }
    inspection.fits = (const struct fit *)fits->data;
    inspection.fit_count = fits->len;
    (json ? inspection_write_json : inspection_write_text)(&inspection, stdout);
    return command_finish_output("inspect", exit_statuses[worst]);
}

int inspect_command(int argc, char **argv)
{
    g_autoptr(GArray) fits = g_array_new(false, false, sizeof(struct fit));
    const char *format = "text";
    const struct option_spec table[] = {
        {"arch", take_arch, .target = fits},
        {"format", option_choice, &format, CHOICES("text", "json")},
        {0},
    };
    int status = command_read_options(table, usage, &argc, &argv);
    if (status != COMMAND_GO_ON)
        return status;
    if (argc != 1)
        return command_fail("inspect", "name one file; see cutrace inspect --help");
    g_autofree char *error = NULL;
    struct binary *binary = binary_create(argv[0], &error);
    status = binary ? inspect(argv[0], binary, fits, g_str_equal(format, "json"))
                    : command_fail("inspect", "%s", error);
    binary_destroy(binary);
    return status;
}
