/*
 * Finds the progress counter of the launch that a stream was last given. The driver keeps for each
 * stream a record of its newest work, which names one of the stream's launch slots and how often
 * that slot has been used. The slot's counter is four times that number, plus 1 once the launch has
 * started and 2 once it has ended.
 *
 * None of this is documented. So the places in the two large structures are searched for, and no
 * pointer is followed directly unless a read that cannot crash has already been there.
 */
#include <stdlib.h>

#include "preload/recorder/gpu/gpu.h"

/* Where driver 580 has a context's legacy stream, and a stream's newest work. */
#define USUAL_LEGACY_PLACE 0x68
#define USUAL_NEWEST_PLACE 0x268
/* A stream's id is followed by the address of the next in its context's list. */
#define ID_BEFORE_NEWEST 0x118
#define LIST_MAX 4096
#define CONTEXT_WORDS 128
#define STREAM_WORDS 512
/* A search fails also if the launch left some other kind of record, so it is made again. */
#define SEARCHES 4

/* The counter's address is this far into a structure whose own is this far into the slot. */
#define SLOT_COUNTER_PLACE 0x18

enum { WORK_IS_LAUNCH = 3 };

struct newest_work {
    uint64_t device, context;
    uint32_t count;
    const void *entries; /* `kind`, unless there were too many */
    uint64_t capacity;
    uint32_t kind;
    uint64_t slot, uses;
};

static PER_PROCESS struct {
    uint32_t legacy_place, newest_place; /* as last found, or 0 */
    uint64_t last_listed;                /* the stream that a walk last ended at */
    int failures[STREAM_UNKNOWN];        /* for each kind of stream */
} layout;

static uint64_t read_word(uint64_t address)
{
    uint64_t word;
    return safe_read(address, &word, sizeof word) == sizeof word ? word : 0;
}

static bool may_be_pointer(uint64_t word)
{
    return word % sizeof word == 0 && word >> 16 && !(word >> 48);
}

/* Other threads' syncs change it meanwhile. */
static bool holds_one_launch(const volatile struct newest_work *work, uint64_t address)
{
    return work->count == 1 && work->kind == WORK_IS_LAUNCH &&
           (uint64_t)work->entries == address + offsetof(struct newest_work, kind);
}

static bool is_newest_work(uint64_t address, const struct stream *stream)
{
    struct newest_work work;
    return may_be_pointer(address) && safe_read(address, &work, sizeof work) == sizeof work &&
           work.context == (uint64_t)stream->context->handle && holds_one_launch(&work, address);
}

/* `body` is the driver's structure for some stream, which is this one if it holds its id. */
static bool search_stream(struct stream *stream, uint64_t body, uint64_t *words)
{
    size_t count =
        may_be_pointer(body) ? safe_read(body, words, STREAM_WORDS * sizeof *words) / 8 : 0;
    bool has_id = false;
    for (size_t i = 0; i < count; i++)
        has_id |= DRIVER_KEY(words[i]) == LOAD(stream->key);
    size_t first = (LOAD(layout.newest_place) ?: USUAL_NEWEST_PLACE) / sizeof *words;
    for (size_t tried = 0; has_id && tried < count; tried++) {
        size_t i = (first + tried) % count;
        if (is_newest_work(words[i], stream)) {
            STORE(layout.newest_place, (uint32_t)(i * sizeof *words));
            stream->counters.place = (const uint64_t *)body + i;
            stream->counters.newest = words[i];
            return true;
        }
    }
    return false;
}

static bool search_context(struct stream *stream, uint64_t *words)
{
    size_t first = (LOAD(layout.legacy_place) ?: USUAL_LEGACY_PLACE) / sizeof *words;
    for (size_t tried = 0; tried < CONTEXT_WORDS; tried++) {
        uint32_t place = (uint32_t)((first + tried) % CONTEXT_WORDS * sizeof *words);
        if (search_stream(stream, read_word((uint64_t)stream->context->handle + place), words)) {
            STORE(layout.legacy_place, place);
            return true;
        }
    }
    return false;
}

static bool search_list(struct stream *stream, uint64_t body, uint64_t *words)
{
    uint32_t id_place = (LOAD(layout.newest_place) ?: USUAL_NEWEST_PLACE) - ID_BEFORE_NEWEST;
    struct {
        uint64_t id, next;
    } link;
    for (int i = 0; i < LIST_MAX && may_be_pointer(body); i++, body = link.next) {
        if (safe_read(body + id_place, &link, sizeof link) != sizeof link)
            return false;
        if (DRIVER_KEY(link.id) == LOAD(stream->key)) {
            STORE(layout.last_listed, body);
            return search_stream(stream, body, words);
        }
    }
    return false;
}

/* A thread's own default stream has no handle, so it is sought in its context's list. */
static bool search_by_kind(struct stream *stream, uint64_t *words)
{
    if (stream->slot->kind == STREAM_CREATED)
        return search_stream(stream, read_word((uint64_t)stream->handle), words);
    if (stream->slot->kind == STREAM_LEGACY)
        return search_context(stream, words);
    uint32_t legacy_place = LOAD(layout.legacy_place) ?: USUAL_LEGACY_PLACE;
    return search_list(stream, LOAD(layout.last_listed), words) ||
           search_list(stream, read_word((uint64_t)stream->context->handle + legacy_place), words);
}

static COLD bool search(struct stream *stream)
{
    if (stream->slot->kind == STREAM_UNKNOWN)
        return false;
    /* Once a kind of stream has been found, only each stream's own attempts are limited. */
    int *failures = &layout.failures[stream->slot->kind];
    if (LOAD(*failures) >= SEARCHES || stream->counters.searches >= SEARCHES)
        return false;
    stream->counters.searches++;
    uint64_t *words = malloc(STREAM_WORDS * sizeof *words);
    bool found = words && search_by_kind(stream, words);
    free(words);
    if (found)
        STORE(*failures, -1);
    else if (LOAD(*failures) >= 0)
        ADD(*failures, 1);
    return found;
}

/* The word must already show the slot's last use or a later one, as far as that can be told. */
static uint64_t counter_of_slot(struct stream_counters *counters, uint64_t slot, uint32_t uses)
{
    for (unsigned i = 0; i < COUNTER_SLOTS; i++)
        if (counters->slots[i].slot == slot)
            return counters->slots[counters->last = i].address;
    uint64_t address = read_word(read_word(slot + SLOT_COUNTER_PLACE) + SLOT_COUNTER_PLACE);
    uint32_t word;
    if (address % sizeof word || safe_read(address, &word, sizeof word) != sizeof word ||
        (int32_t)(word - 4 * uses) > 2)
        return 0;
    counters->last = counters->filled++ % COUNTER_SLOTS;
    counters->slots[counters->last] = (struct counter_slot){slot, address};
    return address;
}

static const volatile struct newest_work *newest_launch(const struct stream_counters *counters)
{
    const volatile struct newest_work *work = (const struct newest_work *)counters->newest;
    return counters->place && work && *counters->place == counters->newest &&
                   holds_one_launch(work, counters->newest)
               ? work
               : NULL;
}

HOT bool counter_as_expected(struct stream_counters *counters, struct page_counter *counter)
{
    const volatile struct newest_work *work = newest_launch(counters);
    unsigned next = (counters->last + 1U) % COUNTER_SLOTS;
    if (!work || work->slot != counters->slots[next].slot || !counters->slots[next].address)
        return false;
    counters->last = (uint8_t)next;
    counters->uses = (uint32_t)work->uses;
    *counter = (struct page_counter){counters->slots[next].address, 4 * counters->uses + 1};
    return true;
}

struct page_counter counter_of_launch(struct stream *stream)
{
    struct stream_counters *counters = &stream->counters;
    if ((!counters->place || *counters->place != counters->newest) && !search(stream))
        return (struct page_counter){0};
    const volatile struct newest_work *work = newest_launch(counters);
    if (!work)
        return (struct page_counter){0};
    uint64_t slot = work->slot;
    uint32_t uses = (uint32_t)work->uses;
    /* The launch went elsewhere if the record is as it was. */
    if (counters->slots[counters->last].slot == slot && counters->uses == uses)
        return (struct page_counter){0};
    counters->uses = uses;
    return (struct page_counter){counter_of_slot(counters, slot, uses), 4 * uses + 1};
}
