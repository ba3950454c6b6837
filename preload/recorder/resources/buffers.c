/* Live allocations of every kind, and the most recently freed. */
#include <stdlib.h>
#include <string.h>

#include "preload/recorder/gpu/gpu.h"
#include "preload/recorder/map.h"
#include "preload/recorder/memory/memory.h"
#include "preload/recorder/resources/handles.h"
#include "preload/recorder/resources/resources.h"

#define LIVE_MAX 131072
#define FREED_MAX 8192

struct buffer {
    struct event_snapshot_buffer facts;
    const struct context *context; /* the one that it ends with, if any */
    int gpu;                       /* whose memory it takes, or -1 */
    const char *freer;             /* the call that freed it alone, and not with its context */
    uint32_t freed_by;             /* that call's thread */
    char name[];
};

static PER_PROCESS struct {
    pthread_mutex_t lock;
    struct map live;
    struct buffer **freed; /* a ring */
    uint64_t freed_count;
    bool lost;
} buffers;

/* Where the driver will not say, a pool is the current GPU's. A captured allocation takes none yet.
 */
static int gpu_charged(const struct event_snapshot_buffer *facts, const struct record *record)
{
    if (facts->kind == BUFFER_MANAGED || facts->kind == BUFFER_IPC)
        return -1;
    const struct context *context =
        facts->device < 0 && facts->kind == BUFFER_POOLED && !record->captured ? context_current()
                                                                               : NULL;
    return context ? context->device : facts->device;
}

static void account(const struct buffer *buffer, __typeof__(usage_add) *change)
{
    const struct event_snapshot_buffer *facts = &buffer->facts;
    if (buffer->gpu < 0)
        return;
    memory_lock();
    tensor_log_apply(buffer->gpu); /* which came first */
    change(buffer->gpu, site_make(facts->allocation_stack, SITE_DRIVER), facts->size);
    memory_unlock();
}

static void keep_as_freed(struct buffer *buffer, const struct record *record)
{
    account(buffer, usage_remove);
    buffer->facts.freed = record->began;
    buffer->facts.free_stack = record->stack;
    buffer->facts.free_stream = record->position.number;
    if (record->position.number)
        buffer->facts.free_stream_kind = page->streams[record->position.slot].kind;
    buffer->facts.free_index = record->position.index;
    if (!buffers.freed && !(buffers.freed = calloc(FREED_MAX, sizeof(void *)))) {
        free(buffer);
        return;
    }
    struct buffer **place = &buffers.freed[buffers.freed_count++ % FREED_MAX];
    free(*place);
    *place = buffer;
}

static void capture_stack(struct record *record)
{
    if (preload->settings.mode != MODE_LIGHT)
        record_stack(record);
}

static bool is_host(uint32_t kind)
{
    return kind == BUFFER_PINNED || kind == BUFFER_REGISTERED;
}

/* Pools and mappings can put memory on any GPU, and outlive the context. */
static bool is_of_context(uint32_t kind)
{
    return kind != BUFFER_POOLED && kind != BUFFER_MAPPED;
}

static int device_of(uint64_t address)
{
    int device = -1;
    CUpointer_attribute attribute = CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL;
    DRIVER(cuPointerGetAttributes, 1, &attribute, (void *[]){&device}, address);
    return device < 0 ? -1 : device;
}

static void add(struct record *record, enum buffer_kind kind, uint64_t address, uint64_t size)
{
    const char *name = kind == BUFFER_GLOBAL ? record->name : "";
    size_t name_size = strlen(name) + 1;
    struct buffer *buffer = address ? malloc(sizeof *buffer + name_size) : NULL;
    if (!buffer)
        return;
    capture_stack(record);
    buffer->freer = NULL;
    buffer->context = is_of_context(kind) ? context_current() : NULL;
    buffer->facts = (struct event_snapshot_buffer){
        .address = address,
        .size = size,
        .kind = kind,
        .device = is_host(kind)                           ? -1
                  : buffer->context && kind != BUFFER_IPC ? buffer->context->device
                                                          : device_of(address),
        .name = memcpy(buffer->name, name, name_size),
        .allocated = now(),
        .allocation_stack = record->stack,
    };
    buffer->gpu = gpu_charged(&buffer->facts, record);

    pthread_mutex_lock(&buffers.lock);
    struct buffer *old = map_get(&buffers.live, address);
    if ((old || buffers.live.count < LIVE_MAX) && map_put(&buffers.live, address, buffer)) {
        /* A variable that is looked up again, or a buffer whose free has yet to return. */
        if (old)
            account(old, usage_remove);
        free(old);
        account(buffer, usage_add);
    } else {
        buffers.lost = true;
        free(buffer);
    }
    pthread_mutex_unlock(&buffers.lock);
}

uint64_t buffer_size_asked(const struct record *record)
{
    if (record->api->role == ROLE_ALLOC_PITCH)
        return record->args[2] * record->args[3];
    return record->api->size == API_NO_ARG ? 0 : record->args[record->api->size];
}

static uint64_t imported_size(uint64_t address)
{
    size_t size = 0;
    CUpointer_attribute attribute = CU_POINTER_ATTRIBUTE_RANGE_SIZE;
    DRIVER(cuPointerGetAttributes, 1, &attribute, (void *[]){&size}, address);
    return size;
}

void buffer_allocated(struct record *record)
{
    static const enum buffer_kind kinds[ROLE_COUNT] = {
        [ROLE_ALLOC] = BUFFER_DEVICE,          [ROLE_ALLOC_PITCH] = BUFFER_PITCHED,
        [ROLE_ALLOC_MANAGED] = BUFFER_MANAGED, [ROLE_ALLOC_ASYNC] = BUFFER_POOLED,
        [ROLE_ALLOC_HOST] = BUFFER_PINNED,     [ROLE_HOST_REGISTER] = BUFFER_REGISTERED,
        [ROLE_MEM_MAP] = BUFFER_MAPPED,        [ROLE_IPC_OPEN] = BUFFER_IPC,
    };
    if (record->result != CUDA_SUCCESS)
        return;
    enum buffer_kind kind = kinds[record->api->role];
    bool given_address = kind == BUFFER_REGISTERED || kind == BUFFER_MAPPED;
    uint64_t address = given_address ? record->args[0] : (record->value = record_output(record, 0));
    uint64_t size = kind == BUFFER_PITCHED ? record_output(record, 1) * record->args[3]
                    : kind == BUFFER_IPC   ? imported_size(address)
                                           : buffer_size_asked(record);
    add(record, kind, address, size);
    if (record->entry == API_cuMemHostAlloc && (record->args[2] & CU_MEMHOSTALLOC_DEVICEMAP))
        flag_allocated(address, size, context_current());
}

void buffer_add_global(struct record *record, uint64_t address, uint64_t size)
{
    add(record, BUFFER_GLOBAL, address, size);
}

void buffer_freeing(struct record *record)
{
    if (record->entry == API_cuMemFreeHost)
        flag_freeing(record);
    if (record->api->stream == API_NO_ARG)
        return;
    struct stream *stream = stream_acquire(record, record_stream_handle(record));
    if (stream) {
        record->position = queue_end(stream);
        stream_release(stream);
    }
}

static COLD void note_second_free(struct record *record)
{
    struct event_stale_use use = {.kind = HANDLE_BUFFER, .handle = record->args[0]};
    pthread_mutex_lock(&buffers.lock);
    uint64_t kept = map_get(&buffers.live, use.handle) ? 0 : buffers.freed_count;
    for (uint64_t age = 1; age <= FREED_MAX && age <= kept; age++) {
        const struct buffer *buffer = buffers.freed[(kept - age) % FREED_MAX];
        if (buffer->facts.address != use.handle)
            continue;
        use.made_stack = buffer->facts.allocation_stack;
        use.destroyer = buffer->freer;
        use.destroyed_stack = buffer->facts.free_stack;
        use.destroyed_by = buffer->freed_by;
        break;
    }
    pthread_mutex_unlock(&buffers.lock);
    if (use.destroyer)
        handles_note_failed_use(record, &use);
}

void buffer_freed(struct record *record)
{
    if (record->result == CUDA_ERROR_INVALID_VALUE && record->api->role != ROLE_MEM_UNMAP)
        note_second_free(record);
    if (record->result != CUDA_SUCCESS || record->captured)
        return;
    capture_stack(record);
    /* One call can unmap several neighbours. */
    uint64_t address = record->args[0];
    uint64_t end = address + (record->api->role == ROLE_MEM_UNMAP ? record->args[1] : 1);
    pthread_mutex_lock(&buffers.lock);
    while (address < end) {
        struct buffer *buffer = map_get(&buffers.live, address);
        /* Another thread may have been given the address already. */
        if (!buffer || buffer->facts.allocated > record->began)
            break;
        map_remove(&buffers.live, address);
        address += buffer->facts.size ? buffer->facts.size : 1;
        buffer->freer = record->api->name;
        buffer->freed_by = thread_current()->id;
        keep_as_freed(buffer, record);
    }
    pthread_mutex_unlock(&buffers.lock);
}

struct ending {
    const struct record *record;
    const struct context *context;
};

static bool free_with_context(void *value, void *data)
{
    struct buffer *buffer = value;
    const struct ending *ending = data;
    if (buffer->context != ending->context)
        return false;
    keep_as_freed(buffer, ending->record);
    return true;
}

void buffers_context_ended(struct record *record, const struct context *context)
{
    capture_stack(record);
    pthread_mutex_lock(&buffers.lock);
    map_remove_if(&buffers.live, free_with_context, &(struct ending){record, context});
    pthread_mutex_unlock(&buffers.lock);
}

uint64_t buffers_held(int device)
{
    uint64_t held = 0;
    const struct buffer *buffer;
    pthread_mutex_lock(&buffers.lock);
    for (size_t cursor = 0; (buffer = map_next(&buffers.live, &cursor));)
        if (buffer->gpu == device)
            held += buffer->facts.size;
    pthread_mutex_unlock(&buffers.lock);
    return held;
}

struct extent {
    uint64_t start, end;
};

static int compare_starts(const void *left, const void *right)
{
    uint64_t a = ((const struct extent *)left)->start, b = ((const struct extent *)right)->start;
    return (a > b) - (a < b);
}

void buffers_around(struct event_snapshot_access *access)
{
    const struct buffer *buffer;
    size_t count = 0;
    pthread_mutex_lock(&buffers.lock);
    struct extent *all = calloc(buffers.live.count + 1, sizeof *all);
    for (size_t cursor = 0; all && (buffer = map_next(&buffers.live, &cursor));)
        all[count++] =
            (struct extent){buffer->facts.address, buffer->facts.address + buffer->facts.size};
    pthread_mutex_unlock(&buffers.lock);
    if (!all)
        return;
    qsort(all, count, sizeof *all, compare_starts);
    const struct extent *each = all;
    for (; each < all + count && each->start <= access->address; each++) {
        if (each->start / MAPPING_UNIT * MAPPING_UNIT > access->row_end)
            access->row_start = each->start;
        access->row_end = (each->end + MAPPING_UNIT - 1) / MAPPING_UNIT * MAPPING_UNIT;
        access->buffer_below = each->start;
    }
    access->buffer_above = each->start; /* the spare one at the end has 0 */
    free(all);
}

static const struct buffer *mapping_at(uint64_t address)
{
    const struct buffer *buffer = map_get(&buffers.live, address);
    return buffer && buffer->facts.kind == BUFFER_MAPPED && buffer->facts.size ? buffer : NULL;
}

/* A growing pool maps equal pieces side by side. The first stands for them all; the rest are empty.
 */
static uint64_t size_with_neighbours(const struct buffer *buffer)
{
    uint64_t start = buffer->facts.address, size = buffer->facts.size;
    if (buffer->facts.kind != BUFFER_MAPPED)
        return size;
    const struct buffer *other = mapping_at(start - size);
    if (other && other->facts.size == size)
        return 0;
    while ((other = mapping_at(start + size)))
        size += other->facts.size;
    return size;
}

static void describe(const struct buffer *buffer, uint64_t size, uint32_t snapshot)
{
    struct event_snapshot_buffer facts = buffer->facts;
    facts.snapshot = snapshot;
    facts.size = size;
    emit_snapshot_buffer(&facts);
}

bool buffers_describe(uint32_t snapshot, struct addresses *addresses)
{
    const struct buffer *buffer;
    pthread_mutex_lock(&buffers.lock);
    for (size_t cursor = 0; (buffer = map_next(&buffers.live, &cursor));) {
        uint64_t size = size_with_neighbours(buffer);
        if (size && addresses_claim(addresses, buffer->facts.address, size, CLAIM_LIVE))
            describe(buffer, size, snapshot);
    }
    /* Newest first: an address that was reused many times needs only its last few owners. */
    for (uint64_t age = 1; age <= FREED_MAX && age <= buffers.freed_count; age++) {
        buffer = buffers.freed[(buffers.freed_count - age) % FREED_MAX];
        if (addresses_claim(addresses, buffer->facts.address, buffer->facts.size, CLAIM_FREED))
            describe(buffer, buffer->facts.size, snapshot);
    }
    bool whole = !buffers.lost;
    pthread_mutex_unlock(&buffers.lock);
    return whole;
}
