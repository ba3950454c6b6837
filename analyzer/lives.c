#include "analyzer/lives.h"

#include <errno.h>

#include "analyzer/outputs/json_text.h"
#include "analyzer/trace/load.h"
#include "format/news.h"
#include "format/run.h"

static void put(json_t *object, const char *key, bool known, json_t *value)
{
    if (known)
        json_object_set(object, key, value);
    json_decref(value);
}

json_t *life_to_json(const struct life *life)
{
    json_t *object = json_object();
#define PUT_NUMBER(type, key) put(object, #key, life->key, json_integer((json_int_t)life->key));
#define PUT_FLAG(type, key) put(object, #key, life->key, json_true());
#define PUT_NAME(key) put(object, #key, life->key[0], json_text(life->key));
    LIFE_NUMBERS(PUT_NUMBER)
    LIFE_FLAGS(PUT_FLAG)
    LIFE_NAMES(PUT_NAME)
    return object;
}

static struct life *life_from_json(struct arena *arena, const json_t *object)
{
    struct life *life = ARENA_NEW(arena, struct life);
#define GET_NUMBER(type, key) life->key = (type)json_integer_value(json_object_get(object, #key));
#define GET_FLAG(type, key) life->key = json_is_true(json_object_get(object, #key));
#define GET_NAME(key) g_strlcpy(life->key, json_text_at(object, #key), sizeof life->key);
    LIFE_NUMBERS(GET_NUMBER)
    LIFE_FLAGS(GET_FLAG)
    LIFE_NAMES(GET_NAME)
    return life;
}

static int compare_ends(const void *left, const void *right)
{
    const struct life *a = *(void *const *)left, *b = *(void *const *)right;
    return (a->ended > b->ended) - (a->ended < b->ended);
}

static void note_gap(struct arena *arena, struct lives *lives, enum gap_kind kind, const char *text)
{
    struct gap gap = {kind, arena_text(arena, text)};
    g_ptr_array_add(lives->gaps, arena_copy(arena, &gap, sizeof gap));
}

static struct lives *read_lives(const struct trace *trace)
{
    struct arena *arena = trace->arena;
    struct lives *lives = ARENA_NEW(arena, struct lives);
    *lives = (struct lives){
        .deaths = arena_list(arena), .exits = arena_list(arena), .gaps = arena_list(arena)};
    g_autofree char *path = g_build_filename(trace->path, TRACE_PAGES, LIVES_NAME, NULL);
    json_auto_t *root = read_json(path, NULL);
    if (!root && errno == ENOENT)
        return lives;
    if (!json_is_array(json_object_get(root, "deaths"))) {
        note_gap(arena, lives, GAP_STATE,
                 LIVES_NAME " is damaged, so a death may have been missed");
        return lives;
    }
    size_t i;
    const json_t *item;
    json_array_foreach (json_object_get(root, "deaths"), i, item)
        g_ptr_array_add(json_is_integer(json_object_get(item, "exit_code")) ? lives->exits
                                                                            : lives->deaths,
                        life_from_json(arena, item));
    g_ptr_array_sort(lives->deaths, compare_ends);
    g_ptr_array_sort(lives->exits, compare_ends);
    json_array_foreach (json_object_get(root, "gaps"), i, item)
        note_gap(arena, lives, json_is_true(json_object_get(item, "cuda")) ? GAP_STATE : GAP_FLOW,
                 json_text_at(item, "text"));
    lives->ended = (uint64_t)json_integer_value(json_object_get(root, "ended"));
    return lives;
}

const struct lives *trace_lives(const struct trace *trace)
{
    if (!trace->lives)
        ((struct trace *)trace)->lives = read_lives(trace);
    return trace->lives;
}

const struct life *lives_find(const GPtrArray *list, const struct process *process)
{
    FOR_EACH (const struct life, life, list)
        if ((uint32_t)life->pid == process->pid && life->ended >= process->last_time)
            return life;
    return NULL;
}
