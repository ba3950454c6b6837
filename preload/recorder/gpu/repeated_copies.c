#include "preload/recorder/gpu/repeated_copies.h"

#include <string.h>

#include "preload/recorder/gpu/gpu.h"
#include "preload/recorder/map.h"

#define SOURCES_KEPT 128
#define REPEATS_KEPT 512
#define REPEATS_DESCRIBED 128

struct copy {
    uint64_t source, destination, size, time;
    uint32_t stack, slot;
    uint64_t index;
};

static PER_PROCESS struct {
    pthread_mutex_t lock;
    struct copy latest[SOURCES_KEPT]; /* by a hash of the source */
    struct repeat {
        struct copy earlier, later;
    } repeats[REPEATS_KEPT]; /* a ring */
    uint64_t count;
} copies;

static bool is_unconfirmed(const struct copy *copy)
{
    return LOAD(page->streams[copy->slot].confirmed) < copy->index;
}

static bool may_read_host_later(const struct record *record)
{
    return record->result == CUDA_SUCCESS && record->position.number && record->op.copy.source &&
           record->api->stream != API_NO_ARG && !strstr(record->api->name, "Dto");
}

void repeated_copies_note(const struct record *record)
{
    if (preload->settings.mode == MODE_LIGHT || !may_read_host_later(record))
        return;
    const struct page_op *op = &record->op;
    struct copy later = {.source = op->copy.source,
                         .destination = op->copy.destination,
                         .size = op->copy.size,
                         .time = op->time,
                         .stack = op->stack,
                         .slot = record->position.slot,
                         .index = op->index};
    struct copy *place = &copies.latest[hash_mix(0, later.source) % SOURCES_KEPT];
    pthread_mutex_lock(&copies.lock);
    struct copy earlier = *place;
    *place = later;
    pthread_mutex_unlock(&copies.lock);
    if (earlier.source != later.source || !is_unconfirmed(&earlier) ||
        queue_refresh(stream_in_slot(earlier.slot)) >= earlier.index)
        return;
    pthread_mutex_lock(&copies.lock);
    copies.repeats[copies.count++ % REPEATS_KEPT] = (struct repeat){earlier, later};
    pthread_mutex_unlock(&copies.lock);
}

/* The oldest are those next to the work that was running. */
void repeated_copies_describe(uint32_t snapshot, struct addresses *sources)
{
    pthread_mutex_lock(&copies.lock);
    uint64_t at = copies.count > REPEATS_KEPT ? copies.count - REPEATS_KEPT : 0;
    for (unsigned room = REPEATS_DESCRIBED; room && at < copies.count; at++) {
        const struct repeat *repeat = &copies.repeats[at % REPEATS_KEPT];
        const struct copy *earlier = &repeat->earlier;
        if (!is_unconfirmed(&repeat->later))
            continue;
        room--;
        addresses_add(sources, (const uint8_t *)&earlier->source, sizeof earlier->source);
        EMIT(snapshot_repeated_copy, .snapshot = snapshot, .source = earlier->source,
             .destination = earlier->destination, .size = earlier->size, .time = earlier->time,
             .stack = earlier->stack, .next_time = repeat->later.time,
             .next_stack = repeat->later.stack);
    }
    pthread_mutex_unlock(&copies.lock);
}
