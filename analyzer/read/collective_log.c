#include "analyzer/read/collective_log.h"

#include <stdlib.h>

#include "analyzer/read/page_model.h"
#include "format/time_units.h"

#define SEQUENCE_MAX (UINT64_C(1) << 40)
#define FINISHED_KEPT 64

struct decoder {
    struct collectives *collectives;
    uint64_t calls;
    /* The rest is about the block in hand. */
    const struct logged_call *entries;
    uint64_t block_began;
    struct series *series[LOG_BLOCK_CALLS]; /* of each entry that is a call */
    uint8_t recent[LOG_WINDOW];             /* the entry of each recent call */
};

static void release_series(void *data)
{
    struct series *series = data;
    g_free(series->runs);
    g_free(series->picks);
    g_free(series);
}

static struct series *series_for(const struct decoder *decoder, const struct logged_call *call)
{
    uint64_t key = log_series(call);
    struct series *series = g_hash_table_lookup(decoder->collectives->series, &key);
    if (!series) {
        series = g_new0(struct series, 1);
        series->key = key;
        g_hash_table_add(decoder->collectives->series, series);
    }
    series->may_go_on = false;
    return series;
}

/* There can be millions of short series, which a GArray for each would make too large. */
static void *with_room(void *array, uint32_t count, size_t size)
{
    return count & (count - 1) ? array : g_realloc_n(array, count ? 2 * (size_t)count : 1, size);
}

static struct call_run *last_run(const struct series *series)
{
    return series->run_count ? &series->runs[series->run_count - 1] : NULL;
}

static void start_run(const struct decoder *decoder, struct series *series)
{
    const struct call_run *last = last_run(series);
    if (last && !last->length)
        return;
    series->runs = with_room(series->runs, series->run_count, sizeof *series->runs);
    series->runs[series->run_count++] = (struct call_run){.first = series->length + 1,
                                                          .began = decoder->calls,
                                                          .entries = decoder->entries,
                                                          .picks = series->pick_count};
}

static void add_call(struct decoder *decoder, uint8_t entry)
{
    struct series *series = decoder->series[entry];
    const struct call_run *last = last_run(series);
    if (!last || last->entries != decoder->entries || last->period != last->length ||
        last->first + last->length != series->length + 1)
        start_run(decoder, series);
    struct call_run *run = last_run(series);
    series->picks = with_room(series->picks, series->pick_count, 1);
    series->picks[series->pick_count++] = entry;
    run->period++;
    run->length++;
    series->length++;
    run->ended = decoder->calls;
    decoder->recent[decoder->calls++ % LOG_WINDOW] = entry;
}

static void withdraw_from(struct series *series, uint64_t sequence)
{
    struct call_run *run;
    while ((run = last_run(series)) && run->first >= sequence)
        series->run_count--;
    if (run)
        run->length = MIN(run->length, sequence - run->first);
    series->pick_count = run ? run->picks + run->period : 0;
    series->length = sequence - 1;
}

/* Only its first period is gone through, so the time does not depend on its length. */
static bool add_repeat(struct decoder *decoder, uint64_t length, uint64_t distance)
{
    if (!distance || distance >= LOG_WINDOW || distance > decoder->calls - decoder->block_began ||
        length >= SEQUENCE_MAX)
        return false;
    uint8_t period[LOG_WINDOW] = {0};
    uint64_t began = decoder->calls, first = MIN(length, distance);
    for (uint64_t i = 0; i < first; i++)
        period[i] = decoder->recent[(began - distance + i) % LOG_WINDOW];
    for (uint64_t i = 0; length > distance && i < distance; i++)
        start_run(decoder, decoder->series[period[i]]);
    for (uint64_t i = 0; i < first; i++)
        add_call(decoder, period[i]);
    for (uint64_t i = 0; length > distance && i < distance; i++) {
        struct series *series = decoder->series[period[i]];
        uint64_t more = (length - 1 - i) / distance;
        series->length += more;
        last_run(series)->length += more;
        last_run(series)->ended = began + length;
    }
    for (uint64_t i = MAX(first, length - MIN(length, LOG_WINDOW)); i < length; i++)
        decoder->recent[(began + i) % LOG_WINDOW] = period[i % distance];
    decoder->calls = began + length;
    return true;
}

static bool add_entry(struct decoder *decoder, uint8_t entry)
{
    const struct logged_call *call = &decoder->entries[entry];
    if (call->flags & LOG_REPEAT)
        return add_repeat(decoder, call->count, (uint32_t)call->peer);
    struct series *series = decoder->series[entry] = series_for(decoder, call);
    bool withdrawn = call->flags & LOG_WITHDRAWN;
    if (!call->sequence || (!withdrawn && call->sequence <= series->length))
        return false;
    withdraw_from(series, call->sequence);
    if (!withdrawn)
        add_call(decoder, entry);
    return true;
}

static void note_hole(const struct collectives *collectives)
{
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, collectives->series);
    for (void *series; g_hash_table_iter_next(&iterator, &series, NULL);)
        ((struct series *)series)->may_go_on = true;
}

static const void *chunk_at(struct whole_page whole, uint32_t number)
{
    return number && number <= whole.chunk_count ? &whole.page->chunks[number - 1] : NULL;
}

static int compare_serials(const void *left, const void *right)
{
    const struct log_block *a = *(void *const *)left, *b = *(void *const *)right;
    return (a->serial > b->serial) - (a->serial < b->serial);
}

static bool read_log(struct arena *arena, struct collectives *collectives, struct whole_page whole,
                     const struct nccl_directory *directory)
{
    const struct log_block *blocks[LOG_BLOCKS];
    size_t count = 0;
    for (size_t i = 0; i < LOG_BLOCKS && directory->log[i]; i++) {
        const struct log_block *block = chunk_at(whole, directory->log[i]);
        if (!block || block->used > LOG_BLOCK_CALLS)
            return false;
        if (block->serial && block->serial == block->serial_again)
            blocks[count++] = block;
    }
    qsort(blocks, count, sizeof(void *), compare_serials);
    struct decoder decoder = {.collectives = collectives};
    for (size_t i = 0; i < count; i++) {
        if (i && blocks[i]->serial != blocks[i - 1]->serial + 1) {
            note_hole(collectives);
            collectives->has_hole = true;
        }
        decoder.entries =
            arena_copy(arena, blocks[i]->calls, blocks[i]->used * sizeof(struct logged_call));
        decoder.block_began = decoder.calls;
        for (size_t entry = 0; entry < blocks[i]->used; entry++)
            if (!add_entry(&decoder, (uint8_t)entry))
                return false;
    }
    return !directory->overflowed;
}

static bool is_unfinished(const struct page *page, const struct nccl_work *work)
{
    if (work->state != WORK_QUEUED || work->slot >= PAGE_STREAMS)
        return work->state == WORK_IN_CALL;
    struct stream_progress stream = page_stream_progress(page, work->slot);
    return stream.number == work->stream && stream.done < work->index;
}

static void read_work(struct arena *arena, struct collectives *collectives, struct whole_page whole,
                      const struct nccl_directory *directory)
{
    g_autoptr(GPtrArray) finished = g_ptr_array_new();
    collectives->unfinished = arena_list(arena);
    collectives->finished = arena_list(arena);
    for (size_t i = 0; i < WORK_CHUNKS; i++) {
        const struct nccl_work *chunk = chunk_at(whole, directory->work[i]);
        for (const struct nccl_work *work = chunk; chunk && work < chunk + WORK_PER_CHUNK; work++) {
            if (work->function < NCCL_CommFinalize)
                collectives->last_call = MAX(collectives->last_call, work->time);
            if (is_unfinished(whole.page, work))
                g_ptr_array_add(collectives->unfinished, arena_copy(arena, work, sizeof *work));
            else if (work->state == WORK_QUEUED)
                g_ptr_array_add(finished, (void *)work);
        }
    }
    g_ptr_array_sort(finished, nccl_work_compare);
    struct nccl_work *const *all = (struct nccl_work *const *)finished->pdata;
    for (guint i = 0; i < finished->len; i++)
        if (finished->len - i <= FINISHED_KEPT ||
            all[i + 1]->time - all[i - (i > 0)]->time >= SECOND / 2)
            g_ptr_array_add(collectives->finished, arena_copy(arena, all[i], sizeof **all));
}

static guint hash_key(const void *key)
{
    return (guint)(*(const uint64_t *)key * 0x9e3779b97f4a7c15ULL >> 32);
}

struct collectives *page_collectives(struct arena *arena, struct whole_page whole)
{
    const struct nccl_directory *directory = chunk_at(whole, whole.page->header.nccl.directory);
    if (!directory)
        return NULL;
    struct collectives *collectives = ARENA_NEW(arena, struct collectives);
    collectives->series =
        arena_adopt(arena, g_hash_table_new_full(hash_key, g_int64_equal, release_series, NULL),
                    (GDestroyNotify)g_hash_table_unref);
    collectives->calls = page_list_calls(arena, whole.page);
    read_work(arena, collectives, whole, directory);
    if (directory->silent_time > collectives->last_call)
        collectives->silent_stack = directory->silent_stack;
    collectives->is_whole = read_log(arena, collectives, whole, directory);
    if (!collectives->is_whole)
        g_hash_table_remove_all(collectives->series);
    return collectives;
}
