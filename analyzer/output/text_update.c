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
    GString *update = g_string_new(NULL);
    g_string_printf(update, "earlier: the %s that was reported above, while the command ran\n",
                    finding->id);
    for (char **line = lines; *line; line++)
        if (!g_strv_contains((const char *const *)known, *line))
            g_string_append_printf(update, "%s\n", *line);
    return g_string_free(update, FALSE);
}
