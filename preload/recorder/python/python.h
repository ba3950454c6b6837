/* Reads CPython's frames without the GIL, and turns them into script frames. */
#ifndef CUTRACE_PRELOAD_RECORDER_PYTHON_PYTHON_H
#define CUTRACE_PRELOAD_RECORDER_PYTHON_PYTHON_H

#include <stdbool.h>
#include <stdint.h>

#include "preload/recorder/dispatch.h"

#define PYTHON_FRAMES_MAX 128

/* A point in a code object. `life` tells apart the objects that have had that address. */
struct python_frame {
    uint64_t code, instruction;
    uint64_t address; /* of the frame itself */
    uint32_t life;
};

struct python_stack {
    uint64_t hash; /* equal hashes mean equal lines; 0 if there are no frames */
    uint32_t count;
    uint32_t forward; /* the thread's `forward_stack`, which is a part of the hash */
    bool of_main;
    bool is_julia; /* a thread that runs no Python has the frames of Julia's interpreter */
    struct python_frame frames[PYTHON_FRAMES_MAX]; /* innermost first */
};

#pragma GCC visibility push(hidden)

/* Looks among newly loaded objects. True if that found an interpreter. */
bool python_find(void);

/* This thread's frames or, if it has none, the main thread's. */
void python_read(struct python_stack *stack);

/* A hash of so many of this thread's own innermost frames, or 0 if it has none. It is quick. */
uint64_t python_hash_innermost(uint32_t depth);

/* stacks/stacks.c: the id of a stack that has only these frames. */
uint32_t stack_of_script(struct python_stack *stack);

/* Equal values mean that python_read() would give equal stacks; 0 if that has no frames. */
uint64_t python_identity(void);

/* The main thread's, whichever thread asks. False if they cannot be read just now. */
bool python_read_main(struct python_stack *stack);

/* The address of the exception whose `except` or `finally` this thread is in, or 0. */
uint64_t python_handled_exception(void);

/* Gives the ids of the script frames, and writes new ones. False if the code has since gone. */
bool python_resolve(const struct python_stack *stack, uint64_t *ids, uint32_t *count);

void python_repeat(const uint64_t *ids, uint32_t count);

#pragma GCC visibility pop

static inline struct thread_link *python_thread_link(void)
{
    return (struct thread_link *)((char *)__builtin_thread_pointer() + link_offset);
}

/* For each stack that the thread takes. */
static inline void autograd_note_stack(uint32_t id)
{
    struct thread_link *link = python_thread_link();
    if (link->new_node) {
        __atomic_store_n(link->new_node, id, __ATOMIC_RELAXED);
        link->new_node = NULL;
    }
}

#endif
