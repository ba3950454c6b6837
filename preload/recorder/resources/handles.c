#include "preload/recorder/resources/handles.h"

#include <stdlib.h>

#include "preload/recorder/gpu/gpu.h"
#include "preload/recorder/map.h"

/* The driver reuses addresses, so few programs have this many that are destroyed at once. */
#define DESTROYED_KEPT 4096
/* Past the first limit, a handle's use is written only if it comes from a new place. */
#define REPEATED_USES_MAX 64
#define USES_MAX 1024

struct handle {
    uint64_t value;
    uint64_t owner; /* the context, module or library that it ends with, or 0 */
    uint64_t made;  /* a time */
    uint32_t kind, made_stack;
    const char *destroyer; /* NULL while it is alive */
    uint32_t destroyed_stack, destroyed_by, last_use_stack;
    uint32_t ended_with; /* the kind of what the destroyer was given, if that was another handle */
    struct handle *older, *newer; /* among the destroyed */
};

/* The lock is never held across a driver call, an event or another lock. */
static PER_PROCESS struct {
    pthread_mutex_t lock;
    struct map by_value;
    struct handle *oldest, *newest;
    uint32_t destroyed, uses;
    bool any_stream_destroyed;
} handles;

/* With the lock held, like the next two. */
static void revive(struct handle *handle)
{
    if (!handle->destroyer)
        return;
    *(handle->older ? &handle->older->newer : &handles.oldest) = handle->newer;
    *(handle->newer ? &handle->newer->older : &handles.newest) = handle->older;
    handle->destroyer = NULL;
    handles.destroyed--;
    ADD(preload->destroyed_handles[destroyed_bucket(handle->value)], -1);
}

static void mark_destroyed(struct handle *handle, const struct record *record, uint32_t ended_with)
{
    handle->destroyer = record->api->name;
    handle->destroyed_stack = record->stack;
    handle->destroyed_by = thread_current()->id;
    handle->ended_with = ended_with;
    handle->last_use_stack = 0;
    handle->older = handles.newest;
    handle->newer = NULL;
    *(handles.newest ? &handles.newest->newer : &handles.oldest) = handle;
    handles.newest = handle;
    handles.destroyed++;
    if (handle->kind == HANDLE_STREAM)
        STORE(handles.any_stream_destroyed, true);
    ADD(preload->destroyed_handles[destroyed_bucket(handle->value)], 1);
}

static void forget(struct handle *handle)
{
    revive(handle);
    free(map_remove(&handles.by_value, handle->value));
}

static void trim_and_unlock(void)
{
    while (handles.destroyed > DESTROYED_KEPT)
        forget(handles.oldest);
    pthread_mutex_unlock(&handles.lock);
}

bool handles_any_stream_destroyed(void)
{
    return LOAD(handles.any_stream_destroyed);
}

COLD bool handle_look_up_destroyed(uint64_t value)
{
    pthread_mutex_lock(&handles.lock);
    const struct handle *handle = map_get(&handles.by_value, value);
    bool destroyed = handle && handle->destroyer;
    pthread_mutex_unlock(&handles.lock);
    return destroyed;
}

static bool comes_from_code(const struct api *api)
{
    return api->role == ROLE_GET_MODULE || api->role == ROLE_GET_FUNCTION ||
           api->role == ROLE_KERNEL_FUNCTION;
}

/* What was loaded: a library stands for its modules and kernels. With the lock held. */
static uint64_t loaded_code(uint64_t value)
{
    const struct handle *handle = map_get(&handles.by_value, value);
    const struct handle *owner =
        handle && handle->owner ? map_get(&handles.by_value, handle->owner) : NULL;
    return owner && owner->kind == HANDLE_LIBRARY ? owner->value : value;
}

static bool ends_with_context(const struct record *record)
{
    uint32_t kind = record->api->makes;
    return record->entry != API_cuGreenCtxStreamCreate && !comes_from_code(record->api) &&
           (kind == HANDLE_STREAM || kind == HANDLE_EVENT || kind == HANDLE_MODULE);
}

static COLD void created(struct record *record)
{
    struct handle facts = {.value = record_output(record, record->api->output),
                           .made = record->began,
                           .kind = record->api->makes};
    if (!facts.value || (comes_from_code(record->api) && facts.value == record->args[1]))
        return;
    CUcontext context = NULL;
    if (ends_with_context(record))
        DRIVER(cuCtxGetCurrent, &context);
    facts.made_stack = preload->settings.mode == MODE_LIGHT ? 0 : record_stack(record);

    pthread_mutex_lock(&handles.lock);
    facts.owner = comes_from_code(record->api) ? loaded_code(record->args[1]) : (uint64_t)context;
    struct handle *handle = map_get(&handles.by_value, facts.value);
    if (handle) {
        revive(handle);
        *handle = facts;
    } else if ((handle = malloc(sizeof *handle))) {
        *handle = facts;
        if (!map_put(&handles.by_value, facts.value, handle))
            free(handle);
    }
    pthread_mutex_unlock(&handles.lock);
}

/* Before the driver frees it, since another thread may then be given the same address. */
static COLD void destroying(struct record *record)
{
    record_stack(record);
    pthread_mutex_lock(&handles.lock);
    struct handle *handle = map_get(&handles.by_value, record->args[0]);
    record->destroys_handle = handle && !handle->destroyer;
    if (record->destroys_handle)
        mark_destroyed(handle, record, HANDLE_NONE);
    trim_and_unlock();
}

static COLD void found_alive(uint64_t value)
{
    pthread_mutex_lock(&handles.lock);
    struct handle *handle = map_get(&handles.by_value, value);
    if (handle)
        revive(handle);
    pthread_mutex_unlock(&handles.lock);
}

/* The driver has made a new object at that address out of our sight. */
static void found_reused(uint64_t value)
{
    if (!may_be_destroyed(preload, value))
        return;
    pthread_mutex_lock(&handles.lock);
    struct handle *handle = map_get(&handles.by_value, value);
    if (handle && handle->destroyer)
        forget(handle);
    pthread_mutex_unlock(&handles.lock);
}

static COLD void getter_gave(struct record *record)
{
    const struct api *api = record->api;
    const uint64_t *given = (const uint64_t *)record->args[api->output];
    bool enumerates = api->makes == HANDLE_FUNCTION || api->makes == HANDLE_KERNEL;
    for (uint32_t i = 0; given && i < (enumerates ? (uint32_t)record->args[1] : 1); i++)
        found_reused(given[i]);
    record->repeated = true;
}

/* The program can have its graph long before the capture ends. */
static COLD void capture_made_graph(const struct record *record)
{
    CUstreamCaptureStatus status;
    CUgraph graph = NULL;
    DRIVER(cuStreamGetCaptureInfo_v3, stream_named(record, record_stream_handle(record)), &status,
           NULL, &graph, NULL, NULL, NULL);
    found_reused((uint64_t)graph);
}

/* A conditional node comes with graphs for its bodies. */
static COLD void node_made_graphs(const struct record *record)
{
    /* CUgraphNodeParams, as the headers have it only from 12.3 on. */
    const struct {
        CUgraphNodeType type;
        int reserved[3];
        uint64_t handle;
        unsigned kind, count;
        CUgraph *bodies;
    } *params = (const void *)record->args[record->api->param_count - 1];
    if (params->type == CU_GRAPH_NODE_TYPE_CONDITIONAL && params->bodies)
        for (unsigned i = 0; i < params->count; i++)
            found_reused((uint64_t)params->bodies[i]);
}

/* With the lock held. A module takes its functions with it. */
static bool ends_with(const struct handle *handle, uint64_t owner)
{
    const struct handle *module =
        handle->kind == HANDLE_FUNCTION ? map_get(&handles.by_value, handle->owner) : NULL;
    return handle->owner == owner || (module && module->owner == owner);
}

/* A primary context keeps its own handle when it is reset, but what it owns ends. */
static COLD void owner_ended(struct record *record, uint64_t owner, uint32_t kind)
{
    struct handle *handle;
    record_stack(record);
    pthread_mutex_lock(&handles.lock);
    for (size_t cursor = 0; (handle = map_next(&handles.by_value, &cursor));)
        if (!handle->destroyer && handle->made < record->began && ends_with(handle, owner))
            mark_destroyed(handle, record, kind);
    trim_and_unlock();
}

static void note_use(struct record *record, const char *call, uint64_t value, bool is_current)
{
    struct event_stale_use use = {
        .call = call,
        .stack = record->caller ? record_stack(record) : 0,
        .handle = value,
        .is_current = is_current,
        .exiting = threads_exiting(),
    };
    pthread_mutex_lock(&handles.lock);
    struct handle *handle = map_get(&handles.by_value, value);
    if (handle && handle->destroyer) {
        record->stale_handle = value;
        if (handles.uses < (use.stack == handle->last_use_stack ? REPEATED_USES_MAX : USES_MAX))
            record->stale_use = use.id = ++handles.uses;
        handle->last_use_stack = use.stack;
        use.kind = handle->kind;
        use.made_stack = handle->made_stack;
        use.destroyer = handle->destroyer;
        use.destroyed_stack = handle->destroyed_stack;
        use.destroyed_by = handle->destroyed_by;
        use.with_context = handle->ended_with == HANDLE_CONTEXT;
        use.with_code = use.with_context ? HANDLE_NONE : handle->ended_with;
    }
    pthread_mutex_unlock(&handles.lock);
    if (use.id)
        emit_stale_use(&use);
}

uint32_t handles_note_use(struct record *record, const char *call, uint64_t handle)
{
    note_use(record, call, handle, false);
    return record->stale_use;
}

void handles_note_failed_use(struct record *record, struct event_stale_use *use)
{
    pthread_mutex_lock(&handles.lock);
    use->id = handles.uses < REPEATED_USES_MAX ? ++handles.uses : 0;
    pthread_mutex_unlock(&handles.lock);
    if (!use->id)
        return;
    use->call = record->api->name;
    use->stack = record_stack(record);
    use->exiting = threads_exiting();
    emit_stale_use(use);
    EMIT(stale_result, .use = use->id, .code = record->result);
}

static COLD void check(struct record *record, uint64_t value, bool is_current)
{
    /* A getter's wrapper saw the same bucket, and so came here although the call may succeed. */
    record->repeated |= record->api->role == ROLE_GETTER;
    if (!record->stale_handle && handle_look_up_destroyed(value))
        note_use(record, record->api->name, value, is_current);
}

/* The driver took the handle, so it has made a new object at that address out of our sight. */
static void accepted(const struct record *record)
{
    pthread_mutex_lock(&handles.lock);
    struct handle *handle = map_get(&handles.by_value, record->stale_handle);
    /* Or it keeps a destroyed context, to refuse the calls of the threads that have it current. */
    uint32_t kind = handle && handle->destroyer ? handle->kind : HANDLE_NONE;
    if (kind != HANDLE_NONE && kind != HANDLE_CONTEXT)
        forget(handle);
    pthread_mutex_unlock(&handles.lock);

    unsigned long long id;
    if (kind == HANDLE_CONTEXT && !(record->api->flags & API_DESTROYS) &&
        DRIVER(cuCtxGetId, (CUcontext)record->stale_handle, &id) == CUDA_SUCCESS)
        found_alive(record->stale_handle);

    /* The stream was not asked who it is, so its work has yet to be listed as a suspect. */
    enum api_role role = record->api->role;
    if (kind == HANDLE_STREAM &&
        (role == ROLE_COPY || api_role_launches(role) || role == ROLE_GRAPH_LAUNCH)) {
        struct record work = *record;
        work.op = (struct page_op){0};
        work.already_queued = true;
        work.completes = false;
        op_begin_on(&work, stream_acquire_unknown(), OP_UNKNOWN);
        op_end(&work);
    }
}

static COLD void stale_call_returned(const struct record *record)
{
    if (record->stale_use)
        EMIT(stale_result, .use = record->stale_use, .code = record->result);
    if (record->result == CUDA_SUCCESS || record->result == CUDA_ERROR_NOT_READY)
        accepted(record);
}

/* Another thread has destroyed the context that this one has current. */
static COLD void check_current_context(struct record *record)
{
    CUcontext current = NULL;
    if (DRIVER(cuCtxGetCurrent, &current) == CUDA_SUCCESS && handle_is_destroyed(current))
        check(record, (uint64_t)current, true);
}

static COLD void check_kernel_node(struct record *record)
{
    const CUDA_KERNEL_NODE_PARAMS *params = (const void *)record->args[record->api->kernel_node];
    if (params && handle_is_destroyed(params->func))
        check(record, (uint64_t)params->func, false);
}

HOT void handles_begin(struct record *record)
{
    const struct api *api = record->api;
    /* A graph that is known is alive, and our copy of it may have taken its place. */
    unsigned left = record->exec ? api->handles & ~1U : api->handles;
    for (; left; left &= left - 1) {
        uint64_t value = record->args[__builtin_ctz(left)];
        if (may_be_destroyed(preload, value))
            check(record, value, false);
    }
    if (api->role == ROLE_LAUNCH_EX && record->args[0]) {
        uint64_t value = (uint64_t)((const CUlaunchConfig *)record->args[0])->hStream;
        if (may_be_destroyed(preload, value))
            check(record, value, false);
    }
    if (api->kernel_node != API_NO_ARG)
        check_kernel_node(record);
    if (api->flags & API_DESTROYS)
        destroying(record);
}

HOT void handles_end(struct record *record)
{
    const struct api *api = record->api;
    if (record->result == CUDA_ERROR_CONTEXT_IS_DESTROYED && !record->stale_handle)
        check_current_context(record);
    if (record->stale_handle)
        stale_call_returned(record);
    if (record->result != CUDA_SUCCESS) {
        if (record->destroys_handle)
            found_alive(record->args[0]);
    } else if (api->makes && api->role == ROLE_GETTER) {
        getter_gave(record);
    } else if (api->makes) {
        if (!record->repeated)
            created(record);
    } else if (api->role == ROLE_CAPTURE_BEGIN) {
        capture_made_graph(record);
    } else if (record->entry == API_cuGraphAddNode || record->entry == API_cuGraphAddNode_v2) {
        node_made_graphs(record);
    } else if (api->role == ROLE_UNLOAD) {
        owner_ended(record, record->args[0],
                    record->entry == API_cuModuleUnload ? HANDLE_MODULE : HANDLE_LIBRARY);
    } else if (api->role == ROLE_CTX_DESTROY && record->destroys_handle) {
        owner_ended(record, record->args[0], HANDLE_CONTEXT);
    } else if ((api->role == ROLE_CTX_RESET || api->role == ROLE_CTX_RELEASE) && record->context &&
               LOAD(record->context->ended)) {
        owner_ended(record, (uint64_t)record->context->handle, HANDLE_CONTEXT);
    }
}
