#include "analyzer/findings/rank_set.h"

#include "common/text.h"

enum { RANGES_SHOWN = 16 };

struct rank_set {
    struct arena *arena;
    GHashTable *ranks;
};

struct wording {
    GString *text;
    int ranges, ranks, left_out;
};

struct rank_set *rank_set_create(struct arena *arena)
{
    struct rank_set set = {arena, arena_table(arena, NULL, NULL)};
    return arena_copy(arena, &set, sizeof set);
}

void rank_set_add(struct rank_set *set, int rank)
{
    g_hash_table_add(set->ranks, GINT_TO_POINTER(rank));
}

bool rank_set_has(const struct rank_set *set, int rank)
{
    return g_hash_table_contains(set->ranks, GINT_TO_POINTER(rank));
}

int rank_set_count(const struct rank_set *set)
{
    return (int)g_hash_table_size(set->ranks);
}

static int compare_ranks(const void *a, const void *b)
{
    return GPOINTER_TO_INT(a) - GPOINTER_TO_INT(b);
}

GList *rank_set_list(const struct rank_set *set)
{
    return g_list_sort(g_hash_table_get_keys(set->ranks), compare_ranks);
}

static void add_range(struct wording *wording, int first, int last)
{
    if (first > last)
        return;
    wording->ranks += last - first + 1;
    if (++wording->ranges > RANGES_SHOWN) {
        wording->left_out += last - first + 1;
        return;
    }
    g_string_append_printf(wording->text, "%s%d", wording->ranges > 1 ? ", " : "", first);
    if (last > first)
        g_string_append_printf(wording->text, "-%d", last);
}

static const char *finish(const struct rank_set *set, struct wording *wording)
{
    if (wording->left_out)
        g_string_append_printf(wording->text, " and %d more", wording->left_out);
    g_autofree char *text = g_string_free(wording->text, FALSE);
    return arena_printf(set->arena, "rank%s %s", plural(wording->ranks), text);
}

const char *rank_set_describe(const struct rank_set *set)
{
    struct wording wording = {.text = g_string_new(NULL)};
    g_autoptr(GList) ranks = rank_set_list(set);
    int first = 0, last = -1;
    for (const GList *item = ranks; item; item = item->next) {
        int rank = GPOINTER_TO_INT(item->data);
        if (rank != last + 1) {
            add_range(&wording, first, last);
            first = rank;
        }
        last = rank;
    }
    add_range(&wording, first, last);
    return finish(set, &wording);
}

const char *rank_set_describe_others(const struct rank_set *set, int size)
{
    struct wording wording = {.text = g_string_new(NULL)};
    g_autoptr(GList) ranks = rank_set_list(set);
    int next = 0;
    for (const GList *item = ranks; item; item = item->next) {
        int rank = GPOINTER_TO_INT(item->data);
        add_range(&wording, next, MIN(rank, size) - 1);
        next = rank + 1;
    }
    add_range(&wording, next, size - 1);
    return finish(set, &wording);
}

void rank_set_add_all(struct rank_set *set, const struct rank_set *more)
{
    g_autoptr(GList) ranks = g_hash_table_get_keys(more->ranks);
    for (const GList *item = ranks; item; item = item->next)
        g_hash_table_add(set->ranks, item->data);
}
