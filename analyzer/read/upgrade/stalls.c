/* Format 2 stored a stall as JSON, with lists of streams, ops and threads in place of the page. */
#include "analyzer/read/stalls.h"
#include "analyzer/read/upgrade/upgrade.h"
#include "common/json.h"

static uint64_t number_at(const json_t *object, const char *name)
{
    return (uint64_t)json_integer_value(json_object_get(object, name));
}

static struct bytes bytes_at(struct arena *arena, const json_t *object, const char *name)
{
    gsize size = 0;
    guchar *data = g_base64_decode(json_text_at(object, name), &size);
    return (struct bytes){arena_adopt(arena, data, g_free), (uint32_t)size};
}

/* The keys were named after the fields. */
#define LOAD_U32(name) (uint32_t) number_at(object, name)
#define LOAD_I32(name) (int32_t) number_at(object, name)
#define LOAD_U64(name) number_at(object, name)
#define LOAD_HEX(name) number_at(object, name)
#define LOAD_STR(name) arena_text(arena, json_text_at(object, name))
#define LOAD_BYTES(name) bytes_at(arena, object, name)
#define LOAD_FIELD(type, name) item->name = LOAD_##type(#name);

static void add_stream(struct arena *arena, struct stall *stall, const json_t *object)
{
    struct event_snapshot_stream *item = ARENA_NEW(arena, struct event_snapshot_stream);
    FIELDS_snapshot_stream(LOAD_FIELD);
    g_ptr_array_add(stall->work->streams, item);
    if (number_at(object, "moving"))
        g_hash_table_add(stall->moving, GUINT_TO_POINTER(item->stream));
}

static void add_op(struct arena *arena, struct stall *stall, const json_t *object)
{
    struct event_snapshot_op *item = ARENA_NEW(arena, struct event_snapshot_op);
    FIELDS_snapshot_op(LOAD_FIELD);
    g_ptr_array_add(stall->work->ops, item);
}

static void add_thread(struct arena *arena, struct stall *stall, const json_t *object)
{
    struct thread_call call = {LOAD_U32("thread"), LOAD_STR("call"), LOAD_U32("stream"),
                               LOAD_U32("stack"),
                               stall->time - MIN(LOAD_U64("waited"), stall->time)};
    g_ptr_array_add(stall->calls, arena_copy(arena, &call, sizeof call));
}

static struct stall *read_stall(struct process *process, const char *path)
{
    struct arena *arena = process->trace->arena;
    json_auto_t *object = read_json(path, NULL);
    if (!object || number_at(object, "process") != process->key)
        return NULL;
    struct stall *item = stall_create(process, number_at(object, "time"));
    STALL_TIMINGS(LOAD_FIELD)
    size_t i;
    const json_t *each;
    json_array_foreach (json_object_get(object, "streams"), i, each)
        add_stream(arena, item, each);
    json_array_foreach (json_object_get(object, "ops"), i, each)
        add_op(arena, item, each);
    json_array_foreach (json_object_get(object, "threads"), i, each)
        add_thread(arena, item, each);
    snapshot_close(item->work);
    return item;
}

void upgrade_stalls(struct trace *trace)
{
    trace_read_stalls_with(trace, ".stall", read_stall);
}
