#include "analyzer/model/stall.h"

#include <string.h>

#include "format/api.h"

struct stall *stall_create(const struct process *process, uint64_t time)
{
    struct arena *arena = process->trace->arena;
    struct stall stall = {
        .time = time,
        .work = snapshot_create(process, ARENA_NEW(arena, struct event_snapshot), time),
        .calls = arena_list(arena),
        .moving = arena_table(arena, NULL, NULL)};
    return arena_copy(arena, &stall, sizeof stall);
}

static int compare_calls(const void *left, const void *right)
{
    const struct thread_call *a = *(void *const *)left, *b = *(void *const *)right;
    return (a->since > b->since) - (a->since < b->since);
}

void process_add_stall(struct process *process, struct stall *stall)
{
    g_ptr_array_sort(stall->calls, compare_calls);
    GPtrArray *stalls = process->stalls;
    const struct stall *last = stalls->len ? stalls->pdata[stalls->len - 1] : NULL;
    if (!last || stall->trigger != TRIGGER_LIVE || last->resumed ||
        last->time + stall->stalled < stall->time) {
        g_ptr_array_add(stalls, stall);
    } else if (stall->time > last->time) {
        stall->trigger = last->stuck ? last->trigger : TRIGGER_LIVE;
        stall->signal = last->signal;
        stall->killed = last->killed;
        stalls->pdata[stalls->len - 1] = stall;
    }
    process->dump_requested |= stall->killed;
}

bool stall_stream_moved(const struct stall *stall, const struct event_snapshot_stream *stream)
{
    return g_hash_table_contains(stall->moving, GUINT_TO_POINTER(stream->stream));
}

uint64_t stall_call_length(const struct stall *stall, const struct thread_call *call)
{
    return stall->time - MIN(call->since, stall->time);
}

enum waiting call_waiting(const char *call)
{
    const struct api *api = api_find(call);
    if (api && api_role_syncs(api->role))
        return WAITING_FOR_WORK;
    switch (api ? api->role : ROLE_GETTER) {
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

bool call_may_compile(const char *call)
{
    const struct api *api = api_find(call);
    enum api_role role = api ? api->role : ROLE_GETTER;
    return (role >= ROLE_LOAD_FILE && role <= ROLE_KERNEL_FUNCTION && role != ROLE_UNLOAD) ||
           role == ROLE_GET_GLOBAL || role == ROLE_LAUNCH || role == ROLE_LAUNCH_EX ||
           role == ROLE_LAUNCH_OLD || role == ROLE_EXEC_CREATE ||
           g_str_has_prefix(call, "cuFunc") || g_str_has_prefix(call, "cuKernel") ||
           g_str_has_prefix(call, "cuLink");
}

const char *stall_trigger_name(const struct stall *stall)
{
    return (const char *[]){"timeout", "signal", "end", "live"}[stall->trigger];
}
