#include "common/arena.h"

struct owned {
    void *thing;
    GDestroyNotify destroy;
};

struct arena {
    GArray *owned;
    GStringChunk *texts;
};

struct arena *arena_create(void)
{
    struct arena *arena = g_new(struct arena, 1);
    arena->owned = g_array_new(FALSE, FALSE, sizeof(struct owned));
    arena->texts = g_string_chunk_new(16384);
    return arena;
}

void arena_destroy(struct arena *arena)
{
    if (!arena)
        return;
    for (guint i = arena->owned->len; i-- > 0;) {
        const struct owned *owned = &g_array_index(arena->owned, struct owned, i);
        owned->destroy(owned->thing);
    }
    g_array_unref(arena->owned);
    g_string_chunk_free(arena->texts);
    g_free(arena);
}

void *arena_adopt(struct arena *arena, void *thing, GDestroyNotify destroy)
{
    struct owned owned = {thing, destroy};
    if (thing)
        g_array_append_val(arena->owned, owned);
    return thing;
}

void *arena_copy(struct arena *arena, const void *data, size_t size)
{
    return arena_adopt(arena, g_memdup2(data, size), g_free);
}

const char *arena_text(struct arena *arena, const char *text)
{
    return g_string_chunk_insert_const(arena->texts, text);
}

const char *arena_vprintf(struct arena *arena, const char *format, va_list arguments)
{
    return arena_adopt(arena, g_strdup_vprintf(format, arguments), g_free);
}

const char *arena_printf(struct arena *arena, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    const char *text = arena_vprintf(arena, format, arguments);
    va_end(arguments);
    return text;
}

const char *arena_string(struct arena *arena, GString *string)
{
    return arena_adopt(arena, g_string_free(string, FALSE), g_free);
}

static void destroy_list(void *list)
{
    g_ptr_array_unref(list);
}

GPtrArray *arena_list(struct arena *arena)
{
    return arena_adopt(arena, g_ptr_array_new(), destroy_list);
}

static void destroy_table(void *table)
{
    g_hash_table_unref(table);
}

GHashTable *arena_table(struct arena *arena, GHashFunc hash, GEqualFunc equal)
{
    return arena_adopt(arena, g_hash_table_new(hash, equal), destroy_table);
}
