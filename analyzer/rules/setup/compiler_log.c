#include "analyzer/rules/setup/compiler_rejected.h"

#include <string.h>

#include "common/text.h"

enum { LINES_MAX = 3, LINE_LENGTH_MAX = 300 };

static bool is_error(const char *line)
{
    static const char *const summaries[] = {"detected in the compilation", "aborted due to errors",
                                            ": warning"};
    static const char *const marks[] = {"error", "ERROR", "Error", "fatal"};
    return HAS_ANY_PART(line, marks) && !HAS_ANY_PART(line, summaries);
}

const char *finding_note_compiler_log(struct finding *finding, const char *log)
{
    g_auto(GStrv) lines = g_strsplit(log, "\n", -1);
    bool has_errors = false;
    for (char **line = lines; *line; line++)
        has_errors |= is_error(g_strstrip(*line));
    const char *first = "";
    unsigned count = 0;
    for (char **line = lines; *line; line++) {
        if (!**line || (has_errors && !is_error(*line)) || ++count > LINES_MAX)
            continue;
        finding_note(finding, "log: %.*s", LINE_LENGTH_MAX, *line);
        if (count == 1)
            first = arena_text(finding->arena, *line);
    }
    if (count > LINES_MAX)
        finding_note(finding, "the JSON report has %u more line%s of the log", count - LINES_MAX,
                     plural(count - LINES_MAX));
    if (count)
        finding_detail(finding, "log", log);
    return first;
}
