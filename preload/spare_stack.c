/*
 * The recorder, the loader and the unwinder need tens of kilobytes of stack, which a small thread
 * or a coroutine may not have. Such a thread gets a spare stack for them. The driver itself always
 * runs on the program's own.
 */
#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include "preload/cpu/cpu.h"
#include "preload/libc/sandbox.h"
#include "preload/preload.h"

#define ROOM_NEEDED ((size_t)128 << 10)
#define SPARE_SIZE ((size_t)512 << 10)

__asm__(ASM_HIDDEN(call_on_stack) ASM_FUNCTION(call_on_stack, ASM_LANDING ASM_CALL_ON_STACK));
__attribute__((visibility("hidden"))) void call_on_stack(void *data, void (*function)(void *data),
                                                         void *top);

static __thread struct {
    char *memory;
    bool in_use;
} spare __attribute__((tls_model("initial-exec")));

static pthread_key_t spare_key;
static bool has_key;

static void free_spare(void *memory)
{
    spare.memory = NULL;
    munmap(memory, SPARE_SIZE);
}

static void create_key(void)
{
    has_key = pthread_key_create(&spare_key, free_spare) == 0;
}

static char *map_spare(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    char *memory = mmap(NULL, SPARE_SIZE, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED)
        return NULL;
    mprotect(memory, (size_t)getpagesize(), PROT_NONE);
    pthread_once(&once, create_key);
    if (has_key)
        pthread_setspecific(spare_key, memory);
    return memory;
}

static void measure_stack(void)
{
    pthread_attr_t attributes;
    void *start;
    size_t size;
    this_thread.stack_measured = true;
    /* For the main thread, glibc opens a file. */
    if (!sandbox_allows_recorder() || pthread_getattr_np(pthread_self(), &attributes) != 0)
        return;
    if (pthread_attr_getstack(&attributes, &start, &size) == 0) {
        this_thread.stack_start = (uintptr_t)start;
        this_thread.stack_end = (uintptr_t)start + size;
    }
    pthread_attr_destroy(&attributes);
}

/* False on a coroutine's stack, whose size cannot be known. */
bool stack_has_room(void)
{
    uintptr_t here = (uintptr_t)__builtin_frame_address(0);
    return here >= this_thread.stack_start + ROOM_NEEDED && here < this_thread.stack_end;
}

static __attribute__((noinline)) void without_known_room(void (*function)(void *data), void *data)
{
    if (!this_thread.stack_measured)
        measure_stack();
    if (stack_has_room() || spare.in_use || (!spare.memory && !(spare.memory = map_spare()))) {
        function(data);
        return;
    }
    spare.in_use = true;
    call_on_stack(data, function, spare.memory + SPARE_SIZE);
    spare.in_use = false;
}

void with_stack(void (*function)(void *data), void *data)
{
    if (__builtin_expect(stack_has_room(), 1) || !sandbox_allows_recorder())
        function(data);
    else
        without_known_room(function, data);
}
