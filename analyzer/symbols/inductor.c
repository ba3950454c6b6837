#include "analyzer/symbols/inductor.h"

#include <glob.h>
#include <string.h>
#include <unistd.h>

#include "common/read_file.h"
#include "common/text.h"

enum { KEY_LENGTH = 52, ENTRY_HEAD = 1024, ENTRIES_MAX = 20000, ENTRY_BYTES_MAX = 256 << 20 };

/* Between a call and the comment on it, a line or two get the stream. */
enum { COMMENT_DISTANCE = 3 };

#define OPERATORS_LABEL "Original ATen: ["

struct inductor {
    struct arena *arena;
    GHashTable *caches;  /* the folders that have been listed */
    GHashTable *entries; /* the name of an output -> the path of its entry */
    GHashTable *graphs;  /* the path of an entry -> struct inductor_graph */
};

/* CACHE/ab/cab....py, wherever TORCHINDUCTOR_CACHE_DIR puts the cache. */
bool inductor_is_output(const char *file)
{
    const char *name = file_name(file);
    return *name == 'c' && strspn(name, G_CSET_a_2_z G_CSET_DIGITS) == KEY_LENGTH &&
           strcmp(name + KEY_LENGTH, ".py") == 0;
}

struct inductor *inductor_create(struct arena *arena)
{
    struct inductor inductor = {arena, arena_table(arena, g_str_hash, g_str_equal),
                                arena_table(arena, g_str_hash, g_str_equal),
                                arena_table(arena, g_str_hash, g_str_equal)};
    return arena_copy(arena, &inductor, sizeof inductor);
}

static void note_entry(struct inductor *inductor, const char *path)
{
    int file = open_regular(path);
    if (file < 0)
        return;
    char head[ENTRY_HEAD];
    ssize_t size = read(file, head, sizeof head);
    close(file);
    char *key = size > 0 ? inductor_graph_key(head, (size_t)size) : NULL;
    if (key)
        g_hash_table_insert(inductor->entries, arena_adopt(inductor->arena, key, g_free),
                            (void *)arena_text(inductor->arena, path));
}

/* An entry is named after the graph that went in, so its output is known only from its contents. */
static void list_entries(struct inductor *inductor, const char *cache)
{
    if (!g_hash_table_add(inductor->caches, (void *)arena_text(inductor->arena, cache)))
        return;
    g_autofree char *pattern = g_build_filename(cache, "fxgraph/*/*/*", NULL);
    glob_t found = {0};
    if (glob(pattern, GLOB_NOESCAPE | GLOB_NOSORT, NULL, &found) == 0)
        for (size_t i = 0; i < MIN(found.gl_pathc, ENTRIES_MAX); i++)
            note_entry(inductor, found.gl_pathv[i]);
    globfree(&found);
}

const struct inductor_graph *inductor_find_graph(struct inductor *inductor, const char *file)
{
    g_autofree char *folder = g_path_get_dirname(file), *cache = g_path_get_dirname(folder);
    g_autofree char *key = g_strndup(file_name(file), KEY_LENGTH);
    list_entries(inductor, cache);
    const char *path = g_hash_table_lookup(inductor->entries, key);
    struct inductor_graph *graph = path ? g_hash_table_lookup(inductor->graphs, path) : NULL;
    size_t size;
    g_autofree char *pickle = path && !graph ? read_bounded(path, ENTRY_BYTES_MAX, &size) : NULL;
    if (pickle) {
        graph = inductor_graph_parse(inductor->arena, pickle, size);
        g_hash_table_insert(inductor->graphs, (void *)path, graph);
    }
    return graph;
}

static const char *line_at(const GPtrArray *lines, guint index)
{
    const char *line = lines->pdata[index];
    return line + strspn(line, " ");
}

/* "# Topologically Sorted Source Nodes: [h], Original ATen: [aten.embedding]", or NULL. */
static const char *comment_on_call(const GPtrArray *lines, guint call)
{
    for (guint i = call; i-- > 0 && call - i <= COMMENT_DISTANCE;) {
        const char *line = line_at(lines, i);
        if (*line == '#' && strstr(line, OPERATORS_LABEL))
            return line;
        if (*line != '#' && !strstr(line, "get_raw_stream(") && !strstr(line, "numel = "))
            break;
    }
    return NULL;
}

static void add_operators(struct arena *arena, GPtrArray *operators, const char *comment)
{
    const char *start = strstr(comment, OPERATORS_LABEL) + strlen(OPERATORS_LABEL);
    g_autofree char *list = g_strndup(start, strcspn(start, "]"));
    g_auto(GStrv) names = g_strsplit(list, ", ", 0);
    for (char **name = names; *name; name++) {
        GString *text = g_string_new(*name);
        g_string_replace(text, ".", "::", 1);
        g_ptr_array_add(operators, (void *)arena_string(arena, text));
    }
}

/* The line of `KERNEL = async_compile...`, for a call such as `KERNEL.run(...)`; or 0. */
static guint find_definition(const GPtrArray *lines, guint call)
{
    const char *text = line_at(lines, call);
    size_t length = strcspn(text, ".( ");
    for (guint i = 0; length && i < call; i++)
        if (strncmp(lines->pdata[i], text, length) == 0 &&
            g_str_has_prefix((char *)lines->pdata[i] + length, " = async_compile."))
            return i;
    return 0;
}

static gboolean is_same_line(const void *left, const void *right)
{
    const struct graph_line *a = left, *b = right;
    return a->number == b->number && strcmp(a->file, b->file) == 0;
}

/* Only these can go out of bounds on bad data. */
static bool takes_indices(const char *node)
{
    static const char *const names[] = {".embedding.", ".index",  ".gather.",
                                        ".scatter",    "_index.", "_index_put"};
    g_autofree char *target = g_strndup(node, strcspn(node, "("));
    return HAS_ANY_PART(target, names);
}

/* From the comments above a definition, such as "#   %relu : ... = call_function[target=...". */
static void add_nodes(GPtrArray *found, const struct inductor_graph *graph, const GPtrArray *lines,
                      guint first, bool indexing)
{
    for (guint i = first; *line_at(lines, i) == '#'; i++) {
        const char *node = strchr(lines->pdata[i], '%');
        if (!node || !strstr(node, "call_function[") || takes_indices(node) != indexing)
            continue;
        g_autofree char *name = g_strndup(node + 1, strcspn(node + 1, " "));
        const struct graph_line *line = g_hash_table_lookup(graph->nodes, name);
        if (line && !g_ptr_array_find_with_equal_func(found, line, is_same_line, NULL))
            g_ptr_array_add(found, (void *)line);
    }
}

static const struct graph_line *last_line_of_call(const struct inductor_graph *graph,
                                                  unsigned number)
{
    const struct graph_line *line = NULL;
    FOR_EACH (const struct graph_span, span, graph->spans)
        if (span->from <= number)
            line = span->line;
    return line;
}

/*
 * Kernels with the same code are defined once, under the comments of the first. Those serve a later
 * call if it ends on one of their lines, as in the next layer of a model.
 */
static void add_lines(GPtrArray *found, const struct inductor_graph *graph, const GPtrArray *lines,
                      unsigned number, const char *comment)
{
    guint first = find_definition(lines, number - 1);
    bool is_first_use = false;
    while (first && *line_at(lines, first - 1) == '#')
        is_first_use |= g_strcmp0(line_at(lines, --first), comment) == 0;
    if (first) {
        add_nodes(found, graph, lines, first, true);
        add_nodes(found, graph, lines, first, false);
    }
    const struct graph_line *last = last_line_of_call(graph, number);
    if ((is_first_use && found->len) ||
        (last && g_ptr_array_find_with_equal_func(found, last, is_same_line, NULL)))
        return;
    g_ptr_array_set_size(found, 0);
    if (last)
        g_ptr_array_add(found, (void *)last);
}

struct inductor_origin inductor_find_origin(struct arena *arena, const struct inductor_graph *graph,
                                            const GPtrArray *lines, unsigned number)
{
    struct inductor_origin origin = {arena_list(arena), arena_list(arena)};
    if (!number || number > lines->len)
        return origin;
    const char *comment = comment_on_call(lines, number - 1);
    if (comment)
        add_operators(arena, origin.operators, comment);
    if (graph)
        add_lines(origin.lines, graph, lines, number, comment);
    return origin;
}
