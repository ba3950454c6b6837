/* Captures host stacks, and writes each distinct one once. */
#include <stdlib.h>
#include <string.h>

#include "preload/recorder/julia/julia.h"
#include "preload/recorder/map.h"
#include "preload/recorder/python/python.h"
#include "preload/recorder/stacks/unwind.h"

#define STACK_KEYS_MAX 16384
/* Stacks are kept only to write them again at a failure, in case the first time was lost. */
#define KEPT_BYTES_MAX (2 << 20)

/* As the table fills, a new stack keeps fewer of its innermost frames. */
static const struct detail {
    uint32_t until, frames, script;
} details[] = {
    {32768, FRAMES_MAX, PYTHON_FRAMES_MAX},
    {49152, 8, 16},
    {57344, 4, 1},
    {65536, 1, 0},
};

struct stack {
    struct event_stack event;
    uint64_t words[];
};

static PER_PROCESS struct {
    pthread_mutex_t lock;
    uint32_t count;
    size_t kept_bytes;
    struct map kept;       /* by id */
    struct map by_content; /* ids */
    /* Ids again: a cache, keyed by what a capture sees before it reads any line. */
    struct map by_stack_key;
} stacks;

static uint64_t hash_words(uint64_t hash, struct words words)
{
    for (uint32_t i = 0; i < words.count; i++)
        hash = hash_mix(hash, words.data[i]);
    return hash;
}

static void keep(const struct event_stack *event)
{
    size_t frames = event->frames.count, script = event->script.count;
    size_t size = sizeof(struct stack) + (frames + script) * sizeof(uint64_t);
    struct stack *stack = stacks.kept_bytes < KEPT_BYTES_MAX ? malloc(size) : NULL;
    if (!stack)
        return;
    stacks.kept_bytes += size;
    stack->event = *event;
    stack->event.frames.data = memcpy(stack->words, event->frames.data, frames * sizeof(uint64_t));
    stack->event.script.data =
        memcpy(stack->words + frames, event->script.data, script * sizeof(uint64_t));
    if (!map_put(&stacks.kept, event->id, stack))
        free(stack);
}

/* Gives the event its id, or 0, and may shorten it. Returns whether it is new. */
static bool intern(struct event_stack *event)
{
    for (const struct detail *detail = details; detail < details + COUNT_OF(details); detail++) {
        if (event->frames.count > detail->frames)
            event->frames.count = detail->frames;
        if (event->script.count > detail->script)
            event->script.count = detail->script;
        if (detail > details)
            event->forward = 0;
        event->script_of_main = event->script_of_main && event->script.count;
        uint64_t hash = hash_words(
            hash_words((uint64_t)event->forward << 1 | event->script_of_main, event->frames),
            event->script);
        if ((event->id = (uint32_t)(uintptr_t)map_get(&stacks.by_content, hash)))
            return false;
        if (stacks.count < detail->until) {
            event->id = ++stacks.count;
            map_put(&stacks.by_content, hash, (void *)(uintptr_t)event->id);
            keep(event);
            return true;
        }
    }
    return false;
}

static void remember(uint64_t stack_key, uint32_t id)
{
    if (stacks.by_stack_key.count >= STACK_KEYS_MAX) {
        free(stacks.by_stack_key.entries);
        stacks.by_stack_key = (struct map){0};
    }
    map_put(&stacks.by_stack_key, stack_key, (void *)(uintptr_t)id);
}

static COLD uint32_t add_stack(struct words frames, uint64_t frames_hash,
                               struct python_stack *python)
{
    /* A call from an interpreter that has just been loaded always has a new stack. */
    python_find();
    if (!python->count)
        python_read(python);
    uint64_t ids[PYTHON_FRAMES_MAX];
    struct event_stack event = {.frames = frames,
                                .script = {ids, 0},
                                .script_of_main = python->of_main,
                                .forward = python->forward};
    bool lasting = python_resolve(python, ids, &event.script.count);

    pthread_mutex_lock(&stacks.lock);
    bool is_new = intern(&event);
    if (event.id && lasting)
        remember(hash_mix(frames_hash, python->hash), event.id);
    pthread_mutex_unlock(&stacks.lock);

    if (is_new) {
        objects_describe();
        julia_describe(event.frames);
        emit_stack(&event);
    }
    return event.id;
}

static struct recent_stack *recent_stack(uint64_t stack_key)
{
    return &thread_current()->recent_stacks[(stack_key >> 32) % RECENT_STACKS];
}

static uint32_t find_by_key(uint64_t stack_key)
{
    struct recent_stack *recent = recent_stack(stack_key);
    if (recent->stack_key == stack_key)
        return recent->id;
    pthread_mutex_lock(&stacks.lock);
    uint32_t id = (uint32_t)(uintptr_t)map_get(&stacks.by_stack_key, stack_key);
    pthread_mutex_unlock(&stacks.lock);
    if (id)
        *recent = (struct recent_stack){stack_key, id};
    return id;
}

static uint32_t capture(struct record *record)
{
    struct python_stack python;
    python_read(&python);
    uint64_t hash = unwind_recall(record);
    uint32_t id = hash ? find_by_key(hash_mix(hash, python.hash)) : 0;
    if (id)
        return id;

    uint64_t frames[FRAMES_MAX];
    uint32_t count;
    record->path = NULL;
    forks_hold_off();
    hash = unwind(record, frames, &count);
    if (!(id = find_by_key(hash_mix(hash, python.hash))))
        id = add_stack((struct words){frames, count}, hash, &python);
    forks_allow();
    return id;
}

uint32_t stack_of_script(struct python_stack *stack)
{
    forks_hold_off();
    uint32_t id = add_stack((struct words){(const uint64_t[]){0}, 0}, 0, stack);
    forks_allow();
    return id;
}

bool stack_is_shortened(uint32_t id)
{
    return id > details[0].until;
}

HOT uint32_t record_stack(struct record *record)
{
    if (!record->has_stack) {
        record->has_stack = true;
        record->stack = capture(record);
        autograd_note_stack(record->stack);
    }
    return record->stack;
}

/* Returns the id of its forward stack. */
static uint32_t repeat(uint32_t id)
{
    pthread_mutex_lock(&stacks.lock);
    const struct stack *stack = map_get(&stacks.kept, id);
    pthread_mutex_unlock(&stacks.lock);
    if (stack) {
        python_repeat(stack->event.script.data, stack->event.script.count);
        emit_stack(&stack->event);
    }
    return stack ? stack->event.forward : 0;
}

void stack_repeat(uint32_t id)
{
    uint32_t forward = repeat(id);
    if (forward)
        repeat(forward);
}
