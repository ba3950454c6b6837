/* Captures host stacks, and writes each distinct one once. */
#include <stdlib.h>
#include <string.h>

#include "preload/recorder/map.h"
#include "preload/recorder/python.h"
#include "preload/recorder/unwind.h"

#define SIGHTINGS_MAX 65536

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
    struct map by_content, by_id;
    struct map by_sighting;   /* a cache, keyed by what a capture sees before it reads any line */
    pthread_rwlock_t forking; /* unwinding takes locks that a child would inherit */
} stacks;

static uint64_t hash_words(uint64_t hash, struct words words)
{
    for (uint32_t i = 0; i < words.count; i++)
        hash = hash_mix(hash, words.data[i]);
    return hash;
}

static struct stack *add(uint64_t hash, const struct event_stack *event)
{
    size_t frames = event->frames.count, script = event->script.count;
    struct stack *stack = malloc(sizeof *stack + (frames + script) * sizeof(uint64_t));
    if (!stack)
        return NULL;
    stack->event = *event;
    stack->event.id = (uint32_t)stacks.by_id.count + 1;
    stack->event.frames.data = memcpy(stack->words, event->frames.data, frames * sizeof(uint64_t));
    stack->event.script.data =
        memcpy(stack->words + frames, event->script.data, script * sizeof(uint64_t));
    if (!map_put(&stacks.by_id, stack->event.id, stack)) {
        free(stack);
        return NULL;
    }
    map_put(&stacks.by_content, hash, stack);
    return stack;
}

static struct stack *intern(struct event_stack event, bool *added)
{
    for (const struct detail *detail = details; detail < details + COUNT_OF(details); detail++) {
        if (event.frames.count > detail->frames)
            event.frames.count = detail->frames;
        if (event.script.count > detail->script)
            event.script.count = detail->script;
        event.script_of_main = event.script_of_main && event.script.count;
        uint64_t hash = hash_words(hash_words(event.script_of_main, event.frames), event.script);
        struct stack *stack = map_get(&stacks.by_content, hash);
        if (stack)
            return stack;
        if (stacks.by_id.count < detail->until) {
            *added = true;
            return add(hash, &event);
        }
    }
    return NULL;
}

static void remember(uint64_t sighting, struct stack *stack)
{
    if (stacks.by_sighting.count >= SIGHTINGS_MAX) {
        free(stacks.by_sighting.entries);
        stacks.by_sighting = (struct map){0};
    }
    map_put(&stacks.by_sighting, sighting, stack);
}

static COLD const struct stack *first_sighting(struct words frames, uint64_t frames_hash,
                                               struct python_stack *python)
{
    /* A call from an interpreter that has just been loaded always has a new stack. */
    python_find();
    if (!python->count)
        python_read(python);
    uint64_t ids[PYTHON_FRAMES_MAX];
    struct event_stack event = {
        .frames = frames, .script = {ids, 0}, .script_of_main = python->of_main};
    bool lasting = python_resolve(python, ids, &event.script.count), added = false;

    pthread_mutex_lock(&stacks.lock);
    struct stack *stack = intern(event, &added);
    if (stack && lasting)
        remember(hash_mix(frames_hash, python->hash), stack);
    pthread_mutex_unlock(&stacks.lock);

    if (stack && added) {
        objects_describe();
        emit_stack(&stack->event);
    }
    return stack;
}

static struct recent_stack *recent_stack(uint64_t sighting)
{
    return &thread_current()->recent_stacks[(sighting >> 32) % RECENT_STACKS];
}

static uint32_t find_sighting(uint64_t sighting)
{
    struct recent_stack *recent = recent_stack(sighting);
    if (recent->sighting == sighting)
        return recent->id;
    pthread_mutex_lock(&stacks.lock);
    const struct stack *stack = map_get(&stacks.by_sighting, sighting);
    pthread_mutex_unlock(&stacks.lock);
    if (stack)
        *recent = (struct recent_stack){sighting, stack->event.id};
    return stack ? stack->event.id : 0;
}

static uint32_t capture(const struct record *record)
{
    struct python_stack python;
    python_read(&python);
    uint64_t hash = unwind_recall(record);
    uint32_t id = hash ? find_sighting(hash_mix(hash, python.hash)) : 0;
    if (id)
        return id;

    uint64_t frames[FRAMES_MAX];
    uint32_t count;
    pthread_rwlock_rdlock(&stacks.forking);
    hash = unwind(record, frames, &count);
    if (!(id = find_sighting(hash_mix(hash, python.hash)))) {
        const struct stack *stack = first_sighting((struct words){frames, count}, hash, &python);
        id = stack ? stack->event.id : 0;
    }
    pthread_rwlock_unlock(&stacks.forking);
    return id;
}

bool stacks_suspend(void)
{
    struct timespec deadline = to_timespec(now() + 100 * MILLISECOND);
    return pthread_rwlock_clockwrlock(&stacks.forking, CLOCK_MONOTONIC, &deadline) == 0;
}

void stacks_resume(void)
{
    pthread_rwlock_unlock(&stacks.forking);
}

HOT uint32_t record_stack(struct record *record)
{
    if (!record->has_stack) {
        record->has_stack = true;
        record->stack = capture(record);
    }
    return record->stack;
}

void stack_repeat(uint32_t id)
{
    pthread_mutex_lock(&stacks.lock);
    const struct stack *stack = map_get(&stacks.by_id, id);
    pthread_mutex_unlock(&stacks.lock);
    if (stack) {
        python_repeat(stack->event.script.data, stack->event.script.count);
        emit_stack(&stack->event);
    }
}
