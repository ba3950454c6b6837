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
    uint64_t owner; /* the context that it ends with, or 0 */
    uint64_t made;  /* a time */
    uint32_t kind, made_stack;
    const char *destroyer; /* NULL while it is alive */
    uint32_t destroyed_stack, destroyed_by, last_use_stack;
    bool with_context;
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

static void mark_destroyed(struct handle *handle, const struct record *record, bool with_context)
{
    handle->destroyer = record->api->name;
    handle->destroyed_stack = record->stack;
    handle->destroyed_by = thread_current()->id;
    handle->with_context = with_context;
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

static COLD void created(struct record *record)
{
    struct handle facts = {
        .value = record_output(record, 0), .made = record->began, .kind = record->api->makes};
    if (!facts.value)
        return;
    CUcontext owner = NULL;
    if (facts.kind != HANDLE_CONTEXT && record->entry != API_cuGreenCtxStreamCreate)
        DRIVER(cuCtxGetCurrent, &owner);
    facts.owner = (uint64_t)owner;
    facts.made_stack = preload->settings.mode == MODE_LIGHT ? 0 : record_stack(record);

    pthread_mutex_lock(&handles.lock);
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
        mark_destroyed(handle, record, false);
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

/* A primary context keeps its own handle when it is reset, but its streams and events end. */
static COLD void context_ended(struct record *record, uint64_t context)
{
    struct handle *handle;
    record_stack(record);
    pthread_mutex_lock(&handles.lock);
    for (size_t cursor = 0; (handle = map_next(&handles.by_value, &cursor));)
        if (handle->owner == context && !handle->destroyer && handle->made < record->began)
            mark_destroyed(handle, record, true);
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
        use.with_context = handle->with_context;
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
    if (kind == HANDLE_STREAM || kind == HANDLE_EVENT)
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

HOT void handles_begin(struct record *record)
{
    const struct api *api = record->api;
    for (unsigned left = api->handles; left; left &= left - 1) {
        uint64_t value = record->args[__builtin_ctz(left)];
        if (may_be_destroyed(preload, value))
            check(record, value, false);
    }
    if (api->role == ROLE_LAUNCH_EX && record->args[0]) {
        uint64_t value = (uint64_t)((const CUlaunchConfig *)record->args[0])->hStream;
        if (may_be_destroyed(preload, value))
            check(record, value, false);
    }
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
    } else if (api->makes) {
        created(record);
    } else if (api->role == ROLE_CTX_DESTROY && record->destroys_handle) {
        context_ended(record, record->args[0]);
    } else if ((api->role == ROLE_CTX_RESET || api->role == ROLE_CTX_RELEASE) && record->context &&
               LOAD(record->context->ended)) {
        context_ended(record, (uint64_t)record->context->handle);
    }
}
