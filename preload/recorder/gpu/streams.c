/* Gives each stream a slot in the progress page. Handles are reused, so the key is its id. */
#include <stdlib.h>

#include "preload/recorder/gpu/gpu.h"
#include "preload/recorder/map.h"
#include "preload/recorder/resources/handles.h"

#define DEFAULT_CONNECTIONS 8
#define MPS_CONNECTIONS 2

/* Just short of where a mark's 32 bits wrap, so that any run of some length tests that. */
#define FIRST_INDEX 0xffffff80ULL

static PER_PROCESS struct {
    pthread_mutex_t lock;
    struct map by_key;
    struct map created; /* the context of each live stream that the program made, by handle */
    struct stream **slots;
    uint64_t ever_created;
    uint32_t slots_used, next_to_reuse, numbered;
    int alive; /* besides the legacy stream */
    int connections;
} streams;

struct stream *stream_in_slot(uint32_t slot)
{
    return slot < LOAD(streams.slots_used) ? streams.slots[slot] : NULL;
}

uint32_t stream_slot(const struct stream *stream)
{
    return (uint32_t)(stream->slot - page->streams);
}

/* How many connections to the GPU the driver has for a context's streams. */
int streams_connections(void)
{
    enum { UNSET = -1 };
    if (!LOAD(streams.connections)) {
        const char *setting = getenv("CUDA_DEVICE_MAX_CONNECTIONS");
        long connections = setting ? strtol(setting, NULL, 10) : 0;
        STORE(streams.connections, connections > 0 && connections <= 32 ? (int)connections : UNSET);
    }
    int asked = LOAD(streams.connections);
    return asked != UNSET ? asked : devices_use_mps() ? MPS_CONNECTIONS : DEFAULT_CONNECTIONS;
}

int streams_alive(void)
{
    return LOAD(streams.alive);
}

unsigned streams_per_connection(void)
{
    int alive = LOAD(streams.alive);
    return 1 + (unsigned)((alive > 0 ? alive : 0) / streams_connections());
}

/* The legacy stream and the blocking ones wait for each other without a call that says so. */
HOT bool stream_has_implicit_wait(struct stream *stream)
{
    struct context *context = stream->context;
    if (!stream->blocking)
        return false;
    bool legacy = stream->slot->kind == STREAM_LEGACY;
    uint64_t others = legacy ? LOAD(context->blocking_ops) : LOAD(context->legacy_ops);
    bool waits = others != stream->implicit_seen;
    stream->implicit_seen = others;
    uint64_t *own = legacy ? &context->legacy_ops : &context->blocking_ops;
    STORE(*own, LOAD(*own) + 1); /* a lost increment still changes it */
    return waits;
}

void stream_release(struct stream *stream)
{
    ADD(stream->users, -1);
}

bool stream_hold(struct stream *stream, uint64_t key)
{
    if (!stream)
        return false;
    ADD(stream->users, 1);
    if (__atomic_load_n(&stream->key, __ATOMIC_SEQ_CST) == key)
        return true;
    stream_release(stream);
    return false;
}

/*
 * A handle that the program made keeps its meaning until another is made. A default one changes
 * with the context, which the runtime can set unseen, so only the driver knows.
 */
uint64_t stream_key_now(struct stream *likely, CUstream handle)
{
    uint64_t key = LOAD(likely->key), created = LOAD(streams.ever_created);
    if (created && LOAD(likely->handle_good_for) == created && LOAD(likely->handle) == handle &&
        !LOAD(likely->destroyed))
        return key;
    unsigned long long id;
    if (DRIVER(cuStreamGetId, handle, &id) != CUDA_SUCCESS)
        return 0;
    if (DRIVER_KEY(id) == key && handle != CU_STREAM_LEGACY && handle != CU_STREAM_PER_THREAD)
        STORE(likely->handle_good_for, created);
    return DRIVER_KEY(id);
}

/* A mark that is still on its way would land on the slot's next owner. */
static bool settled(struct stream *stream)
{
    const struct page_stream *slot = stream->slot;
    return (LOAD(stream->context->ended) && !LOAD(stream->context->abandoned)) ||
           (!LOAD(stream->last_event) && queue_refresh(stream) >= slot->last_faultable &&
            LOAD(page->marks[slot->row][stream_slot(stream)]) == (uint32_t)stream->last_mark);
}

static bool take_back(struct stream *stream)
{
    uint64_t key = __atomic_exchange_n(&stream->key, 0, __ATOMIC_SEQ_CST);
    queue_lock(stream);
    bool borrowed = stream->order_locked;
    queue_unlock(stream);
    if (borrowed || __atomic_load_n(&stream->users, __ATOMIC_SEQ_CST) || !settled(stream)) {
        STORE(stream->key, key);
        return false;
    }
    map_remove(&streams.by_key, key);
    return true;
}

static struct stream *reuse_slot(bool even_if_alive, uint32_t tries)
{
    for (uint32_t i = 0; i < tries && i < streams.slots_used; i++) {
        struct stream *stream = streams.slots[streams.next_to_reuse++ % streams.slots_used];
        if ((even_if_alive || LOAD(stream->destroyed) || LOAD(stream->context->ended)) &&
            take_back(stream))
            return stream;
    }
    return NULL;
}

static struct stream *new_slot(void)
{
    if (!streams.slots)
        streams.slots = calloc(PAGE_STREAMS, sizeof(void *));
    struct stream *stream =
        streams.slots && streams.slots_used < PAGE_STREAMS ? calloc(1, sizeof *stream) : NULL;
    if (stream) {
        stream->slot = &page->streams[streams.slots_used];
        stream->slot->queued = FIRST_INDEX;
        streams.slots[streams.slots_used] = stream;
    }
    return stream;
}

static void assign(struct stream *stream, const struct stream *facts, enum stream_kind kind)
{
    struct page_stream *slot = stream->slot;
    queue_lock(stream);
    queue_clear(stream);
    STORE(stream->context, facts->context);
    STORE(stream->handle, facts->handle);
    stream->blocking = facts->blocking;
    stream->green = facts->green;
    STORE(stream->handle_good_for, 0);
    STORE(stream->destroyed, false);
    stream->overlapping = stream->ends_with_kernel = stream->counting = false;
    stream->counters = (struct stream_counters){0};
    STORE(stream->last_event, NULL);
    STORE(stream->certain, slot->queued);
    page_stream_hold(slot, 0, false);
    stream->implicit_seen = 0;
    STORE(slot->confirmed, slot->queued);
    STORE(slot->marked, slot->queued);
    STORE(stream->last_mark, slot->queued);
    STORE(stream->last_issued, slot->queued);
    STORE(slot->number, ++streams.numbered);
    slot->context = facts->context->id;
    slot->kind = (uint8_t)kind;
    STORE(slot->row, (uint16_t)(facts->context->row < 0 ? 0 : facts->context->row));
    STORE(page->marks[slot->row][stream_slot(stream)], (uint32_t)slot->queued);
    queue_unlock(stream);
    STORE(stream->key, facts->key);
}

static COLD struct stream *find_held(uint64_t key)
{
    pthread_mutex_lock(&streams.lock);
    struct stream *stream = map_get(&streams.by_key, key);
    bool held = stream_hold(stream, key);
    pthread_mutex_unlock(&streams.lock);
    return held ? stream : NULL;
}

static struct stream *add_held(const struct stream *facts, enum stream_kind kind)
{
    pthread_mutex_lock(&streams.lock);
    struct stream *stream = map_get(&streams.by_key, facts->key);
    if (!stream && ((stream = reuse_slot(false, 8)) || (stream = new_slot()) ||
                    (stream = reuse_slot(true, PAGE_STREAMS)))) {
        assign(stream, facts, kind);
        map_put(&streams.by_key, facts->key, stream);
        if (stream_slot(stream) == streams.slots_used)
            STORE(streams.slots_used, streams.slots_used + 1);
        if (kind == STREAM_PER_THREAD && !thread_current()->own_stream.number)
            ADD(streams.alive, 1);
        if (kind == STREAM_PER_THREAD)
            thread_current()->own_stream = queue_end(stream);
    }
    bool held = stream_hold(stream, facts->key);
    pthread_mutex_unlock(&streams.lock);
    if (!held)
        preload->report_gap("more streams were busy at once than cutrace can follow", NULL);
    return held ? stream : NULL;
}

/* Green contexts came with this function, so it is absent only where they are. */
static CUresult find_context(CUstream handle, CUcontext *context, bool *green)
{
    CUgreenCtx part = NULL;
    if (DRIVER(cuStreamGetCtx_v2, handle, context, &part) == CUDA_SUCCESS) {
        *green = part;
        return CUDA_SUCCESS;
    }
    *green = false;
    return DRIVER(cuStreamGetCtx, handle, context);
}

static COLD struct stream *stream_register(struct record *record, CUstream handle, uint64_t key)
{
    struct stream facts = {.key = key, .handle = handle};
    CUcontext context;
    unsigned flags = 0;
    if (find_context(handle, &context, &facts.green) != CUDA_SUCCESS ||
        !(facts.context = context_for(context, record)))
        return NULL;
    DRIVER(cuStreamGetFlags, handle, &flags);
    facts.blocking = !(flags & CU_STREAM_NON_BLOCKING);
    return add_held(&facts, handle == CU_STREAM_LEGACY       ? STREAM_LEGACY
                            : handle == CU_STREAM_PER_THREAD ? STREAM_PER_THREAD
                                                             : STREAM_CREATED);
}

/* The driver is also asked after a failure, when its refusal keeps useless ops off the queues. */
static bool may_be_captured(const struct stream *recent, CUstream handle)
{
    return captures_possible() || !recent || LOAD(recent->handle) != handle ||
           LOAD(page->header.failed);
}

CUstream stream_named(const struct record *record, CUstream handle)
{
    return handle ?: record->api->flags & API_PER_THREAD ? CU_STREAM_PER_THREAD : CU_STREAM_LEGACY;
}

/* NULL inside a capture, or if the driver will refuse the program's call too. */
HOT struct stream *stream_acquire(struct record *record, CUstream handle)
{
    handle = stream_named(record, handle);
    if (handle_is_destroyed(handle))
        return NULL;
    struct thread *thread = thread_current();
    struct stream *stream = thread->recent_stream;
    CUstreamCaptureStatus capture = CU_STREAM_CAPTURE_STATUS_NONE;
    if (may_be_captured(stream, handle) &&
        DRIVER(cuStreamIsCapturing, handle, &capture) != CUDA_SUCCESS)
        return NULL;
    record->captured = capture != CU_STREAM_CAPTURE_STATUS_NONE ? handle : NULL;
    if (record->captured)
        return NULL;
    unsigned long long id;
    if (DRIVER(cuStreamGetId, handle, &id) != CUDA_SUCCESS) {
        if (!preload->real[API_cuStreamGetId])
            preload->report_gap("the driver is older than CUDA 12: streams are not followed", NULL);
        return NULL;
    }
    if (!stream_hold(stream, DRIVER_KEY(id)) && !(stream = find_held(DRIVER_KEY(id))))
        stream = stream_register(record, handle, DRIVER_KEY(id));
    thread->recent_stream = stream;
    if (stream)
        record->stream_number = stream->slot->number;
    return stream;
}

/* For work whose stream cannot be told. It gets no marks, and only a context's sync confirms it. */
struct stream *stream_acquire_unknown(void)
{
    struct stream facts = {.context = context_current()};
    if (!facts.context)
        return NULL;
    facts.key = UNKNOWN_KEY(facts.context);
    return add_held(&facts, STREAM_UNKNOWN);
}

CUstream record_stream_handle(const struct record *record)
{
    return record->api->stream == API_NO_ARG ? NULL : (CUstream)record->args[record->api->stream];
}

/*
 * Marks leave room for each stream whose work a spinning kernel could come to wait for. These
 * libraries keep 20 and 32 streams of their own, mostly idle, and order their work by events.
 */
static bool is_librarys_own(const struct record *record)
{
    return objects_include("xla_cuda_plugin", record->caller) ||
           objects_include("libcudnn", record->caller);
}

void stream_created(struct record *record)
{
    CUcontext handle;
    bool green;
    record->value = record_output(record, 0);
    ADD(streams.ever_created, 1);
    if (!record->value || find_context((CUstream)record->value, &handle, &green) != CUDA_SUCCESS)
        return;
    struct context *context = context_for(handle, record);
    if (!context || is_librarys_own(record))
        return;
    pthread_mutex_lock(&streams.lock);
    if (!map_get(&streams.created, record->value) &&
        map_put(&streams.created, record->value, context))
        ADD(streams.alive, 1);
    pthread_mutex_unlock(&streams.lock);
}

static bool is_same_context(void *context, void *other)
{
    return context == other;
}

void streams_context_ended(const struct context *context)
{
    pthread_mutex_lock(&streams.lock);
    size_t before = streams.created.count;
    map_remove_if(&streams.created, is_same_context, (void *)context);
    ADD(streams.alive, -(int)(before - streams.created.count));
    pthread_mutex_unlock(&streams.lock);
}

void stream_destroying(struct record *record)
{
    /* Ahead of the call, after which another thread may be given the same handle. */
    pthread_mutex_lock(&streams.lock);
    if (map_remove(&streams.created, (uint64_t)record_stream_handle(record)))
        ADD(streams.alive, -1);
    pthread_mutex_unlock(&streams.lock);

    struct stream *stream = stream_acquire(record, record_stream_handle(record));
    if (!stream)
        return;
    if (stream->slot->kind == STREAM_CREATED) {
        polls_suspend();
        STORE(stream->destroyed, true);
        polls_resume();
        polls_follow_destroyed(stream);
    }
    stream_release(stream);
}

/* Nobody can ask about a thread's default stream once the thread is gone. */
void streams_thread_ending(const struct thread *thread)
{
    if (!thread->own_stream.number)
        return;
    ADD(streams.alive, -1);
    struct stream *stream = stream_in_slot(thread->own_stream.slot);
    uint64_t key = LOAD(stream->key);
    if (!stream_hold(stream, key))
        return;
    CUstreamCaptureStatus capture;
    unsigned long long id;
    if (stream->slot->number == thread->own_stream.number) {
        if (!LOAD(page->header.exited) &&
            DRIVER(cuStreamIsCapturing, stream->handle, &capture) == CUDA_SUCCESS && !capture &&
            DRIVER(cuStreamGetId, stream->handle, &id) == CUDA_SUCCESS && DRIVER_KEY(id) == key)
            polls_follow_destroyed(stream);
        STORE(stream->destroyed, true);
    }
    stream_release(stream);
}
