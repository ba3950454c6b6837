#include "analyzer/symbols/symbols.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "analyzer/symbols/object_file.h"
#include "common/input_limits.h"
#include "common/json.h"
#include "common/read_file.h"
#include "common/text.h"

struct store {
    struct arena *arena;
    json_t *known;        /* "BUILD-ID PATH" -> offset -> frames, as in the trace's file */
    GHashTable *files;    /* key -> struct object_file, or NULL if this machine lacks it */
    GHashTable *resolved; /* key and offset -> list of struct frame */
    GHashTable *loaded;   /* the texts of files that had nothing but build ids */
};

struct symbols {
    struct store *own;    /* objects without a build id, which differ between machines */
    struct store *shared; /* the others */
    GHashTable *keys;     /* struct event_object -> its key in a store */
    struct sources *sources;
    bool just_recorded; /* so a file without a build id is still the one that ran */
};

enum { LOADED_MAX = 8 };

static struct store *store_create(void)
{
    struct arena *arena = arena_create();
    struct store *store = g_rc_box_new(struct store);
    *store = (struct store){.arena = arena,
                            .known = json_object(),
                            .files = arena_table(arena, g_str_hash, g_str_equal),
                            .resolved = arena_table(arena, g_str_hash, g_str_equal),
                            .loaded = arena_table(arena, g_str_hash, g_str_equal)};
    return store;
}

static void store_deinit(void *data)
{
    struct store *store = data;
    json_decref(store->known);
    arena_destroy(store->arena);
}

static struct store *store_of(const struct symbols *symbols, const char *key)
{
    return *key && *key != ' ' ? symbols->shared : symbols->own;
}

struct symbols *symbols_create(void)
{
    struct symbols *symbols = g_new(struct symbols, 1);
    *symbols = (struct symbols){store_create(), store_create(), g_hash_table_new(NULL, NULL),
                                sources_create(), false};
    return symbols;
}

void symbols_destroy(struct symbols *symbols)
{
    if (!symbols)
        return;
    g_rc_box_release_full(symbols->own, store_deinit);
    g_rc_box_release_full(symbols->shared, store_deinit);
    g_hash_table_unref(symbols->keys);
    sources_destroy(symbols->sources);
    g_free(symbols);
}

struct sources *symbols_sources(const struct symbols *symbols)
{
    return symbols->sources;
}

void symbols_share(struct symbols *symbols, const struct symbols *with)
{
    g_rc_box_release_full(symbols->shared, store_deinit);
    symbols->shared = g_rc_box_acquire(with->shared);
}

bool symbols_load(struct symbols *symbols, const char *path)
{
    size_t size;
    g_autofree char *text = read_bounded(path, JSON_FILE_MAX, &size);
    if (!text)
        return errno == ENOENT;
    struct store *shared = symbols->shared;
    if (g_hash_table_contains(shared->loaded, text))
        return true;
    json_t *stored = json_loadb(text, size, 0, NULL), *offsets;
    bool ok = json_is_object(stored);
    const char *key;
    json_object_foreach(stored, key, offsets)
    {
        json_t *known = store_of(symbols, key)->known;
        if (json_object_update_missing(json_object_get(known, key), offsets) != 0 &&
            json_is_object(offsets))
            json_object_set(known, key, offsets);
    }
    json_decref(stored);
    if (ok && !json_object_size(symbols->own->known) &&
        g_hash_table_size(shared->loaded) < LOADED_MAX)
        g_hash_table_add(shared->loaded,
                         arena_adopt(shared->arena, g_steal_pointer(&text), g_free));
    return ok;
}

static const char *object_key(struct symbols *symbols, const struct event_object *object)
{
    const char *key = g_hash_table_lookup(symbols->keys, object);
    if (key)
        return key;
    GString *text = g_string_new(NULL);
    for (uint32_t i = 0; i < object->build_id.count; i++)
        g_string_append_printf(text, "%02x", object->build_id.data[i]);
    g_autofree char *path = printable(object->path);
    g_string_append_printf(text, " %s", path);
    key = arena_string(symbols->own->arena, text);
    g_hash_table_insert(symbols->keys, (void *)object, (void *)key);
    return key;
}

static uint64_t offset_of(const struct address *address)
{
    return address->value - (address->object ? address->object->bias : 0);
}

static char *offset_key(const struct address *address)
{
    return g_strdup_printf("%#" PRIx64, offset_of(address));
}

void symbols_remember(struct symbols *symbols, const struct address *address, json_t *frames)
{
    const char *key = object_key(symbols, address->object);
    json_t *known = store_of(symbols, key)->known;
    if (!json_is_object(json_object_get(known, key)))
        json_object_set_new(known, key, json_object());
    g_autofree char *offset = offset_key(address);
    json_object_set_new(json_object_get(known, key), offset, frames);
}

static void destroy_file(void *file)
{
    object_file_destroy(file);
}

static struct object_file *local_file(struct symbols *symbols, const struct event_object *object)
{
    const char *key = object_key(symbols, object);
    struct store *store = store_of(symbols, key);
    void *file = NULL;
    if (g_hash_table_lookup_extended(store->files, key, NULL, &file))
        return file;
    if (object->build_id.count || symbols->just_recorded)
        file = object_file_create(object->path, object->build_id);
    g_hash_table_insert(store->files, (void *)arena_text(store->arena, key), file);
    return arena_adopt(store->arena, file, destroy_file);
}

static const json_t *look_up(struct symbols *symbols, const struct address *address)
{
    if (!address->object)
        return NULL;
    g_autofree char *offset = offset_key(address);
    const char *key = object_key(symbols, address->object);
    json_t *frames = json_object_get(json_object_get(store_of(symbols, key)->known, key), offset);
    struct object_file *file = frames ? NULL : local_file(symbols, address->object);
    if (file) {
        /* A return address may already belong to the next line, or the next function. */
        frames = object_file_frames(file, offset_of(address) - 1);
        symbols_remember(symbols, address, frames);
    }
    return frames;
}

static const char *member_text(struct arena *arena, const json_t *object, const char *name)
{
    const char *text = json_string_value(json_object_get(object, name));
    return arena_text(arena, text ? text : "");
}

/* Julia calls a function `julia_scale_1234`, or `scale;` where it is inlined. */
static char *julia_name(const char *symbol)
{
    static const char *const prefixes[] = {"julia_", "japi1_", "japi3_"};
    const char *number = strrchr(symbol, '_');
    if (!HAS_ANY_PREFIX(symbol, prefixes) || number < symbol + strlen(prefixes[0]))
        return g_strndup(symbol, strcspn(symbol, ";"));
    symbol += strlen(prefixes[0]);
    return g_strndup(symbol, (size_t)(number - symbol));
}

const GPtrArray *symbols_resolve(struct symbols *symbols, const struct address *address)
{
    const char *object = address->object ? object_key(symbols, address->object) : "";
    struct store *store = store_of(symbols, object);
    struct arena *arena = store->arena;
    g_autofree char *key = g_strdup_printf("%" PRIx64 " %s", offset_of(address), object);
    GPtrArray *frames = g_hash_table_lookup(store->resolved, key);
    if (frames)
        return frames;
    frames = arena_list(arena);
    const json_t *known = look_up(symbols, address);
    for (size_t i = 0; i < MAX(json_array_size(known), 1); i++) {
        const json_t *source = json_array_get(known, i);
        struct frame *frame = ARENA_NEW(arena, struct frame);
        frame->symbol = member_text(arena, source, "symbol");
        frame->file = member_text(arena, source, "file");
        frame->is_julia = g_str_has_suffix(frame->file, ".jl");
        frame->function = arena_adopt(arena,
                                      frame->is_julia ? julia_name(frame->symbol)
                                                      : demangle_without_parameters(frame->symbol),
                                      g_free);
        frame->folder = member_text(arena, source, "folder");
        frame->line = (unsigned)json_integer_value(json_object_get(source, "line"));
        frame->object = arena_text(arena, address->object ? address->object->path : "");
        frame->offset = offset_of(address);
        g_ptr_array_add(frames, frame);
    }
    g_hash_table_insert(store->resolved, (void *)arena_text(arena, key), frames);
    return frames;
}

void symbols_trust_local_files(struct symbols *symbols)
{
    symbols->just_recorded = true;
    sources_trust_local_files(symbols->sources);
}

void symbols_capture(struct symbols *symbols, const struct address *address)
{
    symbols_trust_local_files(symbols);
    look_up(symbols, address);
}

bool symbols_save(struct symbols *symbols, const char *path, char **error)
{
    json_t *known = symbols->own->known;
    json_object_update(known, symbols->shared->known);
    return json_store(known, JSON_COMPACT | JSON_SORT_KEYS, path, "symbols", error);
}
