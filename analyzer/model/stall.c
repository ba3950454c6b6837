#include "analyzer/model/stall.h"

#include <inttypes.h>
#include <jansson.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/json.h"
#include "common/read_file.h"
#include "format/api.h"
#include "format/trace_layout.h"

struct sighting *sighting_create(struct arena *arena)
{
    struct sighting *sighting = ARENA_NEW(arena, struct sighting);
    sighting->streams = arena_list(arena);
    sighting->threads = arena_list(arena);
    sighting->ops = arena_list(arena);
    return sighting;
}

static json_t *from_number(uint64_t value)
{
    return json_integer((json_int_t)value);
}

static json_t *from_text(const char *text)
{
    return json_text(text ? text : "");
}

static json_t *from_bytes(struct bytes bytes)
{
    g_autofree char *text = g_base64_encode(bytes.data, bytes.count);
    return json_string(text);
}

static uint64_t to_number(struct arena *arena, const json_t *value)
{
    (void)arena;
    return (uint64_t)json_integer_value(value);
}

static const char *to_text(struct arena *arena, const json_t *value)
{
    return arena_text(arena, json_is_string(value) ? json_string_value(value) : "");
}

static struct bytes to_bytes(struct arena *arena, const json_t *value)
{
    gsize size = 0;
    guchar *data = g_base64_decode(to_text(arena, value), &size);
    return (struct bytes){arena_adopt(arena, data, g_free), (uint32_t)size};
}

#define FROM_U32 from_number
#define FROM_U64 from_number
#define FROM_HEX from_number
#define FROM_STR from_text
#define FROM_BYTES from_bytes
#define TO_U32 (uint32_t) to_number
#define TO_U64 to_number
#define TO_HEX to_number
#define TO_STR to_text
#define TO_BYTES to_bytes
#define STORE_FIELD(type, name) json_object_set_new(object, #name, FROM_##type(item->name));
#define LOAD_FIELD(type, name) item->name = TO_##type(arena, json_object_get(object, #name));

#define LIST_FUNCTIONS(name, type, FIELDS)                                                         \
    static json_t *store_##name(const GPtrArray *list)                                             \
    {                                                                                              \
        json_t *array = json_array();                                                              \
        FOR_EACH (const struct type, item, list) {                                                 \
            json_t *object = json_object();                                                        \
            FIELDS(STORE_FIELD)                                                                    \
            json_array_append_new(array, object);                                                  \
        }                                                                                          \
        return array;                                                                              \
    }                                                                                              \
    static void load_##name(struct arena *arena, const json_t *array, GPtrArray *list)             \
    {                                                                                              \
        for (size_t i = 0; i < json_array_size(array); i++) {                                      \
            const json_t *object = json_array_get(array, i);                                       \
            struct type *item = ARENA_NEW(arena, struct type);                                     \
            FIELDS(LOAD_FIELD)                                                                     \
            g_ptr_array_add(list, item);                                                           \
        }                                                                                          \
    }

LIST_FUNCTIONS(streams, sighted_stream, FIELDS_sighted_stream)
LIST_FUNCTIONS(threads, sighted_thread, FIELDS_sighted_thread)
LIST_FUNCTIONS(ops, event_snapshot_op, FIELDS_snapshot_op)

bool sighting_write(const struct sighting *item, const char *path)
{
    json_t *object = json_object();
    FIELDS_sighting(STORE_FIELD);
    json_object_set_new(object, "streams", store_streams(item->streams));
    json_object_set_new(object, "threads", store_threads(item->threads));
    json_object_set_new(object, "ops", store_ops(item->ops));
    g_autofree char *draft = g_strconcat(path, ".new", NULL);
    bool ok = json_dump_file(object, draft, JSON_COMPACT) == 0 && chmod(draft, 0600) == 0 &&
              rename(draft, path) == 0;
    if (!ok)
        unlink(draft);
    json_decref(object);
    return ok;
}

static struct sighting *read_sighting(struct arena *arena, const char *path)
{
    json_t *object = read_json(path, NULL);
    if (!object)
        return NULL;
    struct sighting *item = sighting_create(arena);
    FIELDS_sighting(LOAD_FIELD);
    load_streams(arena, json_object_get(object, "streams"), item->streams);
    load_threads(arena, json_object_get(object, "threads"), item->threads);
    load_ops(arena, json_object_get(object, "ops"), item->ops);
    json_decref(object);
    return item->time && item->trigger <= TRIGGER_LIVE ? item : NULL;
}

/* A live sighting may be a newer look at the last one's stall. */
static void add_sighting(GPtrArray *sightings, struct sighting *sighting)
{
    const struct sighting *last = sightings->len ? sightings->pdata[sightings->len - 1] : NULL;
    if (!last || sighting->trigger != TRIGGER_LIVE || last->resumed ||
        last->time + sighting->stalled < sighting->time) {
        g_ptr_array_add(sightings, sighting);
    } else if (sighting->time > last->time) {
        sighting->trigger = last->stuck ? last->trigger : TRIGGER_LIVE;
        sighting->signal = last->signal;
        sighting->killed = last->killed;
        sightings->pdata[sightings->len - 1] = sighting;
    }
}

/* They are numbered from 1, so that a job's many processes need not each list a folder. */
const GPtrArray *sightings_read(struct arena *arena, const struct process *process,
                                unsigned *damaged)
{
    const struct trace *trace = process->trace;
    g_autoptr(GPtrArray) paths = g_ptr_array_new_with_free_func(g_free);
    for (;;) {
        g_autofree char *path =
            g_strdup_printf("%s/" TRACE_PAGES "/%016" PRIx64 "-%u" SIGHTING_SUFFIX, trace->path,
                            process->key, paths->len + 1);
        if (access(path, F_OK) != 0)
            break;
        g_ptr_array_add(paths, g_steal_pointer(&path));
    }
    g_autofree char *live =
        g_strdup_printf("%s/" TRACE_LIVE "/%016" PRIx64 SIGHTING_SUFFIX, trace->path, process->key);
    if (!trace->finished && access(live, F_OK) == 0)
        g_ptr_array_add(paths, g_steal_pointer(&live));

    GPtrArray *sightings = arena_list(arena);
    FOR_EACH (const char, path, paths) {
        struct sighting *sighting = read_sighting(arena, path);
        if (sighting && sighting->process == process->key)
            add_sighting(sightings, sighting);
        else if (damaged && access(path, F_OK) == 0)
            ++*damaged;
    }
    return sightings;
}

bool sightings_end_in_kill(struct arena *arena, const struct process *process)
{
    const GPtrArray *sightings = sightings_read(arena, process, NULL);
    FOR_EACH (const struct sighting, sighting, sightings)
        if (sighting->killed)
            return true;
    return false;
}

enum waiting call_waiting(const char *call)
{
    const struct api *api = api_find(call);
    switch (api ? api->role : ROLE_GETTER) {
    case ROLE_SYNC_CONTEXT:
    case ROLE_SYNC_STREAM:
    case ROLE_SYNC_EVENT:
    case ROLE_COPY:
        return WAITING_FOR_WORK;
    case ROLE_FREE:
        return strstr(call, "Async") ? WAITING_NOT : WAITING_FOR_WORK;
    case ROLE_LAUNCH:
    case ROLE_LAUNCH_EX:
    case ROLE_LAUNCH_OLD:
    case ROLE_GRAPH_LAUNCH:
    case ROLE_EVENT_RECORD:
    case ROLE_WAIT_EVENT:
    case ROLE_WAIT_VALUE:
    case ROLE_HOST_FUNCTION:
        return WAITING_IF_BLOCKED;
    default:
        return WAITING_NOT;
    }
}
