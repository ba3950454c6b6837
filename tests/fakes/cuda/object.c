/* Handles, host memory and time. */
#include "tests/fakes/cuda/api.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static struct object *all_objects, *free_objects[KINDS];

uint64_t now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

void *resized(void *data, size_t size)
{
    void *grown = realloc(data, size ? size : 1);
    if (!grown) {
        fputs("fake libcuda: out of host memory\n", stderr);
        abort();
    }
    return grown;
}

void *zeroed(size_t size)
{
    return memset(resized(NULL, size), 0, size);
}

void *duplicate(const void *data, size_t size)
{
    return data ? memcpy(resized(NULL, size), data, size) : NULL;
}

void *object_create(enum kind kind, size_t size, CUcontext context)
{
    struct object *object = free_objects[kind];
    if (object) {
        free_objects[kind] = object->next_free;
        memset(object + 1, 0, size - sizeof *object);
    } else {
        object = zeroed(size);
        object->next = all_objects;
        all_objects = object;
    }
    object->kind = kind;
    object->context = context;
    return object;
}

/* A real driver reads the freed memory, and whether it crashes depends on what is there by then. */
bool object_is(const void *handle, enum kind wanted)
{
    const struct object *object = handle;
    if (object && object->kind == DEAD && (wanted == STREAM || wanted == FUNCTION) &&
        getenv("FAKE_CUDA_STALE")) {
        fprintf(stderr, "fake libcuda: crashing in %s\n", current_call);
        raise(SIGSEGV);
    }
    return object && object->kind == wanted;
}

void object_destroy(void *handle)
{
    struct object *object = handle;
    if (!object || object->kind == DEAD)
        return;
    /* Queued work and graphs may still point at contexts and functions. */
    if (object->kind != CONTEXT && object->kind != FUNCTION && object->kind != KERNEL) {
        object->next_free = free_objects[object->kind];
        free_objects[object->kind] = object;
    }
    object->kind = DEAD;
}

void objects_destroy_owned(CUcontext context)
{
    for (struct object *object = all_objects; object; object = object->next)
        if (object->context == context)
            object_destroy(object);
}
