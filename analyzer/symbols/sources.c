#include "analyzer/symbols/sources.h"

#include <string.h>
#include <sys/stat.h>

#include "analyzer/symbols/inductor.h"
#include "analyzer/symbols/statement.h"
#include "analyzer/symbols/symbols.h"
#include "common/json.h"
#include "common/read_file.h"
#include "format/time_units.h"

enum { SOURCE_FILE_MAX = 16 << 20, SOURCE_BYTES_MAX = 256 << 20 };

/* In the stored file, beside the paths: "FILE:LINE" of Inductor's output -> its origin. */
#define COMPILED_KEY "torch.compile"

/* Between the trace's clock and a file system's. */
#define CLOCK_SLACK ((int64_t)(100 * MILLISECOND))

struct sources {
    struct arena *arena;
    char *unread;      /* the path of the stored lines, until they are wanted */
    json_t *known;     /* file -> line -> text, as in the trace's file */
    GHashTable *uses;  /* file -> the time of its first use */
    GHashTable *files; /* file -> a list of its lines, or NULL if it cannot be trusted */
    struct inductor *inductor;
    size_t bytes_read;
    bool is_local;
};

struct sources *sources_create(void)
{
    struct arena *arena = arena_create();
    struct sources *sources = ARENA_NEW(arena, struct sources);
    *sources = (struct sources){.arena = arena,
                                .known = json_object(),
                                .inductor = inductor_create(arena),
                                .uses = arena_table(arena, g_str_hash, g_str_equal),
                                .files = arena_table(arena, g_str_hash, g_str_equal)};
    return sources;
}

void sources_destroy(struct sources *sources)
{
    if (!sources)
        return;
    g_free(sources->unread);
    json_decref(sources->known);
    arena_destroy(sources->arena);
}

void sources_set_path(struct sources *sources, const char *path)
{
    g_free(sources->unread);
    sources->unread = g_strdup(path);
}

static void read_stored(struct sources *sources)
{
    g_autofree char *path = g_steal_pointer(&sources->unread);
    json_t *stored = path ? read_json(path, NULL) : NULL;
    json_object_update(sources->known, stored);
    json_decref(stored);
}

void sources_trust_local_files(struct sources *sources)
{
    sources->is_local = true;
}

void sources_note_use(struct sources *sources, const char *file, int64_t nanoseconds)
{
    int64_t *first = g_hash_table_lookup(sources->uses, file);
    if (first)
        *first = MIN(*first, nanoseconds);
    else
        g_hash_table_insert(sources->uses, (void *)arena_text(sources->arena, file),
                            arena_copy(sources->arena, &nanoseconds, sizeof nanoseconds));
}

static int64_t modified(const char *path)
{
    struct stat status;
    if (stat(path, &status) != 0)
        return 0;
    return status.st_mtim.tv_sec * (int64_t)SECOND + status.st_mtim.tv_nsec;
}

/* People edit a script while it trains, and a source file after they have built it. */
static bool is_unchanged(const struct sources *sources, const struct frame *frame, const char *path)
{
    const int64_t *used = g_hash_table_lookup(sources->uses, frame->file);
    return modified(path) - CLOCK_SLACK <= (used ? *used : modified(frame->object));
}

/* As UTF-8 with plain line ends. Python lets a comment at the top name another encoding. */
static char *decode(const char *bytes, size_t size)
{
    g_autoptr(GRegex) comment =
        g_regex_new("^(?:.*\n)?[ \t]*#.*coding[:=][ \t]*([-\\w.]+)", G_REGEX_RAW, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    g_autofree char *name = NULL, *converted = NULL;
    if (!g_utf8_validate(bytes, -1, NULL) && g_regex_match(comment, bytes, 0, &match)) {
        name = g_match_info_fetch(match, 1);
        converted = g_convert(bytes, (gssize)size, "UTF-8",
                              strcmp(name, "latin-1") ? name : "latin1", NULL, NULL, NULL);
    }
    static const char mark[] = "\xef\xbb\xbf";
    GString *text = g_string_new(
        converted ? converted : bytes + (g_str_has_prefix(bytes, mark) ? strlen(mark) : 0));
    for (char *at = text->str; (at = strchr(at, '\r')); at++)
        *at = at[1] == '\n' ? '\r' : '\n';
    return g_string_free(text, FALSE);
}

static GPtrArray *read_lines(struct sources *sources, const char *file)
{
    size_t size;
    g_autofree char *bytes = read_bounded(file, SOURCE_FILE_MAX, &size);
    if (!bytes)
        return NULL;
    char *text = decode(bytes, size);
    statement_blank_long_strings(text);
    sources->bytes_read += size;
    GPtrArray *lines = arena_list(sources->arena);
    for (char *rest = arena_adopt(sources->arena, text, g_free); rest;)
        g_ptr_array_add(lines, strsep(&rest, "\n"));
    return lines;
}

static const GPtrArray *local_lines(struct sources *sources, const struct frame *frame)
{
    void *lines = NULL;
    if (!sources->is_local)
        return NULL;
    g_autofree char *path = g_build_filename(frame->folder ? frame->folder : "", frame->file, NULL);
    if (*path != '/' || g_hash_table_lookup_extended(sources->files, path, NULL, &lines))
        return lines;
    if (sources->bytes_read < SOURCE_BYTES_MAX && is_unchanged(sources, frame, path))
        lines = read_lines(sources, path);
    g_hash_table_insert(sources->files, (void *)arena_text(sources->arena, path), lines);
    return lines;
}

const char *sources_statement(struct sources *sources, const struct frame *frame)
{
    if (!frame->line || !g_utf8_validate(frame->file, -1, NULL))
        return NULL;
    read_stored(sources);
    char number[16];
    g_snprintf(number, sizeof number, "%u", frame->line);
    json_t *of_file = json_object_get(sources->known, frame->file);
    const GPtrArray *lines = json_object_get(of_file, number) ? NULL : local_lines(sources, frame);
    if (lines && frame->line <= lines->len) {
        if (!json_is_object(of_file))
            json_object_set_new(sources->known, frame->file, of_file = json_object());
        g_autofree char *statement = statement_read(
            (const char *const *)lines->pdata + frame->line - 1, lines->len - frame->line + 1);
        json_object_set_new(of_file, number, json_text(statement));
    }
    const char *text = json_string_value(json_object_get(of_file, number));
    return text && *text ? text : NULL;
}

static bool begins_with_code(const GPtrArray *lines, int64_t number, const char *code)
{
    if (number < 1 || number > lines->len || !*code)
        return false;
    const char *text = lines->pdata[number - 1];
    return g_str_has_prefix(text + strspn(text, " \t"), code);
}

/* The cache outlives edits that leave the graph alone, so the code may have moved, or gone. */
static unsigned current_number(struct sources *sources, const struct graph_line *line, int64_t used)
{
    sources_note_use(sources, line->file, used);
    const GPtrArray *lines = local_lines(sources, &(struct frame){.file = line->file});
    if (!lines || begins_with_code(lines, line->number, line->code))
        return lines ? line->number : 0;
    unsigned found = 0, count = 0;
    for (unsigned number = 1; number <= lines->len; number++)
        if (begins_with_code(lines, number, line->code) && !count++)
            found = number;
    return count == 1 ? found : 0;
}

static json_t *find_origin(struct sources *sources, const struct frame *frame)
{
    const GPtrArray *lines = local_lines(sources, frame);
    const int64_t *used = g_hash_table_lookup(sources->uses, frame->file);
    if (!lines || !used)
        return NULL;
    struct inductor_origin origin = inductor_find_origin(
        sources->arena, inductor_find_graph(sources->inductor, frame->file), lines, frame->line);
    json_t *operators = json_array(), *frames = json_array();
    FOR_EACH (const char, name, origin.operators)
        json_array_append_new(operators, json_text(name));
    FOR_EACH (const struct graph_line, line, origin.lines) {
        unsigned number = current_number(sources, line, *used);
        if (number)
            json_array_append_new(frames, json_pack("{sssssi}", "file", line->file, "function",
                                                    line->function, "line", (int)number));
    }
    return json_pack("{soso}", "operators", operators, "frames", frames);
}

static const json_t *known_origin(struct sources *sources, const struct frame *frame)
{
    read_stored(sources);
    g_autofree char *key = g_strdup_printf("%s:%u", frame->file, frame->line);
    json_t *all = json_object_get(sources->known, COMPILED_KEY);
    json_t *origin = json_object_get(all, key) ? NULL : find_origin(sources, frame);
    if (origin && !json_is_object(all))
        json_object_set_new(sources->known, COMPILED_KEY, all = json_object());
    if (origin)
        json_object_set_new(all, key, origin);
    return json_object_get(all, key);
}

const struct compiled_from *sources_compiled_from(struct sources *sources,
                                                  const struct frame *frame)
{
    const json_t *origin = inductor_is_output(frame->file) ? known_origin(sources, frame) : NULL;
    if (!origin)
        return NULL;
    struct arena *arena = sources->arena;
    struct compiled_from from = {arena_list(arena), arena_list(arena)};
    size_t i;
    const json_t *item;
    json_array_foreach (json_object_get(origin, "operators"), i, item)
        if (json_is_string(item))
            g_ptr_array_add(from.operators, (void *)arena_text(arena, json_string_value(item)));
    json_array_foreach (json_object_get(origin, "frames"), i, item) {
        struct frame line = {.symbol = "",
                             .function = arena_text(arena, json_text_at(item, "function")),
                             .file = arena_text(arena, json_text_at(item, "file")),
                             .line = (unsigned)json_integer_value(json_object_get(item, "line")),
                             .object = "",
                             .is_script = true};
        g_ptr_array_add(from.frames, arena_copy(arena, &line, sizeof line));
        sources_statement(sources, &line); /* so that it is stored too */
    }
    return from.operators->len || from.frames->len ? arena_copy(arena, &from, sizeof from) : NULL;
}

bool sources_save(struct sources *sources, const char *path, char **error)
{
    read_stored(sources);
    return !json_object_size(sources->known) ||
           json_store(sources->known, JSON_COMPACT | JSON_SORT_KEYS, path, "source lines", error);
}
