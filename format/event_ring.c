#include "format/event_ring.h"

#include <stdlib.h>
#include <string.h>

#define STAMP_WRITTEN(position) ((position) ^ UINT64_C(0xc07e4ace5eed0e17))
#define STAMP_READ(position) (~STAMP_WRITTEN(position))
#define STAMP_GIVEN_UP(position) (STAMP_WRITTEN(position) ^ UINT64_C(1) << 63)

enum {
    WORD = sizeof(uint64_t),
    RING_BYTES = EVENT_RING_WORDS * WORD,
    /* A hole is waited for, since its writer may only be slow, until this much lies behind it. */
    HOLE_PATIENCE = EVENT_RING_WORDS / 2,
};

static uint64_t *word_at(struct event_ring *ring, uint64_t position)
{
    return &ring->words[position % EVENT_RING_WORDS];
}

static size_t bytes_before_wrap(uint64_t offset, size_t size)
{
    size_t left = RING_BYTES - offset % RING_BYTES;
    return size < left ? size : left;
}

static void copy_in(struct event_ring *ring, uint64_t offset, const char *from, size_t size)
{
    size_t first = bytes_before_wrap(offset, size);
    memcpy((char *)ring->words + offset % RING_BYTES, from, first);
    memcpy(ring->words, from + first, size - first);
}

static void copy_out(const struct event_ring *ring, uint64_t offset, char *to, size_t size)
{
    size_t first = bytes_before_wrap(offset, size);
    memcpy(to, (const char *)ring->words + offset % RING_BYTES, first);
    memcpy(to + first, ring->words, size - first);
}

static void count_loss(struct event_ring *ring)
{
    __atomic_fetch_add(&ring->lost, 1, __ATOMIC_RELAXED);
}

bool event_ring_write(struct event_ring *ring, struct process_event *event)
{
    struct iovec parts[PROCESS_EVENT_PARTS];
    process_event_pack(event, parts);
    uint64_t words = 1 + event->size / WORD, position;
    do {
        /* The tail first: read after the head, it could have passed it. */
        uint64_t tail = __atomic_load_n(&ring->tail, __ATOMIC_ACQUIRE);
        position = __atomic_load_n(&ring->head, __ATOMIC_ACQUIRE);
        if (position + words - tail > EVENT_RING_WORDS)
            return false;
    } while (!__atomic_compare_exchange_n(&ring->head, &position, position + words, false,
                                          __ATOMIC_ACQ_REL, __ATOMIC_RELAXED));

    uint64_t offset = (position + 1) * WORD;
    for (size_t i = 0; i < PROCESS_EVENT_PARTS; offset += parts[i++].iov_len)
        copy_in(ring, offset, parts[i].iov_base, parts[i].iov_len);
    /* If the reader has given this hole up, it is too late to stamp it. */
    if (__atomic_load_n(&ring->tail, __ATOMIC_ACQUIRE) > position ||
        __atomic_exchange_n(word_at(ring, position), STAMP_WRITTEN(position), __ATOMIC_ACQ_REL) ==
            STAMP_GIVEN_UP(position))
        count_loss(ring);
    return true;
}

static void read_event(struct event_ring *ring, uint64_t position, size_t size,
                       process_event_handler *handle, void *data)
{
    char *bytes = size ? malloc(size) : NULL;
    struct process_event event;
    if (bytes)
        copy_out(ring, (position + 1) * WORD, bytes, size);
    if (bytes && process_event_unpack(bytes, size, &event))
        handle(&event, data);
    else
        count_loss(ring);
    free(bytes);
    __atomic_store_n(word_at(ring, position), STAMP_READ(position), __ATOMIC_RELAXED);
}

void event_ring_read(struct event_ring *ring, process_event_handler *handle, void *data)
{
    uint64_t tail = __atomic_load_n(&ring->tail, __ATOMIC_RELAXED);
    uint64_t head = __atomic_load_n(&ring->head, __ATOMIC_ACQUIRE);
    if (head - tail > EVENT_RING_WORDS) { /* a program has written over them */
        count_loss(ring);
        tail = head;
    }
    for (uint64_t position = tail, next; position != head; position = next) {
        uint64_t stamp = __atomic_load_n(word_at(ring, position), __ATOMIC_ACQUIRE);
        bool stamped = stamp == STAMP_WRITTEN(position) || stamp == STAMP_READ(position);
        uint32_t size = stamped ? (uint32_t)*word_at(ring, position + 1) : 0;
        if (size / WORD >= head - position)
            size = 0;
        if (stamp == STAMP_WRITTEN(position))
            read_event(ring, position, size, handle, data);
        next = position + 1 + size / WORD;
        if (tail != position || (!stamped && head - position <= HOLE_PATIENCE))
            continue;
        /* Its writer may be stamping it just now, and one of the two must notice the other. */
        if (stamped ||
            __atomic_compare_exchange_n(word_at(ring, position), &stamp, STAMP_GIVEN_UP(position),
                                        false, __ATOMIC_ACQ_REL, __ATOMIC_RELAXED))
            tail = next;
        else
            next = position;
    }
    __atomic_store_n(&ring->tail, tail, __ATOMIC_RELEASE);
    __atomic_store_n(&ring->unread, 0, __ATOMIC_RELAXED);
}
