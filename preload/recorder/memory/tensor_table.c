/* The live tensors, the last one at each other address, and the most recent of the rest. */
#include <stdlib.h>
#include <string.h>

#include "preload/recorder/map.h"
#include "preload/recorder/memory/memory.h"
#include "preload/recorder/resources/resources.h"

#define TABLE_MIN 1024
#define TABLE_MAX 65536 /* 2 MiB */
#define LIVE_MAX 45056
#define SMALL_MAX 36864 /* so that there is always room for large ones */
#define REPLACED_MAX 4096
#define SURVIVORS_MAX 4096
#define QUERIES_MAX 4096
#define ANSWERS_MAX 1024
#define LIVE ((1ULL << 43) - 1) /* as `dropped` */

struct tensor {
    uint64_t address; /* 0 if the entry is empty */
    uint64_t size : 56, device : 8;
    uint64_t made : 43, made_site : 21;
    uint64_t dropped : 43, dropped_site : 21;
};

struct tensor_query {
    struct event_snapshot_tensor about;
    uint32_t order;
    bool is_reused; /* by the site of the last former one */
    struct tensor owner, former[2];
};

static PER_PROCESS struct {
    struct tensor *table;
    uint32_t capacity, used, live;
    /* A ring, and behind it some survivors of that: a tensor from start-up outlasts a loop's. */
    struct tensor *replaced;
    uint64_t replaced_count;
    uint64_t forgotten; /* a tensor that is in neither may have lived until this launch */
} tensors;

static uint32_t home(uint64_t address, uint32_t capacity)
{
    return (uint32_t)(hash_mix(0, address) >> 32) & (capacity - 1);
}

static struct tensor *probe(struct tensor *table, uint32_t capacity, uint64_t address)
{
    uint32_t i = home(address, capacity);
    while (table[i].address && table[i].address != address)
        i = (i + 1) & (capacity - 1);
    return &table[i];
}

static void forget(uint64_t dropped)
{
    tensors.forgotten = dropped > tensors.forgotten ? dropped : tensors.forgotten;
}

static struct tensor *survivor_for(const struct tensor *tensor)
{
    return &tensors
                .replaced[REPLACED_MAX + home(tensor->address + tensor->made_site, SURVIVORS_MAX)];
}

static void keep_replaced(const struct tensor *tensor)
{
    if (!tensors.replaced &&
        !(tensors.replaced = calloc(REPLACED_MAX + SURVIVORS_MAX, sizeof *tensor))) {
        forget(tensor->dropped);
        return;
    }
    struct tensor *place = &tensors.replaced[tensors.replaced_count++ % REPLACED_MAX];
    forget(place->dropped);
    __builtin_prefetch(
        survivor_for(&tensors.replaced[(tensors.replaced_count + 4) % REPLACED_MAX]));
    struct tensor *survivor = survivor_for(place);
    if (!survivor->address || place->dropped - place->made > survivor->dropped - survivor->made)
        *survivor = *place;
    *place = *tensor;
}

static void grow(void)
{
    uint32_t capacity = tensors.capacity ? tensors.capacity * 4 : TABLE_MIN;
    struct tensor *table = calloc(capacity, sizeof *table);
    if (!table)
        return;
    for (uint32_t i = 0; i < tensors.capacity; i++)
        if (tensors.table[i].address)
            *probe(table, capacity, tensors.table[i].address) = tensors.table[i];
    free(tensors.table);
    tensors.table = table;
    tensors.capacity = capacity;
}

/* In place: going round from an empty entry, each live one is put in afresh. */
static void clear_dropped(void)
{
    uint32_t start = 0;
    while (tensors.table[start].address)
        start++;
    for (uint32_t i = 1; i < tensors.capacity; i++) {
        struct tensor *entry = &tensors.table[(start + i) % tensors.capacity], tensor = *entry;
        entry->address = 0;
        if (tensor.address && tensor.dropped == LIVE)
            *probe(tensors.table, tensors.capacity, tensor.address) = tensor;
        else if (tensor.address)
            keep_replaced(&tensor);
    }
    tensors.used = tensors.live;
}

static bool is_crowded(void)
{
    return tensors.used >= tensors.capacity / 4 * 3;
}

static bool make_room(uint64_t size)
{
    if (tensors.live >= (size < LARGE_TENSOR ? SMALL_MAX : LIVE_MAX))
        return false;
    if (is_crowded() && tensors.capacity < TABLE_MAX)
        grow();
    if (is_crowded() && tensors.used > tensors.live)
        clear_dropped();
    return !is_crowded();
}

static void drop(int device, const struct tensor_change *change)
{
    struct tensor *tensor =
        tensors.table ? probe(tensors.table, tensors.capacity, change->address) : NULL;
    if (!tensor || !tensor->address || tensor->dropped != LIVE) {
        usage_remove(device, site_make(0, SITE_TENSOR), (uint64_t)-change->size);
        return;
    }
    usage_remove(tensor->device, tensor->made_site, tensor->size);
    tensor->dropped = change->launches;
    tensor->dropped_site = change->site;
    tensors.live--;
}

static void make(int device, const struct tensor_change *change)
{
    uint64_t size = (uint64_t)change->size;
    if (!make_room(size)) {
        forget(LIVE);
        usage_add(device, site_make(0, SITE_TENSOR), size);
        return;
    }
    struct tensor *tensor = probe(tensors.table, tensors.capacity, change->address);
    if (tensor->address && tensor->dropped == LIVE) /* its end went unheard */
        drop(device, &(struct tensor_change){change->address, .launches = change->launches});
    if (tensor->address)
        keep_replaced(tensor);
    else
        tensors.used++;
    *tensor = (struct tensor){.address = change->address,
                              .size = size,
                              .device = (uint64_t)device,
                              .made = change->launches,
                              .made_site = change->site,
                              .dropped = LIVE};
    tensors.live++;
    usage_add(device, change->site, size);
}

void tensors_prefetch(int device, const struct tensor_change *change)
{
    if (!tensors.table || change->size < 0)
        return;
    __builtin_prefetch(&tensors.table[home(change->address, tensors.capacity)], 1);
    usage_prefetch(device, change->site);
}

void tensors_apply(int device, const struct tensor_change *change)
{
    if (change->address && change->size > 0)
        make(device, change);
    else if (change->address && change->size < 0)
        drop(device, change);
}

/* ---- Which tensor an address stood for ---- */

static bool has_tensors(void)
{
    memory_lock();
    for (int device = 0; !tensors.table && device < MEMORY_DEVICES; device++)
        tensor_log_apply(device);
    bool any = tensors.table;
    memory_unlock();
    return any;
}

void tensors_ask(struct tensor_queries *queries, struct bytes words,
                 struct event_snapshot_tensor about)
{
    if (!queries->items &&
        !(has_tensors() && (queries->items = calloc(QUERIES_MAX, sizeof *queries->items))))
        return;
    for (size_t at = 0; at + sizeof about.pointer <= words.count; at += sizeof about.pointer) {
        memcpy(&about.pointer, words.data + at, sizeof about.pointer);
        /* Sizes and strides are far below where the driver puts memory. */
        if (!may_be_address(about.pointer) || !(about.pointer >> 33) ||
            queries->count == QUERIES_MAX)
            continue;
        queries->items[queries->count] =
            (struct tensor_query){.about = about, .order = (uint32_t)queries->count};
        queries->count++;
    }
}

static int compare_pointers(const void *left, const void *right)
{
    uint64_t a = ((const struct tensor_query *)left)->about.pointer,
             b = ((const struct tensor_query *)right)->about.pointer;
    return (a > b) - (a < b);
}

static int compare_orders(const void *left, const void *right)
{
    return (int)((const struct tensor_query *)left)->order -
           (int)((const struct tensor_query *)right)->order;
}

/* A kept address is more often a tensor's start. They come oldest first, so a later one wins a tie.
 */
static bool is_likelier(const struct tensor *tensor, const struct tensor *other, uint64_t pointer)
{
    if ((tensor->address == pointer) != (other->address == pointer))
        return tensor->address == pointer;
    return tensor->dropped != other->dropped ? tensor->dropped > other->dropped
                                             : tensor->made >= other->made;
}

static void offer_former(struct tensor_query *query, const struct tensor *tensor)
{
    struct tensor *former = query->former;
    bool same_site = former[0].address && tensor->made_site == former[0].made_site;
    query->is_reused |= same_site;
    if (is_likelier(tensor, &former[0], query->about.pointer)) {
        if (!same_site)
            former[1] = former[0];
        former[0] = *tensor;
        query->is_reused = same_site;
    } else if (!same_site && is_likelier(tensor, &former[1], query->about.pointer)) {
        former[1] = *tensor;
    }
}

static void offer(struct tensor_queries *queries, const struct tensor *tensor)
{
    size_t low = 0, high = tensor->address ? queries->count : 0;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (queries->items[middle].about.pointer < tensor->address)
            low = middle + 1;
        else
            high = middle;
    }
    struct tensor_query *query = queries->items + low, *end = queries->items + queries->count;
    for (; query < end && query->about.pointer - tensor->address < tensor->size; query++) {
        uint64_t when = query->about.when;
        /* A captured launch is not counted, so what a capture drops seems to end just then. */
        uint64_t last_needed = query->about.graph ? when : when + 1;
        if (tensor->made > when)
            continue;
        if (tensor->dropped < last_needed)
            offer_former(query, tensor);
        else if (tensor->made >= query->owner.made)
            query->owner = *tensor;
    }
}

static void describe(struct event_snapshot_tensor event, const struct tensor *tensor,
                     bool is_former)
{
    event.is_former = is_former;
    event.address = tensor->address;
    event.size = tensor->size;
    event.device = (int)tensor->device;
    event.made = tensor->made;
    event.made_stack = site_stack(tensor->made_site);
    event.is_dropped = tensor->dropped != LIVE;
    event.dropped = event.is_dropped ? tensor->dropped : 0;
    event.dropped_stack = site_stack(tensor->dropped_site);
    emit_snapshot_tensor(&event);
}

/* Gives the number of events. */
static unsigned answer(const struct tensor_query *query, uint64_t forgotten)
{
    if (query->owner.address) {
        describe(query->about, &query->owner, false);
        return 1;
    }
    struct event_snapshot_tensor about = query->about;
    about.is_doubtful = forgotten >= about.when + !about.graph;
    unsigned count = 0;
    for (; count <= query->is_reused && query->former[count].address; count++)
        describe(about, &query->former[count], true);
    return count;
}

void tensors_describe(uint32_t snapshot, struct tensor_queries *queries)
{
    if (!queries->items)
        return;
    qsort(queries->items, queries->count, sizeof *queries->items, compare_pointers);
    memory_lock();
    for (int device = 0; device < MEMORY_DEVICES; device++)
        tensor_log_apply(device);
    for (uint64_t i = 0; tensors.replaced && i < SURVIVORS_MAX; i++)
        offer(queries, &tensors.replaced[REPLACED_MAX + i]);
    for (uint64_t i = 0; tensors.replaced && i < REPLACED_MAX; i++)
        offer(queries, &tensors.replaced[(tensors.replaced_count + i) % REPLACED_MAX]);
    for (uint32_t i = 0; i < tensors.capacity; i++)
        offer(queries, &tensors.table[i]);
    uint64_t forgotten = tensors.forgotten;
    memory_unlock();

    /* The likeliest suspects were asked about first. */
    qsort(queries->items, queries->count, sizeof *queries->items, compare_orders);
    for (size_t i = 0, events = 0; i < queries->count && events < ANSWERS_MAX; i++) {
        queries->items[i].about.snapshot = snapshot;
        events += answer(&queries->items[i], forgotten);
    }
    free(queries->items);
    *queries = (struct tensor_queries){0};
}
