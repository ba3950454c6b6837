/* What is left to say of a finding that was printed while the command ran. */
#include <string.h>

#include "analyzer/output/text.h"

char *text_of_update(const struct finding *finding, const char *text, const char *earlier)
{
    g_auto(GStrv) lines = g_strsplit(text, "\n", 0);
    g_auto(GStrv) known = g_strsplit(earlier, "\n", 0);
    /* The rest would mislead under a title that no longer holds. */
    if (g_strcmp0(lines[0], known[0]) != 0)
        return g_strdup(text);
    g_autoptr(GString) news = g_string_new(NULL);
    bool is_new = false;
    for (char **line = lines; *line; line++) {
        /* A traceback goes with the line above it. */
        if (!g_str_has_prefix(*line, TRACEBACK_INDENT))
            is_new = !g_strv_contains((const char *const *)known, *line);
        if (is_new)
            g_string_append_printf(news, "%s\n", *line);
    }
    if (!news->len)
        return g_strdup("");
    return g_strdup_printf("earlier: the %s that was reported above, while the command ran\n%s",
                           finding->id, news->str);
}
