/* cutrace doctor: checks the driver, the GPUs, the libraries and tracing. */
#include <glib.h>
#include <string.h>

#include "cli/commands/commands.h"
#include "cli/commands/doctor_checks.h"
#include "common/json.h"
#include "common/text.h"

enum { EXIT_PROBLEMS = 1, OTHERS_SHOWN = 2 };

static const char usage[] =
    "Usage: cutrace doctor [--format text|json]\n"
    "Check the driver, the GPUs, the toolkits, which copy of each CUDA library a program would\n"
    "get from this shell, and whether tracing can start. Each problem comes with its fix.\n"
    "\n"
    "  --format FORMAT  text (the default), or json, which lists every library and copy\n"
    "\n"
    "Exit status: 0 if nothing is wrong, 1 if something is, 2 for a wrong option.\n";

G_GNUC_PRINTF(2, 3) static void put(const char *label, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *line = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_autofree char *whole = g_strdup_printf("%-*s%s", label ? 15 : 0, label ? label : "", line);
    g_autofree char *safe = printable(whole);
    puts(safe);
}

static const char *text_at(const json_t *object, const char *key, const char *otherwise)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text && *text ? text : otherwise;
}

static void put_copy(const char *label, const char *lead, const json_t *copy, const char *reason)
{
    bool stub = json_is_true(json_object_get(copy, "stub"));
    put(label, "%s%s (%s, %s%s%s)", lead, text_at(copy, "path", ""),
        stub ? "stub" : text_at(copy, "version", "version unknown"), text_at(copy, "origin", ""),
        reason ? ", by " : "", reason ? reason : "");
}

static void put_driver(const json_t *doctor_checks)
{
    const json_t *driver = json_object_get(doctor_checks, "driver");
    g_autofree char *lead = g_strdup_printf("CUDA %s, ", text_at(driver, "cuda", "unknown"));
    if (json_is_object(driver))
        put_copy("driver", lead, driver, text_at(driver, "reason", NULL));
    else
        put("driver", "none");
    put("kernel module", "%s", text_at(doctor_checks, "kernel_module", "not seen"));
    const char *counters = text_at(doctor_checks, "counters", "");
    put("counters", "%s%s", counters,
        g_str_equal(counters, "expected") ? ": launches need no marks"
        : g_str_equal(counters, "untried")
            ? " with this driver; they are used if they pass their checks"
            : " without the kernel module");
    const char *record = text_at(doctor_checks, "fault_record", "");
    put("fault record", "%s%s", record,
        g_str_equal(record, "expected")  ? ": a report gives a fault's address"
        : g_str_equal(record, "untried") ? " with this kernel module; it is used if its layout fits"
                                         : " without the kernel module: a report has no address");
}

static void put_gpus(const json_t *doctor_checks)
{
    size_t i;
    const json_t *gpus = json_object_get(doctor_checks, "gpus"), *gpu;
    json_array_foreach (gpus, i, gpu) {
        g_autofree char *memory = format_size(json_integer_value(json_object_get(gpu, "memory")));
        put(i ? "" : "GPUs", "%zu: %s, %s, %s", i, text_at(gpu, "name", ""),
            text_at(gpu, "arch", ""), memory);
    }
    if (!json_array_size(gpus))
        put("GPUs", "none");
    if (json_is_string(json_object_get(doctor_checks, "visible_devices")))
        put("", "CUDA_VISIBLE_DEVICES=%s hides %lld", text_at(doctor_checks, "visible_devices", ""),
            json_integer_value(json_object_get(doctor_checks, "hidden_gpus")));
}

static void put_toolkits(const json_t *toolkits)
{
    size_t i;
    const json_t *toolkit;
    json_array_foreach (toolkits, i, toolkit)
        put(i ? "" : "toolkits", "%s (%s)", text_at(toolkit, "path", ""),
            text_at(toolkit, "version", "version unknown"));
    if (!json_array_size(toolkits))
        put("toolkits", "none");
}

/* The others are parts of these, or seldom at fault. */
static bool is_shown(const char *family)
{
    static const char *const shown[] = {"cuda",     "cudart", "cublas", "cudnn",     "cufft",
                                        "cusparse", "cupti",  "nccl",   "nvJitLink", "nvidia-ml",
                                        "nvrtc",    "nvvm",   NULL};
    return g_strv_contains(shown, family);
}

static void put_libraries(const json_t *libraries)
{
    size_t i, left_out = 0;
    const json_t *library;
    json_array_foreach (libraries, i, library) {
        const char *family = text_at(library, "family", "");
        const json_t *winner = json_object_get(library, "winner");
        const json_t *others = json_object_get(library, "others");
        size_t count = json_array_size(others);
        if (!is_shown(family)) {
            left_out += count + json_is_object(winner);
            continue;
        }
        if (json_is_object(winner))
            put_copy(family, "", winner, text_at(library, "reason", NULL));
        for (size_t other = 0; other < MIN(count, OTHERS_SHOWN); other++)
            put_copy(json_is_object(winner) || other ? "" : family,
                     json_is_object(winner) ? "  over " : "not searched: ",
                     json_array_get(others, other), NULL);
        left_out += count - MIN(count, OTHERS_SHOWN);
    }
    if (!json_array_size(libraries))
        put("libraries", "none");
    if (left_out)
        put("", "--format json lists %zu more", left_out);
}

static void put_release(const char *label, const json_t *release)
{
    put(label, "%s%s", text_at(release, "version", "not found"),
        json_is_false(json_object_get(release, "tested"))
            ? ", a series that this cutrace has not been tested with"
            : "");
}

static void put_text(const json_t *doctor_checks)
{
    put_driver(doctor_checks);
    put_gpus(doctor_checks);
    put_toolkits(json_object_get(doctor_checks, "toolkits"));
    put_libraries(json_object_get(doctor_checks, "libraries"));
    put_release("LTTng", json_object_get(doctor_checks, "lttng"));
    put_release("Babeltrace", json_object_get(doctor_checks, "babeltrace"));
    put("tracing",
        json_is_true(json_object_get(doctor_checks, "tracing")) ? "works" : "cannot start");
    putchar('\n');
    size_t i;
    const json_t *problems = json_object_get(doctor_checks, "problems"), *problem;
    json_array_foreach (problems, i, problem) {
        put(NULL, "error[%s]: %s", text_at(problem, "id", ""), text_at(problem, "title", ""));
        put(NULL, "  help: %s", text_at(problem, "help", ""));
    }
    if (!json_array_size(problems))
        puts("no problem found");
}

int doctor_command(int argc, char **argv)
{
    const char *format = "text";
    const struct option_spec table[] = {
        {"format", option_choice, &format, CHOICES("text", "json")},
        {0},
    };
    int status = command_read_options(table, usage, &argc, &argv);
    if (status != COMMAND_GO_ON)
        return status;
    if (argc > 0)
        return command_fail("doctor", "unexpected argument '%s'; see cutrace doctor --help",
                            argv[0]);

    json_t *doctor_checks = doctor_checks_create();
    if (g_str_equal(format, "json")) {
        json_write(doctor_checks, stdout);
    } else {
        put_text(doctor_checks);
    }
    bool healthy = !json_array_size(json_object_get(doctor_checks, "problems"));
    doctor_checks_destroy(doctor_checks);
    return command_finish_output("doctor", healthy ? 0 : EXIT_PROBLEMS);
}
