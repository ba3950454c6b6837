/* Memory that is freed all at once, with its owner. */
#ifndef CUTRACE_COMMON_ARENA_H
#define CUTRACE_COMMON_ARENA_H

#include <glib.h>
#include <stdarg.h>

struct arena;

struct arena *arena_create(void);
void arena_destroy(struct arena *arena);

void *arena_adopt(struct arena *arena, void *thing, GDestroyNotify destroy);
void *arena_copy(struct arena *arena, const void *data, size_t size);
const char *arena_text(struct arena *arena, const char *text);
G_GNUC_PRINTF(2, 3) const char *arena_printf(struct arena *arena, const char *format, ...);
G_GNUC_PRINTF(2, 0)
const char *arena_vprintf(struct arena *arena, const char *format, va_list arguments);

/* Takes the text and frees the GString. */
const char *arena_string(struct arena *arena, GString *string);

GPtrArray *arena_list(struct arena *arena);
GHashTable *arena_table(struct arena *arena, GHashFunc hash, GEqualFunc equal);

#define ARENA_NEW(arena, type) ((type *)arena_adopt(arena, g_new0(type, 1), g_free))

/* Loops over a list of non-null pointers: FOR_EACH(struct error, error, process->errors). */
#define FOR_EACH(type, item, list)                                                                 \
    for (type **item##_at = (type **)(list)->pdata, *item;                                         \
         item##_at && item##_at != (type **)(list)->pdata + (list)->len && (item = *item##_at);    \
         item##_at++)

#endif
