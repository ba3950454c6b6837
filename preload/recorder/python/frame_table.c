/* Keeps the script frames, and writes each distinct one once. */
#include <stdlib.h>

#include "preload/recorder/julia/julia.h"
#include "preload/recorder/map.h"
#include "preload/recorder/python/interpreter.h"

#define SCRIPT_FRAMES_MAX 65536
#define POINTS_MAX 65536

struct script_frame {
    uint32_t id, line;
    bool is_julia;
    uint64_t repeated; /* when, or 0 */
    const char *file, *qualified;
    char function[];
};

static struct script_frame hidden, unknown;

static PER_PROCESS struct {
    pthread_mutex_t lock;
    struct map by_content, by_id;
    struct map by_point; /* a cache; also leads to `hidden` and `unknown` */
} scripts;

static void describe(const struct script_frame *frame)
{
    EMIT(script_frame, .id = frame->id, .function = frame->function, .file = frame->file,
         .line = frame->line, .qualified = frame->qualified, .is_julia = frame->is_julia);
}

static struct script_frame *intern(const struct python_place *place)
{
    size_t function_size = strlen(place->function) + 1, file_size = strlen(place->file) + 1;
    size_t qualified_size = strlen(place->qualified) + 1;
    uint64_t hash = hash_mix(hash_mix(1, place->line), function_size);
    hash = hash_text(hash_text(hash, place->function), place->file);
    struct script_frame *frame = map_get(&scripts.by_content, hash);
    if (frame)
        return frame;
    if (scripts.by_id.count >= SCRIPT_FRAMES_MAX ||
        !(frame = malloc(sizeof *frame + function_size + file_size + qualified_size)))
        return &unknown;
    *frame = (struct script_frame){
        .id = (uint32_t)scripts.by_id.count + 1, .line = place->line, .is_julia = place->is_julia};
    memcpy(frame->function, place->function, function_size);
    frame->file = memcpy(frame->function + function_size, place->file, file_size);
    frame->qualified =
        memcpy(frame->function + function_size + file_size, place->qualified, qualified_size);
    if (!map_put(&scripts.by_id, frame->id, frame)) {
        free(frame);
        return &unknown;
    }
    map_put(&scripts.by_content, hash, frame);
    describe(frame);
    return frame;
}

uint32_t script_frame_id(const struct python_place *place)
{
    pthread_mutex_lock(&scripts.lock);
    uint32_t id = intern(place)->id;
    pthread_mutex_unlock(&scripts.lock);
    return id;
}

/* NULL if the code object may have been freed since the point was read. */
static const struct script_frame *resolve(const struct python_frame *point)
{
    uint64_t key = hash_mix(1, python_frame_key(point));
    struct script_frame *frame = map_get(&scripts.by_point, key);
    if (frame)
        return frame;
    struct python_place place;
    place.is_julia = false;
    enum python_place_status status = python_place_read(point, &place);
    STORE(python_changes.recorded[python_deaths(point->code) - python_changes.deaths], true);
    if (python_life(point->code) != point->life)
        return NULL;
    frame = status == PLACE_FOUND ? intern(&place) : status == PLACE_HIDDEN ? &hidden : &unknown;
    if (scripts.by_point.count >= POINTS_MAX) {
        free(scripts.by_point.entries);
        scripts.by_point = (struct map){0};
    }
    map_put(&scripts.by_point, key, frame);
    return frame;
}

bool python_resolve(const struct python_stack *stack, uint64_t *ids, uint32_t *count)
{
    if (stack->is_julia) {
        julia_resolve(stack, ids, count);
        return true;
    }
    const struct script_frame *frame = &hidden;
    *count = 0;
    pthread_mutex_lock(&scripts.lock);
    /* A gap would give a frame the wrong caller, so the list ends at one. */
    for (uint32_t i = 0; i < stack->count && frame && frame != &unknown; i++) {
        frame = resolve(&stack->frames[i]);
        if (frame && frame->id)
            ids[(*count)++] = frame->id;
    }
    pthread_mutex_unlock(&scripts.lock);
    if (!frame || (frame == &unknown && stack->of_main))
        *count = 0;
    return frame;
}

/* Stacks are repeated in bursts and share most of their frames, so once a second is enough. */
void python_repeat(const uint64_t *ids, uint32_t count)
{
    uint64_t time = now();
    pthread_mutex_lock(&scripts.lock);
    for (uint32_t i = 0; i < count; i++) {
        struct script_frame *frame = map_get(&scripts.by_id, ids[i]);
        if (frame && (!frame->repeated || time > frame->repeated + SECOND)) {
            frame->repeated = time;
            describe(frame);
        }
    }
    pthread_mutex_unlock(&scripts.lock);
}
