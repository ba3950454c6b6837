/*
 * A writer takes room in a packet, fills it, and adds its size to the packet's count. The packet
 * can be read once the count is full, so a writer that is killed in between blocks the ring for
 * everybody. The missing count is the size of the hole that it left.
 */
#include "cli/lttng/shim/ring_repair.h"

#include "cli/lttng/shim/event_sizes.h"
#include "format/cpu/facts.h"
#include "format/session_state.h"

#include <sys/mman.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#define RING_MAGIC 0x77f17b17

enum { HEADER = sizeof(struct packet_header) };

struct reference {
    uint64_t object, offset;
};

/*
 * Part of the interface between LTTng's programs and its consumer. It starts with a description of
 * itself, meant for crash dumps, against which the rest is checked.
 */
struct ring {
    uint32_t magic[4];
    uint64_t size;
    uint16_t endian, major, minor, kind;
    uint32_t produced_at, consumed_at, counts_at, unbroken_at, ids_at, id_at, slots_at;
    uint32_t slot_offset_at, data_offset_at, unused[7];
    uint64_t capacity, packet_size, packets, mode;
    uint64_t produced;
    struct reference counts;
    uint64_t consumed, between_1[5];
    struct reference laps, slots;
    uint64_t between_2[15];
    struct reference finished, ends;
};

/* Counts go on from lap to lap. Up to `unbroken` nothing is missing. */
struct count {
    _Alignas(CPU_LTTNG_CACHE_LINE) uint64_t all;
    uint64_t unbroken;
};

struct slot {
    uint64_t unused[3], used;
    struct reference data;
};

#define PART(ring, type, reference) ((type *)((char *)(ring) + (reference).offset))

static bool is_as_expected(const struct ring *ring, uint64_t size)
{
    uint64_t counts_size = ring->packets * sizeof(struct count);
    return ring->magic[0] == RING_MAGIC && ring->size == size && ring->major == 0 &&
           ring->produced_at == offsetof(struct ring, produced) &&
           ring->consumed_at == offsetof(struct ring, consumed) &&
           ring->counts_at == ring->counts.offset && ring->slots_at == ring->slots.offset &&
           ring->unbroken_at == offsetof(struct count, unbroken) &&
           ring->data_offset_at == offsetof(struct slot, data.offset) &&
           ring->finished.offset == ring->counts.offset + counts_size &&
           ring->ends.offset == ring->finished.offset + counts_size &&
           ring->laps.offset > ring->ids_at && ring->laps.offset < size &&
           ring->capacity == ring->packets * ring->packet_size;
}

static struct slot *slot_of(struct ring *ring, uint64_t number)
{
    return PART(ring, struct slot,
                PART(ring, struct reference, ring->slots)[number % ring->packets]);
}

static struct packet_header *packet_of(struct ring *ring, uint64_t number)
{
    return PART(ring, struct packet_header, slot_of(ring, number)->data);
}

struct ring *ring_map(int file)
{
    struct stat info;
    if (fstat(file, &info) != 0 || info.st_size < getpagesize())
        return NULL;
    struct ring *ring = mmap(NULL, info.st_size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (ring == MAP_FAILED)
        return NULL;
    if (is_as_expected(ring, info.st_size) && packet_of(ring, 0)->magic == PACKET_MAGIC)
        return ring;
    munmap(ring, info.st_size);
    return NULL;
}

/* What the count of packet `number` was when its lap began. */
static uint64_t base_of(const struct ring *ring, uint64_t number)
{
    return number / ring->packets * ring->packet_size;
}

bool ring_is_stalled(struct ring *ring, uint64_t *position)
{
    uint64_t number = *position = SESSION_GET(ring->consumed) / ring->packet_size;
    struct count *finished = &PART(ring, struct count, ring->finished)[number % ring->packets];
    return SESSION_GET(ring->produced) / ring->packet_size > number &&
           SESSION_GET(finished->all) < base_of(ring, number) + ring->packet_size;
}

/* Where the events from `at` stop: at `limit`, or at the first that is none or is too late. */
static size_t walk(const struct layouts *layouts, const uint8_t *data, size_t at, size_t limit,
                   uint64_t *time, uint64_t latest)
{
    for (size_t size; at < limit; at += size) {
        uint64_t when = *time;
        if (!(size = layouts_measure(layouts, data + at, limit - at, &when)) || when > latest)
            break;
        *time = when;
    }
    return at;
}

/* The first place, from `at` on, after which there are only whole events. */
static size_t find_survivors(const struct layouts *layouts, const uint8_t *data, size_t at,
                             size_t used, uint64_t earliest, uint64_t latest)
{
    for (; at < used; at++) {
        uint64_t time = earliest;
        if (walk(layouts, data, at, used, &time, latest) == used)
            return at;
    }
    return used;
}

/* A writer that was only slow also ends the unbroken part, so the hole may come after `at`. */
static size_t find_hole(const struct layouts *layouts, const uint8_t *data, size_t at, size_t used,
                        size_t missing, uint64_t *time, uint64_t latest)
{
    uint64_t when = *time;
    for (size_t hole = at, size = 1; size && hole + missing <= used; hole += size) {
        uint64_t after = when;
        if (walk(layouts, data, hole + missing, used, &after, latest) == used) {
            *time = when;
            return hole;
        }
        size = layouts_measure(layouts, data + hole, used - hole, &when);
    }
    return at;
}

/* The count of discarded events must not fall from one packet to the next. */
static uint64_t discarded_by(struct ring *ring, uint64_t number)
{
    if (number == 0)
        return 0;
    const struct packet_header *before = packet_of(ring, number - 1);
    uint64_t discarded = before->events_discarded;
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
    return before->sequence == number - 1 ? discarded
                                          : packet_of(ring, number + 1)->events_discarded;
}

/*
 * Moves the events that follow the dead writer's hole up against those before it. Then it rewrites
 * the packet's header, since opening or closing the packet may have been that writer's job.
 */
static void mend(struct ring *ring, uint64_t number, const struct layouts *layouts)
{
    const struct count *count = &PART(ring, struct count, ring->counts)[number % ring->packets];
    uint64_t base = base_of(ring, number), missing = base + ring->packet_size - count->all;
    uint64_t end = PART(ring, uint64_t, ring->ends)[number % ring->packets];
    size_t unbroken = count->unbroken > base ? count->unbroken - base : 0;
    struct slot *slot = slot_of(ring, number);
    struct packet_header *packet = packet_of(ring, number);
    uint8_t *data = (uint8_t *)packet;

    bool has_header = unbroken >= HEADER;
    uint64_t time = has_header ? packet->begin : end > UINT32_MAX ? end - UINT32_MAX : 0;
    size_t used = slot->used < ring->packet_size ? slot->used : ring->packet_size;
    size_t kept = walk(layouts, data, HEADER, unbroken, &time, UINT64_MAX);
    if (has_header)
        kept = find_hole(layouts, data, kept, used, missing, &time, end);
    size_t after_hole = (has_header ? kept : 0) + missing;
    size_t survivors =
        find_survivors(layouts, data, after_hole > kept ? after_hole : kept, used, time, end);
    used = kept + events_move(data + kept, data + survivors, used - survivors);

    if (!has_header) {
        *packet = *packet_of(ring, 0);
        packet->sequence = number;
        packet->begin = layouts_measure(layouts, data + kept, used - kept, &time) ? time : end;
    }
    packet->end = end > time ? end : time;
    packet->events_discarded = discarded_by(ring, number);
    packet->content_size = used * 8;
    packet->packet_size = roundup(used, getpagesize()) * 8;
    slot->used = used;
}

void ring_repair(struct ring *ring, bool at_any_cost)
{
    static struct layouts layouts;
    uint64_t number;
    if (!ring_is_stalled(ring, &number) ||
        (!layouts_read(&layouts, packet_of(ring, 0)) && !at_any_cost))
        return;
    mend(ring, number, &layouts);
    size_t index = number % ring->packets;
    uint64_t full = base_of(ring, number) + ring->packet_size;
    struct count *count = &PART(ring, struct count, ring->counts)[index];
    PART(ring, uint64_t, ring->laps)[index] = number / ring->packets + 1;
    count->all = count->unbroken = full;
    SESSION_SET(PART(ring, struct count, ring->finished)[index].all, full);
}
