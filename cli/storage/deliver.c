#include "cli/storage/deliver.h"

#include <glib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/storage/announced.h"
#include "cli/storage/report_file.h"
#include "common/error.h"
#include "common/file_tree.h"
#include "common/spinner.h"
#include "common/text.h"
#include "format/secrets.h"

/* Read before the command starts, and kept until we exit. */
static struct suppressions *suppressions;

/* A stream takes one report after the other, but in a file the second would replace the first. */
static bool is_one_file(const char *a, const char *b)
{
    struct stat first, second;
    if (stat(a, &first) == 0 && stat(b, &second) == 0)
        return S_ISREG(first.st_mode) && first.st_dev == second.st_dev &&
               first.st_ino == second.st_ino;
    g_autofree char *whole_a = g_canonicalize_filename(a, NULL);
    g_autofree char *whole_b = g_canonicalize_filename(b, NULL);
    return strcmp(whole_a, whole_b) == 0;
}

static bool check_output(const struct options *options, const char *path, char **error)
{
    if (!path)
        return true;
    for (const char *const *input = options->suppress; *input; input++)
        if (is_one_file(path, *input))
            return FAIL(error, "%s holds suppressions, so no report is written to it", path);
    return report_file_check(path, error);
}

bool deliver_prepare(const struct options *options, char **error)
{
    if (options->json && options->junit && is_one_file(options->json, options->junit))
        return FAIL(error, "--json and --junit name the same file, %s", options->json);
    if (!check_output(options, options->json, error) ||
        !check_output(options, options->junit, error))
        return false;
    g_autofree char *problem = NULL;
    suppressions = suppressions_create(options->suppress, &problem);
    return suppressions || FAIL(error, "%s", problem);
}

void deliver_release_descriptors(const struct options *options)
{
    descriptors_release((const char *[]){options->json, options->junit}, 2);
}

bool deliver_has_files(const struct options *options)
{
    return options->json || options->junit;
}

const struct suppressions *deliver_suppressions(void)
{
    return suppressions;
}

struct report *deliver_analyse(const char *const *traces, size_t count, char **error)
{
    return report_create_with(traces, count, suppressions, error);
}

struct report *deliver_analyse_run(const char *trace, char **error)
{
    return report_create_for_run(trace, suppressions, error);
}

void deliver_complaint(const char *message)
{
    g_autofree char *text = printable_masked(message);
    progress_stop();
    fprintf(stderr, "cutrace: %s\n", text);
}

static void withdraw(const char *path, void (*format)(const struct report *, FILE *),
                     const struct report *report)
{
    if (path && report_file_holds_report(path) && !report_file_write(path, format, report, NULL))
        unlink(path);
}

void deliver_withdraw(const struct options *options, const char *reason)
{
    g_autofree char *masked = secrets_mask_string(g_strdup(reason));
    struct report *report = report_create_unknown(masked, "", NO_WAIT_STATUS);
    withdraw(options->json, report_write_json, report);
    withdraw(options->junit, report_write_junit, report);
    report_destroy(report);
}

void deliver_text(const struct report *report)
{
    progress_stop();
    g_autoptr(GHashTable) earlier = announced_texts();
    if (report_should_print(report))
        report_write_text_after(report, earlier, stderr);
    else
        report_write_suppressed(report, stderr);
}

bool deliver_files(const struct options *options, const struct report *report, char **error)
{
    bool json =
        !options->json || report_file_write(options->json, report_write_json, report, error);
    bool junit =
        !options->junit || report_file_write(options->junit, report_write_junit, report, error);
    return json && junit;
}
