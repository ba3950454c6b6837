/*
 * Unwinding a framework's sixty frames costs more than all the rest of recording a launch. So the
 * places of a known stack's return addresses are kept, and checking them stands in for unwinding.
 */
#include "preload/recorder/stacks/unwind.h"

#include <stdlib.h>

#include "preload/cpu/cpu.h"
#include "preload/recorder/map.h"

#define PATHS_MAX 16384
#define PATH_BYTES_MAX (3 << 20)
#define ADDRESS_BITS 48
#define ADDRESS_MASK ((1ULL << ADDRESS_BITS) - 1)

struct path {
    uint64_t hash;
    uint64_t span;  /* in bytes, to the last of its places */
    uint32_t count; /* 0 if its places could not be found */
    /* Each address, under its distance in words from the one before, or from first_place(). */
    uint64_t steps[];
};

static PER_PROCESS struct {
    pthread_mutex_t lock;
    struct map known;
    size_t bytes;
} paths;

/* Stands for a path seen once. Finding the places is slow, and most stacks never come again. */
static struct path seen_once;

static const uint64_t *first_place(const uint64_t *args)
{
    return (const uint64_t *)((uintptr_t)args - CPU_WORDS_BELOW_LOCALS * sizeof *args);
}

bool unwind_is_at(const struct path *path, const uint64_t *args, uint32_t frames)
{
    const uint64_t *place = first_place(args);
    for (uint32_t i = 0, count = frames < path->count ? frames : path->count; i < count; i++) {
        place += path->steps[i] >> ADDRESS_BITS;
        if (cpu_return_address(*place) != (path->steps[i] & ADDRESS_MASK))
            return false;
    }
    return true;
}

/* With the stack's address in it, a recalled path reads only where it has read before. */
static uint64_t recall_key(const struct record *record)
{
    return hash_mix(hash_mix((uint64_t)record->args, record->entry) + (uint64_t)record->caller,
                    record->launch.function);
}

static struct recent_path *recent_paths(uint64_t key)
{
    return thread_current()->recent_paths[(key >> 32) % RECENT_PATH_SETS];
}

uint64_t unwind_recall(struct record *record)
{
    uint64_t key = recall_key(record);
    const struct recent_path *recent = recent_paths(key);
    for (unsigned i = 0; i < RECENT_PATH_WAYS; i++)
        if (recent[i].key == key && recent[i].path &&
            unwind_is_at(recent[i].path, record->args, FRAMES_MAX))
            return (record->path = recent[i].path)->hash;
    return 0;
}

static bool find_steps(struct path *path, const uint64_t *place, struct words frames)
{
    const uint64_t *places[FRAMES_MAX];
    if (!stack_find_places(frames, places))
        return false;
    for (uint32_t i = 0; i < frames.count; place = places[i++]) {
        uint64_t distance = (uint64_t)(places[i] - place), address = frames.data[i];
        if (distance >> (64 - ADDRESS_BITS) || address > ADDRESS_MASK)
            return false;
        path->steps[i] = distance << ADDRESS_BITS | address;
        path->span += distance * sizeof *place;
    }
    return true;
}

static const struct path *learn(const struct record *record, uint64_t hash, struct words frames)
{
    uint64_t key = hash_mix(hash, record->entry);
    pthread_mutex_lock(&paths.lock);
    struct path *path = map_get(&paths.known, key);
    if (!path && paths.known.count < PATHS_MAX)
        map_put(&paths.known, key, &seen_once);
    pthread_mutex_unlock(&paths.lock);
    size_t size = sizeof *path + frames.count * sizeof(uint64_t);
    if (path != &seen_once || LOAD(paths.bytes) > PATH_BYTES_MAX || !(path = malloc(size)))
        return path;
    ADD(paths.bytes, size);

    *path = (struct path){.hash = hash};
    path->count = find_steps(path, first_place(record->args), frames) ? frames.count : 0;
    pthread_mutex_lock(&paths.lock);
    struct path *known = map_get(&paths.known, key);
    if (known == &seen_once)
        map_put(&paths.known, key, known = path);
    pthread_mutex_unlock(&paths.lock);
    if (known != path)
        free(path);
    return known;
}

static void keep_at_hand(const struct record *record, const struct path *path)
{
    uint64_t key = recall_key(record);
    struct recent_path *recent = recent_paths(key);
    for (unsigned i = 0; i < RECENT_PATH_WAYS; i++)
        if (recent[i].key == key && recent[i].path == path)
            return;
    /* A frame that uses alloca has no fixed size, and a coroutine's stack has no known end. */
    const struct thread_link *link = preload->link();
    uintptr_t start = (uintptr_t)first_place(record->args);
    if (start < link->stack_start || start + path->span >= link->stack_end ||
        !unwind_is_at(path, record->args, FRAMES_MAX))
        return;
    for (unsigned i = RECENT_PATH_WAYS - 1; i > 0; i--)
        recent[i] = recent[i - 1];
    recent[0] = (struct recent_path){key, path};
}

uint64_t unwind(const struct record *record, uint64_t frames[FRAMES_MAX], uint32_t *count)
{
    void *addresses[FRAMES_MAX];
    int total = stack_addresses(addresses, FRAMES_MAX), next = 0;
    while (next < total && addresses[next] != record->caller)
        next++;
    uint64_t hash = hash_mix(0, frames[0] = (uint64_t)record->caller);
    for (*count = 1; ++next < total; ++*count)
        hash = hash_mix(hash, frames[*count] = (uint64_t)addresses[next]);

    const struct path *path = learn(record, hash, (struct words){frames, *count});
    if (path && path->count)
        keep_at_hand(record, path);
    return hash;
}
