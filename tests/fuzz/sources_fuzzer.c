/* A source file, which may be Inductor's output; and an entry of its cache. */
#include <glib.h>

#include "analyzer/symbols/inductor.h"
#include "analyzer/symbols/statement.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct arena *arena = arena_create();
    g_free(inductor_graph_key(data, size));
    const struct inductor_graph *graph = inductor_graph_parse(arena, data, size);

    g_autofree char *text = g_strndup(size ? (const char *)data : "", size);
    statement_blank_long_strings(text);
    g_auto(GStrv) split = g_strsplit(text, "\n", 64);
    GPtrArray *lines = arena_list(arena);
    for (char **line = split; *line; line++)
        g_ptr_array_add(lines, *line);
    for (guint i = 0; i < lines->len; i++) {
        g_autofree char *statement = statement_read((const char *const *)split + i, lines->len - i);
        g_assert(g_utf8_validate(statement, -1, NULL));
        g_assert(g_utf8_strlen(statement, -1) <= STATEMENT_WIDTH);
        inductor_find_origin(arena, graph, lines, i + 1);
    }
    arena_destroy(arena);
    return 0;
}
