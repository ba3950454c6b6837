/* Numbers the images. A program that loads and unloads code for days must not fill the trace. */
#include <stdlib.h>

#include "preload/recorder/map.h"
#include "preload/recorder/resources/resources.h"

/* Until then each load has a number of its own, which keeps the order of attempts. */
#define SEPARATE_IMAGES 256
#define IMAGES_MAX 65536

struct image {
    struct image *next_alike; /* among those that are not loaded */
    uint64_t likeness;
    uint32_t id;
    bool loaded;
};

static PER_PROCESS struct {
    pthread_mutex_t lock;
    struct map by_id, unloaded;
} images;

static void set_aside(struct image *image)
{
    image->loaded = false;
    image->next_alike = map_get(&images.unloaded, image->likeness);
    map_put(&images.unloaded, image->likeness, image);
}

static struct image *take_alike(uint64_t likeness)
{
    struct image *image = map_remove(&images.unloaded, likeness);
    if (image && image->next_alike)
        map_put(&images.unloaded, likeness, image->next_alike);
    return image;
}

static struct image *add(uint64_t likeness)
{
    struct image *image = malloc(sizeof *image);
    if (!image)
        return NULL;
    *image = (struct image){.likeness = likeness, .id = (uint32_t)images.by_id.count + 1};
    if (map_put(&images.by_id, image->id, image))
        return image;
    free(image);
    return NULL;
}

uint32_t image_describe(struct event_image *event, bool stays_loaded)
{
    uint64_t likeness = hash_mix(hash_mix(1, event->stack), (uint64_t)event->result);
    likeness = hash_text(hash_text(hash_text(likeness, event->call), event->path), event->code) | 1;
    /* The last places are kept for failures, which may explain a verdict. */
    size_t most = event->result == CUDA_SUCCESS ? IMAGES_MAX - PAGE_ERRORS : IMAGES_MAX;

    pthread_mutex_lock(&images.lock);
    struct image *image = images.by_id.count >= SEPARATE_IMAGES ? take_alike(likeness) : NULL;
    bool is_new = !image && images.by_id.count < most && (image = add(likeness));
    event->id = image ? image->id : 0;
    if (image && stays_loaded)
        image->loaded = true;
    else if (image)
        set_aside(image);
    pthread_mutex_unlock(&images.lock);
    if (is_new)
        emit_image(event);
    return event->id;
}

void image_retire(uint32_t id)
{
    pthread_mutex_lock(&images.lock);
    struct image *image = map_get(&images.by_id, id);
    if (image && image->loaded)
        set_aside(image);
    pthread_mutex_unlock(&images.lock);
}
