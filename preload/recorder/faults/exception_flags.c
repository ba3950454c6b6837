/*
 * Watches what may be CUDA.jl's exception flag: a few bytes of mapped host memory that a kernel
 * sets in place of faulting, and that the host clears when it looks. The driver never hears of it.
 */
#include "preload/recorder/faults/sticky_error.h"
#include "preload/recorder/gpu/gpu.h"
#include "preload/recorder/map.h"
#include "preload/recorder/resources/resources.h"

#define SMALL_FLAG 8
#define LARGE_FLAG 48
#define WATCHED_MAX 16
#define CANDIDATES_MAX 4096
#define SNAPSHOTS_PER_FLAG 4

struct flag {
    const uint32_t *memory; /* NULL if the entry is free */
    const struct context *context;
    uint32_t size, evidence;
    bool set;
    uint64_t times;
    uint32_t snapshot; /* of the time that it is set now */
    uint32_t sync_stack;
    bool sync_at_exit;
};

static PER_PROCESS struct {
    pthread_mutex_t lock; /* innermost; also keeps the memory from being freed under a reader */
    pthread_mutex_t sampling;
    struct map candidates; /* address -> context, with the low bit set for a large one */
    struct map globals;    /* address of `exception_flag` -> image */
    struct map by_image;   /* image -> flag */
    struct flag watched[WATCHED_MAX];
    bool possible, watching;
    uint32_t poll_stack;
    uint32_t awaits_next_call; /* a snapshot */
} flags;

bool flags_possible(void)
{
    return LOAD(flags.possible);
}

void flag_allocated(uint64_t address, uint64_t size, const struct context *context)
{
    if ((size != SMALL_FLAG && size != LARGE_FLAG) || !context)
        return;
    pthread_mutex_lock(&flags.lock);
    if (flags.candidates.count < CANDIDATES_MAX)
        map_put(&flags.candidates, address, (void *)((uintptr_t)context | (size == LARGE_FLAG)));
    STORE(flags.possible, true);
    pthread_mutex_unlock(&flags.lock);
}

static const struct context *candidate_context(const void *candidate)
{
    return (const struct context *)((uintptr_t)candidate & ~(uintptr_t)1);
}

static struct flag *watch(uint64_t address)
{
    void *candidate = map_get(&flags.candidates, address);
    struct flag *unused = NULL;
    for (struct flag *flag = flags.watched; candidate && flag < flags.watched + WATCHED_MAX;
         flag++) {
        if ((uint64_t)flag->memory == address)
            return flag;
        if (!flag->memory && !unused)
            unused = flag;
    }
    if (unused) {
        *unused = (struct flag){
            .memory = (const uint32_t *)address,
            .context = candidate_context(candidate),
            .size = (uintptr_t)candidate & 1 ? LARGE_FLAG : SMALL_FLAG,
            .evidence = FLAG_EVERY_LAUNCH,
            .set = LOAD(*(const uint32_t *)address),
        };
        STORE(flags.watching, true);
    }
    return unused;
}

static bool is_same(void *value, void *other)
{
    return value == other;
}

static void unwatch(struct flag *flag)
{
    flag->memory = NULL;
    map_remove_if(&flags.by_image, is_same, flag);
}

void flag_freeing(struct record *record)
{
    if (!flags_possible())
        return;
    flags_sample(record);
    pthread_mutex_lock(&flags.lock);
    map_remove(&flags.candidates, record->args[0]);
    for (unsigned i = 0; i < WATCHED_MAX; i++)
        if ((uint64_t)flags.watched[i].memory == record->args[0])
            unwatch(&flags.watched[i]);
    pthread_mutex_unlock(&flags.lock);
}

static bool is_of_context(void *candidate, void *context)
{
    return candidate_context(candidate) == context;
}

void flags_context_ending(const struct context *context)
{
    pthread_mutex_lock(&flags.lock);
    map_remove_if(&flags.candidates, is_of_context, (void *)context);
    for (unsigned i = 0; i < WATCHED_MAX; i++)
        if (flags.watched[i].context == context)
            unwatch(&flags.watched[i]);
    pthread_mutex_unlock(&flags.lock);
}

void flag_global_found(uint64_t address, uint32_t image)
{
    pthread_mutex_lock(&flags.lock);
    if (image)
        map_put(&flags.globals, address, (void *)(uintptr_t)image);
    pthread_mutex_unlock(&flags.lock);
}

void flag_copied(uint64_t destination, uint64_t source, uint64_t size)
{
    uint64_t address;
    if (size != sizeof address)
        return;
    pthread_mutex_lock(&flags.lock);
    uint64_t image = (uint64_t)map_get(&flags.globals, destination);
    struct flag *flag = image && safe_read(source, &address, size) == size ? watch(address) : NULL;
    if (flag) {
        flag->evidence |= FLAG_IN_GLOBAL;
        map_put(&flags.by_image, image, flag);
    }
    pthread_mutex_unlock(&flags.lock);
}

static uint8_t flag_id(const struct flag *flag)
{
    return flag ? (uint8_t)(flag - flags.watched + 1) : 0;
}

uint8_t flag_for_launch(uint64_t first_argument, uint32_t image)
{
    const struct context *context = context_current();
    pthread_mutex_lock(&flags.lock);
    struct flag *given = map_get(&flags.by_image, image);
    if (!given)
        given = watch(first_argument);
    for (struct flag *flag = flags.watched; flag < flags.watched + WATCHED_MAX; flag++)
        if (flag != given && flag->context == context)
            flag->evidence &= ~(uint32_t)FLAG_EVERY_LAUNCH;
    pthread_mutex_unlock(&flags.lock);
    return flag_id(given);
}

bool flags_watched(void)
{
    return LOAD(flags.watching);
}

bool flags_newly_set(void)
{
    if (!flags_watched())
        return false;
    bool found = false;
    pthread_mutex_lock(&flags.lock);
    for (const struct flag *flag = flags.watched; flag < flags.watched + WATCHED_MAX; flag++)
        found |= flag->memory && !flag->set && LOAD(flag->memory[0]);
    pthread_mutex_unlock(&flags.lock);
    return found;
}

static bool is_context(const struct context *context, const void *wanted)
{
    return context == wanted;
}

static uint32_t describe(const struct flag *flag, uint8_t id, struct words fields,
                         struct record *record)
{
    struct event_snapshot facts = {
        .reason = SNAPSHOT_FLAG,
        .context = flag->context->id,
        .stack = record ? record_stack(record) : 0,
    };
    uint32_t snapshot = snapshot_write(&facts, id, is_context, flag->context);
    EMIT(flag_set, .snapshot = snapshot, .flag = id, .size = flag->size, .fields = fields,
         .evidence = flag->evidence | (objects_include("libjulia", NULL) ? FLAG_JULIA : 0),
         .call = record ? record->api->name : "", .poll_stack = LOAD(flags.poll_stack));
    STORE(flags.awaits_next_call, snapshot);
    return snapshot;
}

/* A flag that is set again and again is recorded ever more rarely. */
static bool is_power_of_two(uint64_t times)
{
    return times && !(times & (times - 1));
}

static void sample(struct flag *flag, struct record *record)
{
    uint64_t fields[8] = {0};
    pthread_mutex_lock(&flags.lock);
    struct flag seen = *flag;
    uint32_t count = !seen.memory ? 0 : seen.size == LARGE_FLAG ? 8 : 2;
    for (uint32_t i = 0; i < count; i++)
        fields[i] = LOAD(seen.memory[i]);
    pthread_mutex_unlock(&flags.lock);
    if (fields[0] && record && api_role_syncs(record->api->role)) {
        flag->sync_stack = record_stack(record);
        flag->sync_at_exit = threads_exiting();
    }
    if (!seen.memory || seen.set == (fields[0] != 0))
        return;

    if (!seen.set && ++seen.times <= SNAPSHOTS_PER_FLAG)
        seen.snapshot = describe(&seen, flag_id(flag), (struct words){fields, count}, record);
    else if (!seen.set && objects_include("libjulia", NULL))
        report_full_table("exceptions in kernels");
    else if (seen.set && (seen.snapshot || is_power_of_two(seen.times)))
        EMIT(flag_cleared, .snapshot = seen.snapshot, .flag = flag_id(flag), .times = seen.times,
             .sync_stack = seen.sync_stack, .poll_stack = LOAD(flags.poll_stack),
             .exiting = seen.sync_at_exit, .next_call = record ? record->api->name : "");
    pthread_mutex_lock(&flags.lock);
    flag->set = !seen.set;
    flag->times = seen.times;
    flag->snapshot = flag->set ? seen.snapshot : 0;
    pthread_mutex_unlock(&flags.lock);
}

void flags_sample(struct record *record)
{
    if (!flags_watched())
        return;
    if (record && (record->api->flags & API_POLLS) && record->result == CUDA_ERROR_NOT_READY)
        STORE(flags.poll_stack, record_stack(record));
    uint32_t snapshot =
        !record || (record->api->role != ROLE_GETTER && !api_role_syncs(record->api->role))
            ? __atomic_exchange_n(&flags.awaits_next_call, 0, __ATOMIC_SEQ_CST)
            : 0;
    if (snapshot)
        EMIT(flag_next_call, .snapshot = snapshot, .call = record ? record->api->name : "");

    /* What has finished while the flags are clear is innocent. */
    struct stream *stream;
    for (uint32_t i = 0; (stream = stream_in_slot(i)); i++)
        if (LOAD(stream->slot->first_chunk))
            queue_refresh(stream);
    pthread_mutex_lock(&flags.sampling);
    for (unsigned i = 0; i < WATCHED_MAX; i++)
        if (LOAD(flags.watched[i].memory))
            sample(&flags.watched[i], record);
    pthread_mutex_unlock(&flags.sampling);
}
