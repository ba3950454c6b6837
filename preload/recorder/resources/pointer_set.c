/* Picks out, of all the memory a process has, what a snapshot's ops point into. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "preload/recorder/resources/resources.h"

#define FREED_OWNERS_MAX 4

void addresses_add(struct addresses *addresses, const uint8_t *bytes, size_t size)
{
    for (size_t at = 0; at + sizeof(uint64_t) <= size; at += sizeof(uint64_t)) {
        uint64_t value;
        memcpy(&value, bytes + at, sizeof value);
        if (!may_be_address(value))
            continue;
        if (addresses->count == addresses->capacity) {
            size_t capacity = addresses->capacity * 2 + 256;
            struct address *items = realloc(addresses->items, capacity * sizeof *items);
            if (!items)
                return;
            addresses->items = items;
            addresses->capacity = capacity;
        }
        addresses->items[addresses->count++] = (struct address){.value = value};
    }
}

void addresses_deinit(struct addresses *addresses)
{
    free(addresses->items);
}

static int compare(const void *left, const void *right)
{
    uint64_t a = ((const struct address *)left)->value, b = ((const struct address *)right)->value;
    return (a > b) - (a < b);
}

void addresses_sort(struct addresses *addresses)
{
    if (!addresses->count)
        return;
    qsort(addresses->items, addresses->count, sizeof *addresses->items, compare);
    size_t kept = 1;
    for (size_t i = 1; i < addresses->count; i++)
        if (addresses->items[i].value != addresses->items[kept - 1].value)
            addresses->items[kept++] = addresses->items[i];
    addresses->count = kept;
}

/* Whether the range, with the address just past it, explains one that needs explaining. */
bool addresses_claim(struct addresses *addresses, uint64_t start, uint64_t size, enum claim claim)
{
    size_t low = 0, high = addresses->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (addresses->items[middle].value < start)
            low = middle + 1;
        else
            high = middle;
    }
    bool needed = false;
    for (; low < addresses->count && addresses->items[low].value - start <= size; low++) {
        struct address *address = &addresses->items[low];
        bool inside = address->value - start < size;
        if (claim == CLAIM_LIVE) {
            address->live |= inside;
            needed = true;
        } else if (claim == CLAIM_REST) {
            needed |= inside && !address->live;
        } else if (inside && address->freed_owners < FREED_OWNERS_MAX) {
            address->freed_owners++;
            needed = true;
        }
    }
    return needed;
}

void addresses_describe_host_memory(struct addresses *addresses, uint32_t snapshot)
{
    FILE *maps = fopen("/proc/self/maps", "re");
    if (!maps)
        return;
    char *line = NULL;
    for (size_t capacity = 0; getline(&line, &capacity, maps) > 0;) {
        char *rest;
        uint64_t start = strtoull(line, &rest, 16), size = strtoull(rest + 1, &rest, 16) - start;
        /* The driver reserves the GPU's addresses as mappings that cannot be read. */
        bool readable = rest[1] == 'r';
        char *name = rest + strcspn(rest, "/[\n");
        name[strcspn(name, "\n")] = 0;
        if (readable && strncmp(name, "/dev/nvidia", 11) != 0 &&
            addresses_claim(addresses, start, size, CLAIM_REST))
            EMIT(snapshot_buffer, .snapshot = snapshot, .address = start, .size = size,
                 .kind = BUFFER_PAGEABLE, .device = -1, .name = name);
    }
    free(line);
    fclose(maps);
}
