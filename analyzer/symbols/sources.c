#include "analyzer/symbols/sources.h"

#include <string.h>
#include <sys/stat.h>

#include "analyzer/symbols/statement.h"
#include "analyzer/symbols/symbols.h"
#include "common/json.h"
#include "common/read_file.h"
#include "format/time_units.h"

enum { SOURCE_FILE_MAX = 16 << 20, SOURCE_BYTES_MAX = 256 << 20 };

/* Between the trace's clock and a file system's. */
#define CLOCK_SLACK ((int64_t)(100 * MILLISECOND))

struct sources {
    struct arena *arena;
    char *unread;      /* the path of the stored lines, until they are wanted */
    json_t *known;     /* file -> line -> text, as in the trace's file */
    GHashTable *uses;  /* file -> the time of its first use */
    GHashTable *files; /* file -> a list of its lines, or NULL if it cannot be trusted */
    size_t bytes_read;
    bool is_local;
};

struct sources *sources_create(void)
{
    struct arena *arena = arena_create();
    struct sources *sources = ARENA_NEW(arena, struct sources);
    *sources = (struct sources){.arena = arena,
                                .known = json_object(),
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

static GPtrArray *read_lines(struct sources *sources, const char *file)
{
    size_t size;
    char *text = read_bounded(file, SOURCE_FILE_MAX, &size);
    if (!text)
        return NULL;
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

bool sources_save(struct sources *sources, const char *path, char **error)
{
    read_stored(sources);
    return !json_object_size(sources->known) ||
           json_store(sources->known, JSON_COMPACT | JSON_SORT_KEYS, path, "source lines", error);
}
