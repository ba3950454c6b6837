#include "analyzer/model/process_exits.h"

#include <errno.h>

#include "common/json.h"
#include "common/read_file.h"
#include "format/process_event.h"
#include "format/trace_layout.h"

static void put(json_t *object, const char *key, bool known, json_t *value)
{
    if (known)
        json_object_set(object, key, value);
    json_decref(value);
}

json_t *process_exit_to_json(const struct process_exit *process_exit)
{
    json_t *object = json_object();
#define PUT_NUMBER(type, key)                                                                      \
    put(object, #key, process_exit->key, json_integer((json_int_t)process_exit->key));
#define PUT_FLAG(type, key) put(object, #key, process_exit->key, json_true());
#define PUT_NAME(key) put(object, #key, process_exit->key[0], json_text(process_exit->key));
    PROCESS_EXIT_NUMBERS(PUT_NUMBER)
    PROCESS_EXIT_FLAGS(PUT_FLAG)
    PROCESS_EXIT_NAMES(PUT_NAME)
    return object;
}

static struct process_exit *process_exit_from_json(struct arena *arena, const json_t *object)
{
    struct process_exit *process_exit = ARENA_NEW(arena, struct process_exit);
#define GET_NUMBER(type, key)                                                                      \
    process_exit->key = (type)json_integer_value(json_object_get(object, #key));
#define GET_FLAG(type, key) process_exit->key = json_is_true(json_object_get(object, #key));
#define GET_NAME(key)                                                                              \
    g_strlcpy(process_exit->key, json_text_at(object, #key), sizeof process_exit->key);
    PROCESS_EXIT_NUMBERS(GET_NUMBER)
    PROCESS_EXIT_FLAGS(GET_FLAG)
    PROCESS_EXIT_NAMES(GET_NAME)
    return process_exit;
}

static int compare_ends(const void *left, const void *right)
{
    const struct process_exit *a = *(void *const *)left, *b = *(void *const *)right;
    return (a->ended > b->ended) - (a->ended < b->ended);
}

static void note_gap(struct arena *arena, struct process_exits *process_exits, enum gap_kind kind,
                     const char *text)
{
    struct gap gap = {kind, arena_text(arena, text)};
    g_ptr_array_add(process_exits->gaps, arena_copy(arena, &gap, sizeof gap));
}

static struct process_exits *read_process_exits(const struct trace *trace)
{
    struct arena *arena = trace->arena;
    struct process_exits *process_exits = ARENA_NEW(arena, struct process_exits);
    *process_exits = (struct process_exits){
        .deaths = arena_list(arena), .exits = arena_list(arena), .gaps = arena_list(arena)};
    g_autofree char *path = g_build_filename(trace->path, TRACE_PAGES, PROCESS_EXITS_FILE, NULL);
    json_auto_t *root = read_json(path, NULL);
    if (!root && errno == ENOENT)
        return process_exits;
    if (!json_is_array(json_object_get(root, "deaths"))) {
        note_gap(arena, process_exits, GAP_STATE,
                 PROCESS_EXITS_FILE " is damaged, so a death may have been missed");
        return process_exits;
    }
    size_t i;
    const json_t *item;
    json_array_foreach (json_object_get(root, "deaths"), i, item)
        g_ptr_array_add(json_is_integer(json_object_get(item, "exit_code")) ? process_exits->exits
                                                                            : process_exits->deaths,
                        process_exit_from_json(arena, item));
    g_ptr_array_sort(process_exits->deaths, compare_ends);
    g_ptr_array_sort(process_exits->exits, compare_ends);
    json_array_foreach (json_object_get(root, "gaps"), i, item)
        note_gap(arena, process_exits,
                 json_is_true(json_object_get(item, "cuda")) ? GAP_STATE : GAP_FLOW,
                 json_text_at(item, "text"));
    process_exits->ended = (uint64_t)json_integer_value(json_object_get(root, "ended"));
    return process_exits;
}

const struct process_exits *trace_process_exits(const struct trace *trace)
{
    if (!trace->process_exits)
        ((struct trace *)trace)->process_exits = read_process_exits(trace);
    return trace->process_exits;
}

const struct process_exit *process_exits_find(const GPtrArray *list, const struct process *process)
{
    FOR_EACH (const struct process_exit, process_exit, list)
        if ((uint32_t)process_exit->pid == process->pid &&
            process_exit->ended >= process->last_time)
            return process_exit;
    return NULL;
}
