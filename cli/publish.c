#include "cli/publish.h"

#include "cli/files.h"
#include "cli/output.h"

bool publish_prepare(const struct options *options, char **error)
{
    return !options->json || output_check(options->json, error);
}

void publish_release_descriptors(const struct options *options)
{
    descriptors_release(options->json);
}

bool publish_has_files(const struct options *options)
{
    return options->json;
}

struct report *publish_analyse(const char *const *traces, size_t count, char **error)
{
    return report_create(traces, count, error);
}

void publish_text(const struct report *report)
{
    report_write_text(report, stderr);
}

bool publish_files(const struct options *options, const struct report *report, char **error)
{
    return !options->json || output_write(options->json, report_write_json, report, error);
}
