/*
 * A hash map from non-zero words to pointers. Its own, because a guest in another program's process
 * can neither bring a large library nor abort when memory runs out. All zeros is an empty map.
 */
#ifndef CUTRACE_PRELOAD_RECORDER_MAP_H
#define CUTRACE_PRELOAD_RECORDER_MAP_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct map_entry {
    uint64_t key;
    void *value;
};

struct map {
    struct map_entry *entries;
    size_t capacity, count;
};

void *map_get(const struct map *map, uint64_t key);

/* False if the key is 0 or memory ran out. Replacing a value always works. */
bool map_put(struct map *map, uint64_t key, void *value);

/* Returns the value that was there. */
void *map_remove(struct map *map, uint64_t key);

/* Removes the entries for which `drop` says so. It may see a kept entry twice. */
void map_remove_if(struct map *map, bool (*drop)(void *value, void *data), void *data);

/* Steps through the values, starting from *cursor = 0. NULL at the end. */
void *map_next(const struct map *map, size_t *cursor);

static inline uint64_t hash_mix(uint64_t hash, uint64_t word)
{
    hash = (hash ^ word) * 0x9e3779b97f4a7c15ULL;
    return hash ^ hash >> 29;
}

uint64_t hash_text(uint64_t hash, const char *text);

#endif
