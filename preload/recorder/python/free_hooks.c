/*
 * Stands in two of the interpreter's paths, and forwards both. The destructor of code objects says
 * when an address stops meaning what it did: nothing in a code object does before 3.12, and
 * comparing contents would cost more than the launch. The arena allocator, which also holds the
 * frames, must not unmap memory under a thread that is reading them.
 */
#include <errno.h>

#include "preload/recorder/python/interpreter.h"

#define READERS_WAIT (100 * MILLISECOND)

typedef void destructor(void *object);

struct python_changes python_changes;

/* A forked child inherits the hooks, so it keeps what they forward to. */
static struct {
    uint64_t code_type, runtime;
    destructor *destroy_code;
    void (*release_arena)(void *context, void *block, size_t size);
} original;

static PER_PROCESS struct {
    pthread_mutex_t lock;
    bool code, arenas;
    uint32_t readers;
} watch;

void python_hold_memory(void)
{
    ADD(watch.readers, 1);
}

void python_release_memory(void)
{
    ADD(watch.readers, -1U);
}

/* A reader takes well under a microsecond, unless it loses its processor. */
static bool wait_for_readers(void)
{
    ADD(python_changes.unmaps, 1);
    for (uint64_t began = 0; LOAD(watch.readers);) {
        uint64_t time = now();
        began = began ? began : time;
        if (time - began > READERS_WAIT)
            return false;
        if (time - began > 20 * MICROSECOND)
            pause_for(20 * MICROSECOND);
    }
    return true;
}

static void release_arena(void *context, void *block, size_t size)
{
    int saved = errno;
    bool unread = wait_for_readers(); /* else losing one block is better than a hang or a crash */
    errno = saved;
    if (unread)
        original.release_arena(context, block, size);
}

static void destroy_code(void *code)
{
    uint32_t *deaths = python_deaths((uint64_t)code);
    ADD(*deaths, 1);
    if (LOAD(python_changes.recorded[deaths - python_changes.deaths]))
        ADD(python_changes.recorded_deaths, 1);
    if (python_finalizer() && __atomic_exchange_n(&watch.arenas, false, __ATOMIC_SEQ_CST)) {
        /* The main thread's state goes soon, and a restart may reset the allocator. */
        int saved = errno;
        ADD(python_changes.era, 1);
        wait_for_readers();
        errno = saved;
    }
    original.destroy_code(code);
}

/* In both: a third function in the place is someone else's hook, which leads to ours. */
static void watch_code(void)
{
    destructor **slot = (destructor **)(python.code_type + python.layout.header + 32);
    if (original.code_type != python.code_type || *slot == original.destroy_code) {
        original.code_type = python.code_type;
        original.destroy_code = *slot;
        STORE(*slot, destroy_code);
    }
    STORE(watch.code, true);
}

static void watch_arenas(void)
{
    struct python_arena_allocator allocator;
    python.get_arena_allocator(&allocator);
    if (original.runtime != python.runtime || allocator.release == original.release_arena) {
        original.runtime = python.runtime;
        original.release_arena = allocator.release;
        allocator.release = release_arena;
        python.set_arena_allocator(&allocator);
    }
    STORE(watch.arenas, true);
}

bool python_watch(void)
{
    bool ending = python_finalizer();
    if (!ending && !LOAD(*(const int *)(python.runtime + python.layout.runtime.initialized)))
        return false;
    if (LOAD(watch.code) && (ending || LOAD(watch.arenas)))
        return true;
    pthread_mutex_lock(&watch.lock);
    if (!watch.code)
        watch_code();
    if (!watch.arenas && !python_finalizer())
        watch_arenas();
    pthread_mutex_unlock(&watch.lock);
    return true;
}

void python_watch_again(void)
{
    STORE(watch.code, false);
    STORE(watch.arenas, false);
    ADD(python_changes.era, 1);
    ADD(python_changes.unmaps, 1);
}
