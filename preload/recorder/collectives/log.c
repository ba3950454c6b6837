/*
 * Writes each call to the page's log. A training loop repeats itself, so a call is mostly stored by
 * lengthening a repeat, and the log holds the whole run.
 */
#include <stdlib.h>

#include "preload/recorder/collectives/collectives.h"
#include "preload/recorder/map.h"

#define PAIRS 4096

struct series {
    uint64_t calls;
    uint32_t digest;
};

PER_PROCESS pthread_mutex_t collectives_lock;

static PER_PROCESS struct {
    struct map series;
    struct log_block *block;
    uint64_t blocks;
    struct logged_call *repeat; /* the block's last entry, if it is one */
    uint64_t calls, block_began, last_hash;
    struct memory {
        uint8_t entries[LOG_WINDOW]; /* for each recent call, where the block spells it out */
        /*
         * When a call last followed the same call. In a step such as a a a b c b c, the repeat that
         * begins at "a b" reaches back a whole step, and so never ends.
         */
        uint64_t pairs[PAIRS];
    } * memory;
} history;

void *collectives_chunk(uint32_t *number)
{
    if (!*number) {
        uint32_t taken = page_chunk_take();
        if (!taken)
            return NULL;
        page->chunks[taken - 1] = (struct page_chunk){0};
        STORE(*number, taken);
    }
    return &page->chunks[*number - 1];
}

struct nccl_directory *collectives_directory(void)
{
    return collectives_chunk(&page->header.nccl.directory);
}

static void overflow(void)
{
    struct nccl_directory *directory = collectives_directory();
    if (directory)
        directory->overflowed = 1;
    report_full_table("NCCL calls");
}

static bool is_open(void)
{
    const struct nccl_directory *directory = collectives_directory();
    if (!history.memory)
        history.memory = calloc(1, sizeof *history.memory);
    if (!directory || !history.memory)
        overflow();
    return directory && !directory->overflowed;
}

static struct series *series_of(const struct logged_call *call)
{
    struct series *series = map_get(&history.series, log_series(call));
    if (series)
        return series;
    series = calloc(1, sizeof *series);
    if (series && map_put(&history.series, log_series(call), series))
        return series;
    free(series);
    overflow();
    return NULL;
}

static bool start_block(void)
{
    const uint64_t in_turn = LOG_BLOCKS - LOG_BLOCKS_KEPT;
    uint64_t number = history.blocks;
    if (number >= LOG_BLOCKS)
        number = LOG_BLOCKS_KEPT + (number - LOG_BLOCKS_KEPT) % in_turn;
    struct log_block *block = collectives_chunk(&collectives_directory()->log[number]);
    if (!block) {
        overflow();
        return false;
    }
    STORE(block->serial_again, ++history.blocks);
    STORE(block->used, 0);
    STORE(block->serial, history.blocks);
    history.block = block;
    history.block_began = history.calls;
    return true;
}

static bool has_room(void)
{
    return history.block && history.block->used < LOG_BLOCK_CALLS;
}

static struct logged_call *add_entry(struct logged_call entry)
{
    history.repeat = NULL;
    if (!has_room() && !start_block())
        return NULL;
    struct log_block *block = history.block;
    block->calls[block->used] = entry;
    STORE(block->used, block->used + 1);
    return &block->calls[block->used - 1];
}

/* The entry that spells out the call made so long ago, if that is equal to this one; or -1. */
static int equal_entry(const struct logged_call *call, uint64_t distance)
{
    if (!distance || distance >= LOG_WINDOW || distance > history.calls - history.block_began)
        return -1;
    int entry = history.memory->entries[(history.calls - distance) % LOG_WINDOW];
    const struct logged_call *earlier = &history.block->calls[entry];
    bool equal = earlier->count == call->count && log_shape(earlier) == log_shape(call) &&
                 earlier->communicator == call->communicator && earlier->stack == call->stack &&
                 earlier->flags == call->flags;
    return equal ? entry : -1;
}

static void store(const struct logged_call *call)
{
    uint64_t hash = hash_mix(hash_mix(call->count, log_shape(call)),
                             (uint64_t)call->communicator << 32 | call->stack);
    uint64_t *pair = &history.memory->pairs[hash_mix(history.last_hash * 3, hash) % PAIRS];
    uint64_t distance = history.calls - *pair;
    *pair = history.calls;
    history.last_hash = hash;

    int entry = history.repeat ? equal_entry(call, (uint64_t)history.repeat->peer) : -1;
    if (entry >= 0)
        STORE(history.repeat->count, history.repeat->count + 1);
    else if (has_room() && (entry = equal_entry(call, distance)) >= 0)
        history.repeat = add_entry(
            (struct logged_call){.count = 1, .peer = (int32_t)distance, .flags = LOG_REPEAT});
    else if (add_entry(*call))
        entry = (int)history.block->used - 1;
    history.memory->entries[history.calls++ % LOG_WINDOW] = (uint8_t)entry;
}

void log_append(struct logged_call *call)
{
    struct series *series = is_open() ? series_of(call) : NULL;
    if (!series)
        return;
    call->sequence = ++series->calls;
    call->digest = series->digest;
    series->digest += log_digest(call, call->sequence);
    store(call);
}

void log_withdraw(const struct logged_call *call)
{
    struct series *series = call->sequence && is_open() ? series_of(call) : NULL;
    if (!series)
        return;
    *series = (struct series){call->sequence - 1, call->digest};
    struct logged_call entry = *call;
    entry.flags = LOG_WITHDRAWN;
    add_entry(entry);
}

uint64_t log_next_sequence(const struct logged_call *call)
{
    const struct series *series = map_get(&history.series, log_series(call));
    return series ? series->calls + 1 : 1;
}
