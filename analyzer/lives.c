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

static const char *text_at(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

static struct life *life_from_json(struct arena *arena, const json_t *object)
{
    struct life *life = ARENA_NEW(arena, struct life);
#define GET_NUMBER(type, key) life->key = (type)json_integer_value(json_object_get(object, #key));
#define GET_FLAG(type, key) life->key = json_is_true(json_object_get(object, #key));
#define GET_NAME(key) g_strlcpy(life->key, text_at(object, #key), sizeof life->key);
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

static json_t *read_file(const struct trace *trace)
{
    g_autofree char *path = g_build_filename(trace->path, TRACE_PAGES, LIVES_NAME, NULL);
    return read_json(path, NULL);
}

static GPtrArray *list_lives(const struct trace *trace, const json_t *root, bool exits)
{
    GPtrArray *list = arena_list(trace->arena);
    size_t i;
    const json_t *item;
    json_array_foreach (json_object_get(root, "deaths"), i, item)
        if (json_is_integer(json_object_get(item, "exit_code")) == exits)
            g_ptr_array_add(list, life_from_json(trace->arena, item));
    g_ptr_array_sort(list, compare_ends);
    return list;
}

const GPtrArray *lives_read_exits(const struct trace *trace)
{
    json_auto_t *root = read_file(trace);
    return list_lives(trace, root, true);
}

uint64_t lives_command_end(const struct trace *trace)
{
    json_auto_t *root = read_file(trace);
    return (uint64_t)json_integer_value(json_object_get(root, "ended"));
}

const GPtrArray *lives_deaths(const struct trace *trace)
{
    if (!trace->deaths) {
        json_auto_t *root = read_file(trace);
        ((struct trace *)trace)->deaths = list_lives(trace, root, false);
    }
    return trace->deaths;
}

struct lives lives_read(struct trace *trace)
{
    struct lives lives = {.deaths = arena_list(trace->arena)};
    json_auto_t *root = read_file(trace);
    if (!root && errno == ENOENT)
        return lives;
    if (!json_is_array(json_object_get(root, "deaths"))) {
        trace_add_gap(trace, GAP_STATE, LIVES_NAME " is damaged, so a death may have been missed");
        return lives;
    }
    size_t i;
    const json_t *item;
    lives.deaths = list_lives(trace, root, false);
    json_array_foreach (json_object_get(root, "gaps"), i, item)
        trace_add_gap(trace, json_is_true(json_object_get(item, "cuda")) ? GAP_STATE : GAP_FLOW,
                      "%s", text_at(item, "text"));
    lives.ended = (uint64_t)json_integer_value(json_object_get(root, "ended"));
    return lives;
}
