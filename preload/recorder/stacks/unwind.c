/*
 * Unwinding a framework's sixty frames costs more than all the rest of recording a launch. So the
 * places of a known stack's return addresses are kept, and checking them stands in for unwinding.
 */
#include "preload/recorder/stacks/unwind.h"

#define UNW_LOCAL_ONLY
#include <libunwind.h>
#include <stdlib.h>

#include "preload/recorder/map.h"

#define PATHS_MAX 16384
#define PATH_BYTES_MAX (3 << 20)
#define ADDRESS_BITS 48
#define ADDRESS_MASK ((1ULL << ADDRESS_BITS) - 1)

struct path {
    uint64_t hash;
    uint64_t span;  /* in bytes, to the last of its places */
    uint32_t count; /* 0 if its places could not be found */
    /* Each address, under its distance in words from the one before, or from the call's `args`. */
    uint64_t steps[];
};

static PER_PROCESS struct {
    pthread_mutex_t lock;
    struct map known;
    size_t bytes;
} paths;

/* Stands for a path seen once. Finding the places is slow, and most stacks never come again. */
static struct path seen_once;

bool unwind_is_at(const struct path *path, const uint64_t *args, uint32_t frames)
{
    const uint64_t *place = args;
    for (uint32_t i = 0, count = frames < path->count ? frames : path->count; i < count; i++) {
        place += path->steps[i] >> ADDRESS_BITS;
        if (*place != (path->steps[i] & ADDRESS_MASK))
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

/* A frame's return address lies just below its stack pointer. */
static bool find_places(struct path *path, const uint64_t *place, struct words frames)
{
    unw_context_t context;
    unw_cursor_t cursor;
    if (!libunwind_is_usable() || unw_getcontext(&context) != 0 ||
        unw_init_local(&cursor, &context) != 0)
        return false;
    uint32_t found = 0;
    while (found < frames.count && unw_step(&cursor) > 0) {
        unw_word_t pointer;
        unw_get_reg(&cursor, UNW_REG_SP, &pointer);
        const uint64_t *next = (const uint64_t *)pointer - 1;
        if (!found && *next != frames.data[0])
            continue; /* one of our own, which may be on the spare stack */
        uint64_t distance = (uint64_t)(next - place), address = frames.data[found];
        if (distance >> (64 - ADDRESS_BITS) || address > ADDRESS_MASK || *next != address)
            return false;
        path->steps[found++] = distance << ADDRESS_BITS | address;
        path->span += distance * sizeof *place;
        place = next;
    }
    return found == frames.count;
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
    path->count = find_places(path, record->args, frames) ? frames.count : 0;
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
    uintptr_t start = (uintptr_t)record->args;
    if (start < link->stack_start || start + path->span >= link->stack_end ||
        !unwind_is_at(path, record->args, FRAMES_MAX))
        return;
    for (unsigned i = RECENT_PATH_WAYS - 1; i > 0; i--)
        recent[i] = recent[i - 1];
    recent[0] = (struct recent_path){key, path};
}

extern void thread_sanitizer(void) __asm__("__tsan_init")
    __attribute__((weak, visibility("default")));

/*
 * unw_backtrace() frees its cache, under a lock, in a thread's last round of destructors.
 * ThreadSanitizer has forgotten the thread by then, and crashes.
 */
int stack_addresses(void **addresses, int size)
{
    if (!libunwind_is_usable())
        return 0;
    if (!thread_sanitizer)
        return unw_backtrace(addresses, size);
    unw_context_t context;
    unw_cursor_t cursor;
    int count = 0;
    if (unw_getcontext(&context) != 0 || unw_init_local(&cursor, &context) != 0)
        return 0;
    for (unw_word_t address;
         count < size && unw_step(&cursor) > 0 && unw_get_reg(&cursor, UNW_REG_IP, &address) == 0;)
        addresses[count++] = (void *)address;
    return count;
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
